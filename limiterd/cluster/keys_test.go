package cluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/internal/wire"
)

func TestWithoutTheAPIServerOnlyItsSignatureAdmits(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dead, err := client.New(&rest.Config{Host: "127.0.0.1:1", Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("down") }}, client.Options{})
	check(err)
	genuine, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	forged, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	directory := &Directory{Client: dead, Audience: "weir"}
	directory.keys.set.Store(&jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: genuine.Public(), KeyID: "key"}}})

	for name, test := range map[string]struct {
		key           *ecdsa.PrivateKey
		audience, uid string
		life          time.Duration
		admitted      bool
	}{
		"genuine":          {genuine, "weir", "uid", time.Hour, true},
		"forged":           {forged, "weir", "uid", time.Hour, false},
		"another audience": {genuine, "api", "uid", time.Hour, false},
		"bound to no pod":  {genuine, "weir", "", time.Hour, false},
		"expired":          {genuine, "weir", "uid", -time.Second, false},
	} {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: test.key, KeyID: "key"}}, nil)
		check(err)
		token, err := jwt.Signed(signer).
			Claims(jwt.Claims{Audience: jwt.Audience{test.audience}, Expiry: jwt.NewNumericDate(time.Now().Add(test.life))}).
			Claims(map[string]any{"kubernetes.io": map[string]any{"namespace": "prod", "pod": map[string]string{"name": "shop", "uid": test.uid}}}).Serialize()
		check(err)
		peer, err := directory.Identify(t.Context(), wire.Hello{Token: token})
		if (err == nil) != test.admitted || test.admitted && (peer.Namespace != "prod" || peer.Pod != "shop" || peer.UID != "uid" || peer.Expires.IsZero()) {
			t.Errorf("%s: got %+v (%v)", name, peer, err)
		}
	}
}
