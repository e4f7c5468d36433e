package token

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"weir.dev/weir/internal/snapshot"
)

type signer struct {
	id  string
	key ed25519.PrivateKey
}

func newSigner(id string, seed byte) signer {
	return signer{id, ed25519.NewKeyFromSeed([]byte(strings.Repeat(string(seed), ed25519.SeedSize)))}
}

func (s signer) keySet() string {
	key, _ := json.Marshal(jose.JSONWebKey{Key: s.key.Public(), KeyID: s.id})
	return `{"keys": [{"kty": "unheard-of"}, ` + string(key) + `]}`
}

func encode(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

func (s signer) sign(claims string) []byte {
	signed := encode(`{"alg":"EdDSA","kid":"`+s.id+`"}`) + "." + encode(claims)
	return []byte(signed + "." + encode(string(ed25519.Sign(s.key, []byte(signed)))))
}

func claims(more string) string { return `{"iss":"us","aud":["x","shop"],"sub":"ann"` + more + `}` }

func verifierOf(check *snapshot.JWT) *Verifier {
	v := NewVerifier(slog.New(slog.DiscardHandler))
	v.Use([]*snapshot.JWT{check})
	return v
}

func TestOnlyAGoodTokenHasClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, now := newSigner("1", 'a'), time.Now().Unix()
		check := &snapshot.JWT{Issuer: "us", Audiences: []string{"shop"}, JWKS: issuer.keySet()}
		v, good := verifierOf(check), claims(fmt.Sprintf(`,"exp":%d`, now+60))
		if got := v.Claims(check, issuer.sign(good)); got != good {
			t.Fatalf("a good token has the claims %q", got)
		}
		parts := strings.Split(string(issuer.sign(good)), ".")
		for name, token := range map[string][]byte{
			"forged":         newSigner("1", 'b').sign(good),
			"altered":        []byte(parts[0] + "." + encode(claims("")) + "." + parts[2]),
			"unsigned":       []byte(encode(`{"alg":"none"}`) + "." + parts[1] + "."),
			"shared secret":  []byte(encode(`{"alg":"HS256"}`) + "." + parts[1] + "." + parts[2]),
			"expired":        issuer.sign(claims(fmt.Sprintf(`,"exp":%d`, now-60))),
			"not yet valid":  issuer.sign(claims(fmt.Sprintf(`,"nbf":%d`, now+60))),
			"other issuer":   issuer.sign(`{"iss":"them","aud":"shop"}`),
			"other audience": issuer.sign(`{"iss":"us","aud":"bank"}`),
			"not JSON":       issuer.sign("ann"),
			"oversized":      issuer.sign(claims(`,"pad":"` + strings.Repeat("x", maxTokenBytes) + `"`)),
		} {
			if got := v.Claims(check, token); got != "" {
				t.Errorf("%s: got the claims %.80q", name, got)
			}
		}

		other := &snapshot.JWT{Issuer: "us", Audiences: []string{"bank"}, JWKS: issuer.keySet()}
		if v.Use([]*snapshot.JWT{check, other}); v.Claims(other, issuer.sign(good)) != "" {
			t.Error("a token known to one policy passes another's check")
		}
		if time.Sleep(time.Minute + leeway + time.Second); v.Claims(check, issuer.sign(good)) != "" {
			t.Error("a remembered token outlives its expiry")
		}
	})
}

func TestVerifiedUpstreamChecksOnlyTheExpiry(t *testing.T) {
	check := &snapshot.JWT{VerifiedUpstream: true}
	v := verifierOf(check)
	for payload, want := range map[string]string{`{"sub":"ann"}`: `{"sub":"ann"}`, `{"exp":1}`: ""} {
		if got := v.Claims(check, []byte("a."+encode(payload)+".")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKeysAreFetchedSparinglyRotatedAndKeptThroughAFailure(t *testing.T) {
	old, next := newSigner("old", 'a'), newSigner("next", 'b')
	var published atomic.Pointer[string]
	var fetches atomic.Int64
	published.Store(new(old.keySet()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		fmt.Fprint(w, *published.Load())
	}))
	defer server.Close()
	check := &snapshot.JWT{Issuer: "us", Audiences: []string{"shop"}, JWKSURI: server.URL}
	v := verifierOf(check)
	keys := v.issuers[check].keys
	passes := func(s signer) bool { return v.Claims(check, s.sign(claims(""))) != "" }
	<-keys.fetched
	for range 50 {
		if !passes(old) || passes(next) {
			t.Fatal("only the published key must pass")
		}
	}
	if n := fetches.Load(); n > 2 {
		t.Errorf("unknown keys caused %d fetches", n)
	}
	publish := func(document string) {
		published.Store(&document)
		keys.mu.Lock()
		keys.started = time.Time{}
		keys.mu.Unlock()
		passes(newSigner("unknown", 'c'))
		<-keys.fetched
	}
	if publish("<html>"); !passes(old) {
		t.Error("a failed fetch lost the keys")
	}
	if publish(next.keySet()); passes(old) || !passes(next) {
		t.Error("the rotation did not take effect")
	}
}

func TestRememberedTokensAreBounded(t *testing.T) {
	check := &snapshot.JWT{VerifiedUpstream: true}
	v := verifierOf(check)
	for i := range 2000 {
		v.Claims(check, []byte("a."+encode(fmt.Sprintf(`{"n":"%010000d"}`, i))+"."))
	}
	if len(v.known) == 0 || len(v.known)*10_000 > maxKnownBytes {
		t.Errorf("%d tokens of 10 kB are remembered", len(v.known))
	}
}

func TestSubjectAndIDMayBeNumbers(t *testing.T) {
	const numbered = `{"iss":"us","aud":"shop","sub":42,"jti":7}`
	issuer := newSigner("1", 'a')
	for _, check := range []*snapshot.JWT{{VerifiedUpstream: true}, {Issuer: "us", Audiences: []string{"shop"}, JWKS: issuer.keySet()}} {
		if got := verifierOf(check).Claims(check, issuer.sign(numbered)); got != numbered {
			t.Errorf("with verifiedUpstream %t, the claims are %q", check.VerifiedUpstream, got)
		}
	}
}
