//go:build e2e

package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/test/e2e/traffic"
)

// patient keeps a loaded machine from putting a sidecar into its failure mode.
const patient = "failureTimeout: 10s"

func TestFiveAMinuteOverThreePods(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 3).create()
	user := ns.caller("user")
	ns.awaitRollouts()
	user.reach(shop.url("/"))
	before := lives(shop.pods())

	ns.apply(plainPolicy("shop", 5, "1m", patient))
	ns.awaitEnforced()
	if row := strings.Fields(ns.kubectl("get", "wrl", "--no-headers")); !slices.Equal(row[:5], []string{"shop", "shop", "3/3", "True", "Enforced"}) {
		t.Errorf("kubectl get wrl shows %q", row)
	}
	everyWay := append(shop.podURLs("/limited"), shop.url("/limited"))
	ns.expect(user.send(traffic.Plan{URLs: everyWay, Count: 40, Workers: 4, NewConnections: true}), statuses{200: 5, 429: 35})
	ns.expect(user.get(10, shop.url("/other")), statuses{200: 10})

	// An edit keeps what has been used.
	ns.apply(plainPolicy("shop", 8, "1m", patient))
	ns.awaitEnforced()
	ns.expect(user.get(12, everyWay...), statuses{200: 3, 429: 9})

	// timeUntil runs from the API server's answer until every pod has given the status.
	timeUntil := func(status int) time.Duration {
		began := time.Now()
		for _, url := range everyWay[:3] {
			user.send(traffic.Plan{URLs: []string{url}, Until: status, Pause: 5 * time.Millisecond})
		}
		return time.Since(began)
	}
	// The best of a few rounds, since other tests share the machine. A poll or a resync would miss in each.
	edit, deletion := time.Hour, time.Hour
	for round := 0; round < 10 && max(edit, deletion) > time.Second; round++ {
		ns.apply(plainPolicy("shop", 1_000_000, "1m", patient))
		ns.awaitEnforced()
		ns.apply(plainPolicy("shop", 0, "1m", patient))
		edit = min(edit, timeUntil(429))
		ns.kubectl("delete", "wrl", "shop")
		deletion = min(deletion, timeUntil(200))
	}
	t.Logf("an edit took effect in %s, and a deletion in %s", edit, deletion)
	if max(edit, deletion) > time.Second {
		t.Error("that is over a second")
	}
	if after := lives(shop.pods()); !maps.Equal(before, after) {
		t.Errorf("the app's restarts went from %v to %v", before, after)
	}
}

func TestABadPolicyIsRefusedAndTheLastGoodOneStays(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 1).create()
	user := ns.caller("user")
	good := plainPolicy("shop", 3, "1h", patient)
	ns.apply(good)
	ns.awaitEnforced()
	user.reach(shop.url("/"))

	for _, mistake := range []struct{ right, wrong, field, fix string }{
		{"period: 1h", "period: 1 hour", "spec.routes[0].limits[0].period", "1m30s"},
		{"count: 3", "keyType: RouteIP, count: 3", "spec.clientIP", "source: Connection"},
		{"count: 3", "cuont: 3", "spec.routes[0].limits[0].cuont", "unknown field"},
	} {
		expectError(t, ns.tryApply(strings.Replace(good, mistake.right, mistake.wrong, 1)), mistake.field, mistake.fix)
	}
	if policy := ns.policy("shop"); policy.Generation != 1 {
		t.Errorf("the policy is at generation %d", policy.Generation)
	}

	// Malformed requests, among good ones, spend nothing and harm none.
	stop := user.start(traffic.Plan{URLs: []string{shop.url("/other")}, Pause: time.Millisecond})
	for _, malformed := range []string{
		"GET /limited HTTP/1.1\r\nHost shop\r\n\r\n",
		"POST /limited HTTP/1.1\r\nHost: shop\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"not HTTP at all\r\n\r\n",
	} {
		ns.expect(user.send(traffic.Plan{URLs: []string{shop.url("/")}, Raw: malformed, Count: 3}), statuses{400: 3})
	}
	ns.expectOnly(stop(), 200)
	ns.expect(user.get(5, shop.url("/limited")), statuses{200: 3, 429: 2})
}

// expectError fails the test unless there is an error that says all the phrases.
func expectError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one that says %q", phrases)
		return
	}
	expectPhrases(t, err.Error(), phrases...)
}

func expectPhrases(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from: %s", phrase, text)
		}
	}
}
