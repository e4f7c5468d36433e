package sidecar_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir.dev/weir/test/rig"
)

// gate is an app that holds each request for /wait until it is opened, and answers with the status in the query.
type gate struct {
	waiting atomic.Int64
	opened  chan struct{}
}

func newGate() *gate { return &gate{opened: make(chan struct{})} }

func (g *gate) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/wait" {
		g.waiting.Add(1)
		select {
		case <-g.opened:
		case <-r.Context().Done():
		}
	}
	if status, err := strconv.Atoi(r.URL.RawQuery); err == nil {
		w.WriteHeader(status)
	}
}

// fill sends n requests that stay in the app, and returns a function that lets them end.
func (g *gate) fill(t *testing.T, client *rig.Client, n int) (open func()) {
	t.Helper()
	var requests sync.WaitGroup
	requests.Go(func() {
		if statuses := atOnce(client, n, "/wait"); statuses[200] != n {
			t.Errorf("got %v, want all to pass", statuses)
		}
	})
	rig.Eventually(t, "the requests are in the app", func() bool { return g.waiting.Load() == int64(n) })
	return func() {
		close(g.opened)
		requests.Wait()
	}
}

func TestOnlyFailedLoginsCountAndParallelSuccessBansNobody(t *testing.T) {
	for _, limit := range []string{"ban: {duration: 1d}", "algorithm: SlidingWindow, ban: {duration: 1d}", "algorithm: TokenBucket", "scope: Pod"} {
		t.Run(limit, func(t *testing.T) {
			rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
				app := newGate()
				_, client := limited(t, protocol, app.serve, `routes: [{name: all, limits: [{by: [method], count: 5, period: 1d, countOnly: [401, 5xx], `+limit+`}]}]`)
				open := app.fill(t, client, 5)
				expect(t, client.Get("/"), 429)
				open()
				for _, status := range []int{200, 404, 401, 200, 503, 401, 401, 200, 401} {
					expect(t, client.Get("/?"+strconv.Itoa(status)), status)
				}
				expect(t, client.Get("/"), 429)
			})
		})
	}
}

func TestConcurrencyFreesASlotHoweverItsRequestEnds(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		app := newGate()
		_, client := limited(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/crash" {
				panic(http.ErrAbortHandler)
			}
			app.serve(w, r)
		}, `routes: [{name: all, limits: [{algorithm: Concurrency, count: 2}]}]`)
		for range 3 {
			if response, err := client.Try(http.MethodPost, "/crash", nil); err == nil {
				t.Fatalf("got %d from a crash", response.StatusCode)
			}
		}
		if got := passing(t, client, 20, "/"); got != 20 {
			t.Errorf("%d of 20 requests in turn passed", got)
		}
		open := app.fill(t, client, 2)
		expectPassing(t, client, 0, "/")
		open()
		expect(t, client.Get("/"), 200)
	})
}

func TestWebSocketHoldsItsSlotUntilItEnds(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), rig.Policy("p", `routes: [{name: all, limits: [{algorithm: Concurrency, count: 1}]}]`))
	client, server := converse(t, app, sidecar.Addr, []turn{up(webSocket), down("HTTP/1.1 101 OK\r\n\r\n"), up("a")}, false)
	second := dial(t, sidecar.Addr)
	second.say(webSocket)
	second.hearStatus(429)
	_, _, _ = client.Close(), server.Close(), second.Close()
	rig.Eventually(t, "the tunnel has ended", func() bool { return sidecar.Metric("weir_sidecar_connections") == 0 })
	converse(t, app, sidecar.Addr, []turn{up(webSocket)}, false)
}

func TestMaxDelayHoldsInsteadOfRefusing(t *testing.T) {
	for limit, least := range map[string]time.Duration{
		"algorithm: LeakyBucket, count: 20, period: 1s":             250 * time.Millisecond,
		"algorithm: LeakyBucket, count: 20, period: 1s, scope: Pod": 250 * time.Millisecond,
		"algorithm: TokenBucket, count: 2, period: 200ms":           400 * time.Millisecond,
		"algorithm: FixedWindow, count: 2, period: 200ms":           400 * time.Millisecond,
		"algorithm: SlidingWindow, count: 2, period: 200ms":         400 * time.Millisecond,
		"algorithm: Concurrency, count: 1":                          180 * time.Millisecond,
	} {
		t.Run(limit, func(t *testing.T) {
			rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
				_, client := limited(t, protocol, func(http.ResponseWriter, *http.Request) { time.Sleep(30 * time.Millisecond) },
					`routes: [{name: all, limits: [{maxDelay: 30s, `+limit+`}]}]`)
				start := time.Now()
				if statuses, took := atOnce(client, 6, "/"), time.Since(start); statuses[200] != 6 || took < least {
					t.Errorf("got %v in %v, want all to pass in at least %v", statuses, took, least)
				}
			})
		})
	}
}

func TestRequestThatWouldWaitTooLongIsRefused(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"period: 1h", "period: 1h, algorithm: LeakyBucket", "period: 1h, scope: Pod", "algorithm: Concurrency"} {
		app := newGate()
		_, client := limited(t, rig.HTTP1, app.serve, `routes: [{name: all, limits: [{count: 1, maxDelay: 50ms, `+limit+`}]}]`)
		open := app.fill(t, client, 1)
		expectPassing(t, client, 0, "/")
		open()
	}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return packed.String()
}

func TestCostComesFromTheResponse(t *testing.T) {
	const (
		document = `{"text": "\"usage\": {\"total\": 1}", "usage": {"total": 40}}`
		events   = "data: {\"usage\": null}\n\n: {\"usage\": {\"total\": 2}}\n\ndata: {\"usage\": {\"total\": 7}}\n\ndata: {\"usage\":\ndata: {\"total\": 40}}\n\ndata: [DONE]\n\n"
	)
	replies := map[string]struct {
		source string
		header []string
		body   string
		cost   int
	}{
		"JSON":              {"body.usage.total", nil, document, 40},
		"compressed":        {"body.usage.total", []string{"Content-Encoding", "gzip"}, gzipped(document), 40},
		"events":            {"body.usage.total", []string{"Content-Type", "text/event-stream"}, events, 40},
		"compressed events": {"body.usage.total", []string{"Content-Type", "text/event-stream", "Content-Encoding", "gzip"}, gzipped(events), 40},
		"refund":            {"body.usage.total", nil, `{"usage": {"total": 0}}`, 0},
		"no figure":         {"body.usage.total", nil, `{"usage": {"total": -1}}`, 10},
		"header":            {"header.Cost", []string{"Cost", "39.5"}, "", 40},
		"trailer":           {"header.Cost", []string{http.TrailerPrefix + "Cost", "40"}, "x", 40},
	}
	for name, reply := range replies {
		t.Run(name, func(t *testing.T) {
			rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
				_, client := limited(t, protocol, func(w http.ResponseWriter, _ *http.Request) {
					for i := 0; i < len(reply.header); i += 2 {
						w.Header().Set(reply.header[i], reply.header[i+1])
					}
					for _, c := range []byte(reply.body) {
						_, _ = w.Write([]byte{c})
						_ = http.NewResponseController(w).Flush()
					}
				}, `routes: [{name: all, limits: [{count: 100, period: 1h, cost: {fixed: 10, fromResponse: `+reply.source+`}}]}]`)
				if got := client.Get("/").Text; got != reply.body {
					t.Errorf("the body became %q", got)
				}
				expect(t, client.Get("/"), 200, "X-RateLimit-Remaining: "+strconv.Itoa(90-reply.cost))
			})
		})
	}
}

func TestClientCannotHideTheCostInAnotherCompression(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, client := limited(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Header.Get("Accept-Encoding"))
		},
			`routes: [{name: llm, path: /llm, limits: [{count: 100, period: 1h, cost: {fromResponse: body.n}}]}]`)
		for _, c := range [][3]string{{"/llm", "br, gzip;q=0.5, zstd", "gzip;q=0.5"}, {"/llm", "*", "identity"}, {"/llm", "gzip, identity", "gzip, identity"}, {"/", "br", "br"}} {
			if got := client.Get(c[0], "Accept-Encoding: "+c[1]).Text; got != c[2] {
				t.Errorf("%s with %q: the app got %q, want %q", c[0], c[1], got, c[2])
			}
		}
	})
}

func TestKeyedBodiesArriveWholeAndNeverEscape(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, client := limited(t, protocol, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, digest(r.Body)) },
			`routes: [{name: all, limits: [{by: [body.user], onMissing: Skip, count: 5, period: 1h}]}]`)
		padded := func(size int) string { return `{"pad": "` + strings.Repeat("x", size-26) + `", "user": "ann"}` }
		unsized := func(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }
		const fits = 1 << 20
		for _, c := range []struct {
			body    string
			unsized bool
			header  string
		}{
			{padded(fits), false, "A: b"}, {padded(fits), true, "A: b"}, {padded(100), true, "Expect: 100-continue"},
			{gzipped(padded(fits)), false, "Content-Encoding: gzip"}, {"user=ANN", false, "Content-Type: application/x-www-form-urlencoded"},
		} {
			body := io.Reader(strings.NewReader(c.body))
			if c.unsized {
				body = unsized(c.body)
			}
			if response := client.Do(http.MethodPost, "/", body, c.header); response.Text != digest(strings.NewReader(c.body)) {
				t.Fatalf("with %s the app got %s", c.header, response.Text)
			}
		}
		expect(t, client.Post("/", `{"user": "ann"}`), 429)
		expect(t, client.Do(http.MethodPost, "/", unsized(`{"user": "ann"}`)), 429)
		expect(t, client.Post("/", `{"user": "bob"}`), 200)

		expect(t, client.Post("/", padded(fits+1)), 413)
		expect(t, client.Do(http.MethodPost, "/", unsized(padded(fits+1))), 413)
		expect(t, client.Post("/", gzipped(padded(100<<20)), "Content-Encoding: gzip"), 413)
		for _, body := range []string{`{"user": "ann"} x`, strings.Repeat("[", 500_000), `{"user": {"$ne": 1}}`, "\xff\xfe{\x00}\x00"} {
			expect(t, client.Post("/", body), 200)
		}
		expect(t, client.Post("/", "?", "Content-Encoding: br"), 200, "X-RateLimit-Remaining: 0")
		expect(t, client.Post("/", `{"other": 1}`), 200, "X-RateLimit-Remaining: ")
	})
}
