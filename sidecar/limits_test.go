package sidecar_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/rig"
)

// limited returns a client of an app behind one policy.
func limited(t *testing.T, protocol rig.Protocol, app http.HandlerFunc, spec string) (*rig.Rig, *rig.Client) {
	t.Helper()
	r, sidecar := rig.Front(t, rig.App(t, app), rig.Policy("p", spec))
	return r, rig.NewClient(t, protocol, sidecar.Addr)
}

func expect(t *testing.T, response rig.Response, status int, headers ...string) {
	t.Helper()
	if response.StatusCode != status {
		t.Fatalf("got %d %q, want %d", response.StatusCode, response.Text, status)
	}
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(response.Header.Values(name), " | "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

// passing sends requests in turn, and returns how many pass. The others must get 429.
func passing(t *testing.T, client *rig.Client, n int, path string, headers ...string) (passed int) {
	t.Helper()
	for range n {
		if response := client.Get(path, headers...); response.StatusCode == http.StatusOK {
			passed++
		} else {
			expect(t, response, http.StatusTooManyRequests)
		}
	}
	return passed
}

func expectPassing(t *testing.T, client *rig.Client, want int, path string, headers ...string) {
	t.Helper()
	if got := passing(t, client, want+2, path, headers...); got != want {
		t.Errorf("%s %v: %d passed, want %d", path, headers, got, want)
	}
}

// atOnce sends requests side by side, and returns how many got each status.
func atOnce(client *rig.Client, n int, path string) map[int]int {
	var mu sync.Mutex
	var requests sync.WaitGroup
	statuses := map[int]int{}
	for range n {
		requests.Go(func() {
			status := client.Get(path).StatusCode
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
		})
	}
	requests.Wait()
	return statuses
}

func TestRefusalNamesTheLimitAndARetryOnTimePasses(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, client := limited(t, protocol, answerOK, `routes: [{name: login, path: /login, limits: [{count: 9, period: 1h}, {name: brief, count: 1, period: 2400ms}]}]`)
		expect(t, client.Get("/other"), 200, "X-RateLimit-Limit: ")
		expect(t, client.Get("/login"), 200, "X-RateLimit-Limit: 1", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 3")
		refusal := client.Get("//LOGIN/?a")
		expect(t, refusal, 429, "Content-Type: application/problem+json", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: "+refusal.Header.Get("Retry-After"))
		var problem struct {
			Limit  string
			Status int
		}
		if err := json.Unmarshal([]byte(refusal.Text), &problem); err != nil || problem.Limit != "brief" || problem.Status != 429 {
			t.Errorf("the refusal says %s", refusal.Text)
		}
		head := client.Do(http.MethodHead, "/login", nil)
		expect(t, head, 429, "Content-Length: "+strconv.Itoa(len(refusal.Text)))
		wait, _ := strconv.Atoi(head.Header.Get("Retry-After"))
		time.Sleep(time.Duration(wait) * time.Second)
		expect(t, client.Get("/login"), 200)
	})
}

func TestRefusedRequestSpendsNothing(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, client := limited(t, protocol, answerOK, `routes: [
			{name: shared, limits: [{count: 7, period: 1h}]},
			{name: pod, path: /a/*, limits: [{count: 4, period: 1d, scope: Pod}]},
			{name: narrow, path: /a/narrow, limits: [{count: 1, period: 1h}]}]`)
		expectPassing(t, client, 1, "/a/narrow")
		expectPassing(t, client, 3, "/a")
		expectPassing(t, client, 3, "/")
	})
}

func TestLimitsThatNameOneCounterChargeItOnce(t *testing.T) {
	t.Parallel()
	_, client := limited(t, rig.HTTP1, answerOK, `routes: [
		{name: all, limits: [{keyType: Key, key: k, count: 9, period: 1h}]},
		{name: some, path: /some, limits: [{keyType: Key, key: k, count: 4, period: 1h, cost: {fixed: 2}}]}]`)
	expectPassing(t, client, 2, "/some")
	expectPassing(t, client, 5, "/")
}

func TestEditKeepsUsageAndEndsARememberedRefusal(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		spec := func(count string) string {
			return `routes: [{name: all, limits: [{period: 1h, count: ` + count + `}]}]`
		}
		r, client := limited(t, protocol, answerOK, spec("100"))
		passing(t, client, 20, "/")
		r.Apply(rig.Policy("p", spec("10")))
		expectPassing(t, client, 0, "/")
		r.Apply(rig.Policy("p", spec("25")))
		expectPassing(t, client, 5, "/")
		r.Apply()
		expect(t, client.Get("/"), 200, "X-RateLimit-Limit: ")
	})
}

func TestNoRequestFailsWhileLimitsAreReplaced(t *testing.T) {
	t.Parallel()
	spec := func(n int) string {
		return `routes: [{name: r` + strconv.Itoa(n) + `, limits: [{period: 1h, count: 1000000}]}]`
	}
	r, client := limited(t, rig.HTTP1, answerOK, spec(0))
	for n := range 20 {
		var statuses map[int]int
		var load sync.WaitGroup
		load.Go(func() { statuses = atOnce(client, 20, "/") })
		r.Apply(rig.Policy("p", spec(n+1)))
		if load.Wait(); statuses[200] != 20 {
			t.Fatalf("got %v", statuses)
		}
	}
}

func TestFloodBarelyReachesTheStore(t *testing.T) {
	t.Parallel()
	_, sidecar := rig.Front(t, rig.App(t, answerOK), rig.Policy("p", `routes: [{name: all, limits: [{count: 1, period: 1h}]}]`))
	start := time.Now()
	passing(t, rig.NewClient(t, rig.HTTP1, sidecar.Addr), 500, "/")
	if batches, most := sidecar.Metric("weir_sidecar_batches_total"), 4+2*time.Since(start).Seconds(); batches > most {
		t.Errorf("500 requests took %v batches", batches)
	}
}

func TestCustomRefusalAndCORS(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, client := limited(t, protocol, answerOK, `refusal: {body: 请稍后再试, headers: {X-Why: busy}, corsOrigins: ["https://shop.example"]}, routes: [
			{name: a, path: /a, limits: [{count: 1, period: 1h}]},
			{name: b, path: /b, refusal: {status: 200, body: "[]", corsOrigins: ["*"]}, limits: [{count: 0, period: 1h}]},
			{name: c, path: /c, refusal: {status: 204}, limits: [{count: 0, period: 1h}]}]`)
		expect(t, client.Get("/a"), 200)
		refusal := client.Get("/a", "Origin: https://shop.example")
		expect(t, refusal, 429, "Content-Type: text/plain; charset=utf-8", "X-Why: busy", "Vary: Origin",
			"Access-Control-Allow-Origin: https://shop.example", "Access-Control-Allow-Credentials: true")
		if refusal.Text != "请稍后再试" {
			t.Errorf("the body is %q", refusal.Text)
		}
		expect(t, client.Get("/a", "Origin: https://shop.example.evil"), 429, "Access-Control-Allow-Origin: ")
		expect(t, client.Get("/b", "Origin: https://any.example"), 200,
			"Cache-Control: no-store", "Access-Control-Allow-Origin: *", "Access-Control-Allow-Credentials: ")
		expect(t, client.Get("/c"), 204)

		preflight := []string{"Origin: https://shop.example", "Access-Control-Request-Method: GET"}
		expect(t, client.Do(http.MethodOptions, "/a", nil, preflight...), 200)
		expect(t, client.Do(http.MethodOptions, "/a", nil, preflight...), 429)
	})
}

func TestQuotaHeaders(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		app := func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery != "" {
				w.Header().Set("X-RateLimit-Limit", "77")
				w.Header().Set("X-RateLimit-Remaining", r.URL.RawQuery)
			}
		}
		const routes = `routes: [{name: all, limits: [{name: hour, count: 10, period: 1h}, {name: fast, count: 500, period: 500ms}, {name: open, algorithm: Concurrency, count: 50}]}]`
		r, client := limited(t, protocol, app, routes)
		expect(t, client.Get("/?70"), 200, "X-RateLimit-Limit: 10", "X-RateLimit-Remaining: 9", "X-RateLimit-Reset: 3600")
		expect(t, client.Get("/?2"), 200, "X-RateLimit-Limit: 77", "X-RateLimit-Remaining: 2", "X-RateLimit-Reset: ")
		r.Apply(rig.Policy("p", "responseHeaders: None, "+routes))
		expect(t, client.Get("/"), 200, "X-RateLimit-Limit: ")
		r.Apply(rig.Policy("q", "responseHeaders: IETF, "+routes))
		expect(t, client.Get("/"), 200, `RateLimit: "hour";r=9;t=3600`, "X-RateLimit-Limit: ",
			`RateLimit-Policy: "hour";q=10;w=3600, "fast";q=500, "open";q=50;qu="concurrent-requests"`)
	})
}

func TestShadowCountsAndChangesNoResponse(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, sidecar := rig.Front(t, rig.App(t, answerOK), rig.Policy("p", `mode: Shadow, maxBodyBytes: 4, routes: [{name: all, limits: [
			{name: s, count: 2, period: 1h}, {by: [body.a, header.a], onMissing: Refuse, count: 0, period: 1h}]}]`))
		client := rig.NewClient(t, protocol, sidecar.Addr)
		for range 5 {
			expect(t, client.Post("/", strings.Repeat("long", 50_000), slices.Repeat([]string{"A: 1"}, 9)...), 200, "X-RateLimit-Limit: ")
		}
		if got := sidecar.Metric(`weir_requests_total{policy="p",route="all",limit="s",verdict="shadow_refused"}`); got != 3 {
			t.Errorf("%v requests would have been refused, want 3", got)
		}
	})
}

func TestMissingAndRepeatedValues(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, client := limited(t, protocol, answerOK, `routes: [
			{name: shared, path: /shared, limits: [{by: [header.K], count: 2, period: 1h, ban: {duration: 1d}}]},
			{name: skip, path: /skip, limits: [{by: [header.K], onMissing: Skip, count: 0, period: 1h}]},
			{name: refuse, path: /refuse, limits: [{by: [header.K], onMissing: Refuse, count: 9, period: 1h}]}]`)
		expect(t, client.Get("/shared", "K: "), 200)
		expectPassing(t, client, 1, "/shared")
		if wait, _ := strconv.Atoi(client.Get("/shared").Header.Get("Retry-After")); wait > 3600 {
			t.Errorf("the counter of missing values is banned for %d s", wait)
		}
		expect(t, client.Get("/shared", "K: a", "K: b", "K: a"), 200)
		expectPassing(t, client, 1, "/shared", "K: b")
		if wait, _ := strconv.Atoi(client.Get("/shared", "K: b").Header.Get("Retry-After")); wait < 80_000 {
			t.Errorf("a key over its limit is banned for %d s, want a day", wait)
		}
		expect(t, client.Get("/shared", "K: 1", "K: 2", "K: 3", "K: 4", "K: 5", "K: 6", "K: 7", "K: 8", "K: 9"), 400)
		expect(t, client.Get("/skip"), 200)
		if refusal := client.Get("/refuse"); refusal.StatusCode != http.StatusTooManyRequests || !strings.Contains(refusal.Text, "header.k") {
			t.Errorf("got %d %s", refusal.StatusCode, refusal.Text)
		}
	})
}

func TestCallersAndTrustedNamespaces(t *testing.T) {
	t.Parallel()
	r, client := limited(t, rig.HTTP1, answerOK, `clientIP: {source: Header, trustedProxies: {namespaces: [ingress]}}, routes: [
		{name: ip, path: /ip, limits: [{keyType: RouteIP, count: 1, period: 1h}]},
		{name: caller, path: /caller, limits: [{by: [caller.serviceAccount], count: 1, period: 1h,
			overrides: [{when: {caller.serviceAccount: [ingress/edge]}, count: 3}]}]}]`)
	expectPassing(t, client, 1, "/ip", "X-Forwarded-For: 203.0.113.1")
	expectPassing(t, client, 0, "/ip", "X-Forwarded-For: 203.0.113.2")
	r.AddPod("127.0.0.1", "ingress", "edge")
	rig.Eventually(t, "the new pod is trusted", func() bool { return client.Get("/ip", "X-Forwarded-For: 203.0.113.2").StatusCode == http.StatusOK })
	expectPassing(t, client, 1, "/ip", "X-Forwarded-For: 203.0.113.3")
	expectPassing(t, client, 3, "/caller")
}

func TestKeysPastTheCapAreLimitedInThePod(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(rig.Policy("p", `routes: [{name: all, limits: [{by: [query.k], count: 2, period: 1h}, {count: 11, period: 1h}]}]`))
	sidecar := r.Sidecar(rig.App(t, answerOK), r.Daemon(store.Options{MaxKeys: 2}).Addr)
	client := rig.NewClient(t, rig.HTTP1, sidecar.Addr)
	for key := range 5 {
		expectPassing(t, client, 2, "/?k="+strconv.Itoa(key))
	}
	expectPassing(t, client, 1, "/?k=last")
	if sidecar.Metric("weir_sidecar_crowded_requests_total") == 0 {
		t.Error("no request was counted in the pod")
	}
}
