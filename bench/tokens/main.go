// Tokens prints a key set, and then 10,000 tokens signed with its key, one to a line.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(os.Stdout).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}}); err != nil {
		return err
	}
	for i := range 10_000 {
		token, err := jwt.Signed(signer).Claims(jwt.Claims{
			Issuer: "bench", Audience: jwt.Audience{"app"}, Subject: fmt.Sprint("key-", i), Expiry: jwt.NewNumericDate(time.Now().Add(24 * time.Hour)),
		}).Serialize()
		if err != nil {
			return err
		}
		fmt.Println(token)
	}
	return nil
}
