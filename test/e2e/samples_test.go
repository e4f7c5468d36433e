//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/test/e2e/traffic"
)

// createAs starts testapp in one of its roles, and does not wait.
func (n *namespace) createAs(role, name string, replicas int32) *app {
	n.t.Helper()
	a := n.newApp(name, replicas)
	a.deployment.Spec.Template.Spec.Containers[0].Command = []string{"/testapp", role}
	return a.create()
}

// enforceSample applies a sample, with its placeholders replaced (OLD, NEW, ...), and waits until it is in force.
func (n *namespace) enforceSample(name string, replacements ...string) {
	n.t.Helper()
	text, err := os.ReadFile(filepath.Join(repoRoot, "config", "samples", name+".yaml"))
	must(n.t, err)
	// A stall of the test machine must not put the limits in their failure mode.
	replacements = append(replacements, "\nspec:\n", "\nspec:\n  failureTimeout: 10s\n")
	n.apply(strings.NewReplacer(replacements...).Replace(string(text)))
	n.awaitRollouts()
	n.awaitEnforced()
}

func expectRefusedBy(t *testing.T, result traffic.Result, limit string) traffic.Reply {
	t.Helper()
	for _, reply := range result.Replies {
		if reply.Status == http.StatusTooManyRequests && strings.Contains(reply.Body, `"`+limit+`"`) {
			return reply
		}
	}
	t.Fatalf("limit %s refused none of %+v", limit, result)
	return traffic.Reply{}
}

func TestSampleLoginProtection(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	accounts := ns.createAs("app", "accounts", 2)
	user, guesser := ns.caller("user"), ns.caller("guesser")
	ns.enforceSample("login-protection")
	logIn := func(c *caller, count, status int, body string) traffic.Result {
		contentType := "application/x-www-form-urlencoded"
		if body[0] == '{' {
			contentType = "application/json"
		}
		return c.send(traffic.Plan{
			URLs: accounts.podURLs(fmt.Sprint("/login?status=", status)), Method: "POST", Count: count,
			Header: map[string]string{"Content-Type": contentType}, Body: body, Pause: 10 * time.Millisecond,
		})
	}

	ns.expect(logIn(user, 30, 200, `{"username": "ada"}`), statuses{200: 30})
	ns.expect(logIn(user, 3, 401, `{"username": "ada"}`), statuses{401: 3})
	locked := logIn(guesser, 4, 401, "username=ADA")
	ns.expect(locked, statuses{401: 2, 429: 2})
	expectRefusedBy(t, locked, "account")

	for account := range 6 {
		ns.expect(logIn(guesser, 3, 401, fmt.Sprint("username=user", account)), statuses{401: 3})
	}
	expectBan := func(seconds string) {
		t.Helper()
		if ban := expectRefusedBy(t, logIn(guesser, 1, 401, "username=fresh"), "client"); ban.Header.Get("Retry-After") != seconds {
			t.Errorf("got %+v, want a ban of %s s", ban, seconds)
		}
	}
	time.Sleep(time.Second) // A ban follows only failures that have been reported back.
	expectBan("300")
	ns.expect(logIn(guesser, 2, 200, "username=other"), statuses{429: 2})
	ns.expect(logIn(user, 2, 200, "username=fresh"), statuses{200: 2})

	// On a smaller scale a ban can be seen to end, and the next to double.
	ns.enforceSample("login-protection", "count: 20", "count: 1", "period: 1m", "period: 3s", "duration: 5m", "duration: 4s")
	ns.expect(logIn(guesser, 1, 401, "username=fresh"), statuses{401: 1})
	time.Sleep(500 * time.Millisecond)
	expectBan("4")
	time.Sleep(4 * time.Second)
	ns.expect(logIn(guesser, 1, 401, "username=fresh"), statuses{401: 1})
	time.Sleep(500 * time.Millisecond)
	expectBan("8")
}

func TestSampleLLMTokens(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	llm := ns.createAs("llm", "llm", 2)
	c := ns.caller("client")
	ns.enforceSample("llm-tokens")
	complete := func(key string, count, tokens int, stream bool) traffic.Result {
		return c.send(traffic.Plan{
			URLs: llm.podURLs("/v1/chat/completions"), Method: "POST", Count: count, Pause: 20 * time.Millisecond,
			Header: map[string]string{"Authorization": "Bearer " + key, "Content-Type": "application/json"},
			Body:   fmt.Sprintf(`{"max_tokens": %d, "stream": %t}`, tokens, stream),
		})
	}

	// Three replies of 33,100 leave less than the 1,000 that a request reserves.
	for key, stream := range map[string]bool{"streams": true, "waits": false} {
		result := complete(key, 3, 33_100, stream)
		ns.expect(result, statuses{200: 3})
		if body := result.Replies[0].Body; stream && (strings.Count(body, "data: ") != 4 || !strings.HasSuffix(body, "data: [DONE]\n\n")) {
			t.Errorf("the stream arrived as %q", body)
		}
		time.Sleep(time.Second) // The last correction follows its reply.
		expectRefusedBy(t, complete(key, 1, 1, stream), "tokens")
	}

	// With 49,000 spent, 59 more fit only if the rest of each reservation comes back.
	ns.expect(complete("chatty", 1, 49_000, true), statuses{200: 1})
	chatty := complete("chatty", 62, 10, false)
	ns.expect(chatty, statuses{200: 59, 429: 3})
	expectRefusedBy(t, chatty, "requests")
}

func TestSampleGRPCCallers(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	inventory := ns.createAs("grpc", "inventory", 2)
	ns.kubectl("create", "serviceaccount", "checkout")
	asCheckout := func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "checkout" }
	checkout, checkoutTwin, reports := ns.caller("checkout-1", asCheckout), ns.caller("checkout-2", asCheckout), ns.caller("reports")
	ns.enforceSample("grpc-callers")
	const (
		ok, exhausted = "0", "8"
		// Framed messages: a Duration of nothing, and of three seconds.
		quick, slow = "\x00\x00\x00\x00\x00", "\x00\x00\x00\x00\x02\x08\x03"
	)
	calls := func(method, message string, count, workers int) traffic.Plan {
		return traffic.Plan{
			URLs: inventory.podURLs(method), Method: "POST", HTTP2: true, Count: count, Workers: workers, Body: message,
			Header: map[string]string{"Content-Type": "application/grpc", "TE": "trailers"},
		}
	}
	expect := func(result traffic.Result, passed, refused int) {
		t.Helper()
		codes := map[string]int{}
		for _, reply := range result.Replies {
			codes[reply.Header.Get("Grpc-Status")+reply.Trailer.Get("Grpc-Status")]++
		}
		if codes[ok] != passed || codes[exhausted] != refused || result.Failed > 0 {
			t.Errorf("got gRPC codes %v and errors %q, want %d OK and %d RESOURCE_EXHAUSTED", codes, result.Errors, passed, refused)
		}
	}
	const reserve = "/inventory.Stock/Reserve"

	expect(checkout.send(calls(reserve, slow, 6, 6)), 2, 4)
	expect(checkout.send(calls(reserve, quick, 50, 1)), 50, 0)
	expect(checkoutTwin.send(calls(reserve, quick, 50, 1)), 48, 2)
	expect(checkout.send(calls("/grpc.health.v1.Health/Check", quick, 2, 1)), 2, 0)
	expect(reports.send(calls(reserve, quick, 5, 1)), 5, 0)
}

func TestSamplePerPod(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	thumbnails := ns.createAs("app", "thumbnails", 2)
	c := ns.caller("client")
	ns.enforceSample("per-pod")
	result := c.get(60, thumbnails.podURLs("/resize/a.png")...)
	passed := map[string]int{}
	for _, reply := range result.Replies {
		if reply.Status == http.StatusOK {
			passed[reply.Header.Get("X-Pod")]++
		}
	}
	most := 5 + int(5*result.Took.Seconds())
	for _, pod := range thumbnails.pods() {
		if got := passed[pod.Name]; got < 5 || got > most {
			t.Errorf("pod %s passed %d requests in %v, want 5 to %d", pod.Name, got, result.Took, most)
		}
	}
}

func TestSampleSmoothBursts(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	hooks := ns.createAs("app", "hooks", 2)
	c := ns.caller("client")
	ns.enforceSample("smooth-bursts")
	burst := func(size int) traffic.Result {
		return c.send(traffic.Plan{URLs: hooks.podURLs("/events"), Method: "POST", Count: size, Workers: size})
	}

	small := burst(15)
	ns.expect(small, statuses{200: 15})
	if small.Took < 1400*time.Millisecond {
		t.Errorf("15 requests passed in %v, faster than 10 a second", small.Took)
	}
	time.Sleep(100 * time.Millisecond)
	large := burst(60)
	passed, most := large.Statuses[200], 1+int(10*large.Took.Seconds())
	if passed < 20 || passed > most || large.Statuses[429] == 0 || passed+large.Statuses[429] != 60 {
		t.Errorf("a burst of 60 got %v in %v, want 20 to %d passed and the rest refused", large.Statuses, large.Took, most)
	}
}

func TestSampleShadow(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	catalog := ns.createAs("app", "catalog", 1)
	c := ns.caller("client")
	ns.enforceSample("shadow", "period: 1m", "period: 1h")
	search := catalog.podURLs("/search")

	tried := c.get(30, search...)
	ns.expect(tried, statuses{200: 30})
	if last := tried.Replies[29].Header; last.Get("X-RateLimit-Limit") != "100" || last.Get("X-RateLimit-Remaining") != "70" {
		t.Errorf("the shadow limit shows in the headers: %v", last)
	}
	eventually(t, "the shadow limit in the sidecar's log", func() error {
		if log := ns.kubectl("logs", "deployment/catalog", "--container=weir-sidecar"); !strings.Contains(log, "proposed") {
			return fmt.Errorf("the log is %q", log)
		}
		return nil
	})

	// Once enforced it joins the counter of the other limit, which stands at 30.
	ns.enforceSample("shadow", "period: 1m", "period: 1h", "mode: Shadow", "mode: Enforce")
	enforced := c.get(5, search...)
	ns.expect(enforced, statuses{429: 5})
	expectRefusedBy(t, enforced, "proposed")
}
