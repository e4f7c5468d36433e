//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"weir.dev/weir/test/e2e/traffic"
)

type tokenIssuer struct {
	t   *testing.T
	key jose.JSONWebKey
}

func newTokenIssuer(t *testing.T) tokenIssuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return tokenIssuer{t, jose.JSONWebKey{Key: key, KeyID: "1", Algorithm: string(jose.ES256), Use: "sig"}}
}

func (i tokenIssuer) keySet() string {
	text, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}})
	must(i.t, err)
	return string(text)
}

func (i tokenIssuer) token(tenant, plan string, life time.Duration) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key}, nil)
	must(i.t, err)
	token, err := jwt.Signed(signer).
		Claims(jwt.Claims{Issuer: "https://auth.example.com/", Audience: jwt.Audience{"api"}, Expiry: jwt.NewNumericDate(time.Now().Add(life))}).
		Claims(map[string]any{"tenant": tenant, "plan": plan}).Serialize()
	must(i.t, err)
	return token
}

func TestSampleSaaSPlans(t *testing.T) {
	t.Parallel()
	ns, edge := newNamespace(t, injected), newNamespace(t)
	api := ns.createAs("app", "api", 2)
	ingress, auth := edge.createAs("ingress", "ingress", 1), edge.createAs("app", "auth", 1)
	visitor, neighbour := ns.caller("visitor"), ns.caller("neighbour")
	issuer, forger := newTokenIssuer(t), newTokenIssuer(t)
	keysURL := auth.url("/jwks.json?body=" + url.QueryEscape(issuer.keySet()))
	visitor.reach(keysURL)
	visitor.reach(ingress.url("/up"))
	ns.enforceSample("saas-plans", "[ingress]", "["+edge.name+"]", "https://auth.example.com/.well-known/jwks.json", keysURL)
	visitor.reach(api.url("/"))
	call := func(token string, count int) traffic.Result {
		header := map[string]string{"Host": api.host(), "Authorization": "Bearer " + token}
		return visitor.send(traffic.Plan{URLs: []string{ingress.url("/v1/items")}, Header: header, Count: count, Workers: 4})
	}

	ns.expect(call(forger.token("initech", "pro", time.Hour), 5), statuses{429: 5})
	ns.expect(call(issuer.token("initech", "free", -time.Hour), 5), statuses{429: 5})
	ns.expect(call(issuer.token("initech", "free", time.Hour), 70), statuses{200: 60, 429: 10})
	ns.expect(call(issuer.token("globex", "pro", time.Hour), 610), statuses{200: 600, 429: 10})
	ns.expect(call(issuer.token("acme", "free", time.Hour), 610), statuses{200: 610})
	// An upgrade keeps what was used.
	ns.expect(call(issuer.token("initech", "pro", time.Hour), 550), statuses{200: 540, 429: 10})

	signUp := func(c *caller, through *app, claimedAddress string, count int) traffic.Result {
		header := map[string]string{"Host": api.host(), "X-Forwarded-For": claimedAddress}
		return c.send(traffic.Plan{URLs: []string{through.url("/v1/signup")}, Method: "POST", Header: header, Count: count})
	}
	ns.expect(signUp(visitor, ingress, "198.51.100.1", 6), statuses{200: 5, 429: 1})
	ns.expect(signUp(visitor, ingress, "198.51.100.2", 1), statuses{429: 1})
	ns.expect(signUp(visitor, api, "198.51.100.3", 1), statuses{429: 1})
	ns.expect(signUp(neighbour, ingress, "198.51.100.1", 6), statuses{200: 5, 429: 1})
}
