//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/internal/cli"
	"weir.dev/weir/test/e2e/traffic"
)

const guardedLogin = `apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: shop}
spec:
  targetRefs: [{name: shop}]
  clientIP: {source: Connection}
  failureTimeout: 10s
  routes:
  - name: limited
    path: /limited
    limits: [{name: per-key, keyType: RouteIP, by: [header.X-Key], count: 3, period: 1h, ban: {duration: 2h, max: 4h}}]
`

// weir runs the CLI as a user, and checks its exit status and that its output matches the pattern.
func (n *namespace) weir(user string, status int, pattern string, args ...string) string {
	n.t.Helper()
	var out strings.Builder
	line := slices.Concat([]string{"weir"}, args, []string{"--kubeconfig", *kubeconfig, "-n", n.name, "--as", user})
	if got := cli.Main(n.t.Context(), "e2e", line, &out, &out); got != status || !regexp.MustCompile(pattern).MatchString(out.String()) {
		n.t.Errorf("%s as %s: want status %d and %q, got %d and:\n%s", args, user, status, pattern, got, &out)
	}
	return out.String()
}

func TestOnCallFindsAndLiftsALimit(t *testing.T) {
	t.Parallel()
	ns, elsewhere := newNamespace(t, injected), newNamespace(t)
	ns.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor")
	ns.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	elsewhere.kubectl("create", "rolebinding", "outsider", "--clusterrole=admin", "--user=outsider")
	shop := ns.newApp("shop", 2).create()
	customer := ns.caller("customer")
	ns.apply(guardedLogin)
	ns.awaitRollouts()
	customer.reach(shop.url("/"))
	ns.awaitEnforced()
	ip, urls := customer.pod.Status.PodIP, shop.podURLs("/limited")
	explain, reset := []string{"explain", "/limited", "--ip", ip}, []string{"reset", "/limited", "--ip", ip}

	// Without the header the customer has a counter that is never banned.
	ns.expect(customer.get(2, urls...), statuses{200: 2})
	for range 3 {
		ns.weir("viewer", 0, `(?s)Verdict: passes\n.* 2 +3 per 1h +has room`, explain...)
	}
	ns.expect(customer.get(5, urls...), statuses{200: 1, 429: 4})

	stop := customer.start(traffic.Plan{URLs: urls, Pause: 10 * time.Millisecond})
	t.Log(ns.weir("editor", 0, `(?s)from 2 sidecars.*per-key +0 +[1-9].*`+regexp.QuoteMeta(ip), "top"))
	stop()
	ns.weir("editor", 0, `shop +2/2 +Enforced\n$`, "status")
	ns.weir("editor", 0, `ok +sidecars are up to date`, "doctor")
	t.Log(ns.weir("editor", 0, `(?s)refused by per-key.* 3 +3 per 1h +spent for`, explain...))

	for _, args := range [][]string{explain, reset, {"top"}, {"status"}, {"doctor"}} {
		ns.weir("outsider", 1, "forbidden", args...)
	}
	ns.weir("viewer", 1, "needs the edit role", reset...)
	disguised := `{"apiVersion": "weir.dev/v1alpha1", "kind": "RateLimitQuery", "metadata": {"name": "x"}, "spec": {"verb": "reset", "input": "[]"}}`
	if _, err := ns.tryKubectl(disguised, "create", "--as=viewer", "--dry-run=server", "--filename=-"); err == nil || !strings.Contains(err.Error(), "needs a RateLimitAction") {
		t.Errorf("a reset sent as a query gave %v", err)
	}
	ns.expect(customer.get(2, urls...), statuses{429: 2})

	ns.weir("editor", 0, "per-key +"+regexp.QuoteMeta(ip), reset...)
	time.Sleep(time.Second)
	ns.expect(customer.get(6, urls...), statuses{200: 3, 429: 3})
	if event := ns.awaitEvent("shop", "Reset"); !strings.HasPrefix(event.Message, "editor cleared key ") {
		t.Errorf("the Event says %q", event.Message)
	}
	if left := ns.kubectl("get", "ratelimitactions,ratelimitqueries", "--output=name"); left != "" {
		t.Errorf("the calls left %s", left)
	}
}
