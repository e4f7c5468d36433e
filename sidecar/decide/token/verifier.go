// Package token verifies JSON Web Tokens, and remembers the good ones, as a client sends the
// same token many times and a signature takes longer than all the rest of a request.
package token

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"weir.dev/weir/internal/snapshot"
)

const (
	maxTokenBytes = 16 << 10
	// maxKnownBytes bounds the remembered tokens, each of which costs its claims and entryBytes.
	maxKnownBytes = 8 << 20
	entryBytes    = 128
	// leeway allows for the issuer's clock.
	leeway = 30 * time.Second
)

// Only public keys can stand in a policy, so a token signed with a shared secret is never good.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Verifier checks tokens for the policies in force.
type Verifier struct {
	log *slog.Logger

	mu sync.RWMutex
	// former serves the requests that were matched just before an edit.
	issuers, former map[*snapshot.JWT]*issuer
	known           map[knownKey]knownToken
	knownBytes      int
}

// issuer is one way of checking tokens, with its keys.
type issuer struct {
	*snapshot.JWT
	keys *keySource
}

// A token is known under one set of keys, so it is checked anew when they change.
type knownKey struct {
	keys *jose.JSONWebKeySet
	sum  [sha256.Size]byte
}

type knownToken struct {
	claims  string
	expires int64
}

// NewVerifier returns a verifier that knows no issuer yet.
func NewVerifier(log *slog.Logger) *Verifier {
	return &Verifier{log: log, known: map[knownKey]knownToken{}}
}

// Use replaces the checks. Those that have not changed keep their keys.
func (v *Verifier) Use(checks []*snapshot.JWT) {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := map[*snapshot.JWT]*issuer{}
	for _, check := range checks {
		from := cmp.Or(same(check, next), same(check, v.issuers))
		if from == nil {
			from = &issuer{check, newKeySource(check, v.log)}
		}
		next[check] = from
	}
	v.issuers, v.former = next, v.issuers
}

func same(check *snapshot.JWT, issuers map[*snapshot.JWT]*issuer) *issuer {
	for _, known := range issuers {
		if reflect.DeepEqual(known.JWT, check) {
			return known
		}
	}
	return nil
}

// Claims returns the JSON claims of a token, or nothing unless it passes the check.
func (v *Verifier) Claims(check *snapshot.JWT, token []byte) string {
	if len(token) > maxTokenBytes {
		return ""
	}
	key, now := knownKey{sum: sha256.Sum256(token)}, time.Now()
	v.mu.RLock()
	from := v.issuers[check]
	if from == nil {
		from = v.former[check]
	}
	if from != nil {
		key.keys = from.keys.current(now)
	}
	known, found := v.known[key]
	v.mu.RUnlock()
	switch {
	case from == nil:
		return ""
	case found && (known.expires == 0 || now.Unix() < known.expires):
		return known.claims
	}
	payload, keys := from.open(string(token))
	if payload == nil {
		return ""
	}
	var claims struct {
		jwt.Claims
		// Some issuers write these as numbers, for which the library would reject the token. Neither is checked.
		Subject json.RawMessage `json:"sub"`
		ID      json.RawMessage `json:"jti"`
	}
	expected := jwt.Expected{Issuer: from.Issuer, AnyAudience: from.Audiences, Time: now}
	if json.Unmarshal(payload, &claims) != nil || claims.ValidateWithLeeway(expected, leeway) != nil {
		return ""
	}
	known = knownToken{claims: string(payload)}
	if claims.Expiry != nil {
		known.expires = claims.Expiry.Time().Add(leeway).Unix()
	}
	v.remember(knownKey{keys, key.sum}, known)
	return known.claims
}

// open returns the payload of a token with a good signature, and the set whose key made it.
func (from *issuer) open(token string) ([]byte, *jose.JSONWebKeySet) {
	if from.VerifiedUpstream {
		return Unverified(token), from.keys.current(time.Now())
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, nil
	}
	id := signed.Signatures[0].Header.KeyID
	set := from.keys.having(id)
	for _, key := range set.Keys {
		if id == "" || key.KeyID == "" || key.KeyID == id {
			if payload, err := signed.Verify(key); err == nil {
				return payload, set
			}
		}
	}
	return nil, nil
}

// Unverified returns the payload of a token whoever signed it, or nil if it is malformed.
func Unverified(token string) []byte {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return nil
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil {
		return nil
	}
	return payload
}

func (v *Verifier) remember(key knownKey, token knownToken) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, present := v.known[key]; present {
		return
	}
	v.knownBytes += entryBytes + len(token.claims)
	for other, displaced := range v.known {
		if v.knownBytes <= maxKnownBytes {
			break
		}
		v.knownBytes -= entryBytes + len(displaced.claims)
		delete(v.known, other)
	}
	v.known[key] = token
}
