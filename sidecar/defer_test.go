package sidecar_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/rig"
)

func TestDeferralRetriesAndIsBounded(t *testing.T) {
	t.Parallel()
	var failing, paced atomic.Int64
	app := rig.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/paced" {
			paced.Add(1)
			return
		}
		failing.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	})
	r := rig.New(t)
	r.Apply(rig.Policy("p", `maxBodyBytes: 1024, routes: [{name: a, path: /failing, defer: {when: Always, interval: 10ms, attempts: 3}},
  {name: b, path: /late, defer: {when: Always, delay: 1h, maxPending: 1}},
  {name: c, path: /paced, defer: {when: OverLimit}, limits: [{count: 5, period: 500ms}]}]`))
	daemon := r.Daemon(store.Options{JobsInMemory: true})
	client := rig.NewClient(t, rig.HTTP1, r.Sidecar(app, daemon.Addr).Addr)
	for _, c := range []struct {
		path       string
		size, want int
	}{{"/failing", 1, 202}, {"/late", 1025, 413}, {"/late", 1, 202}, {"/late", 1, 429}, {"/paced", 1, 200}} {
		if got := client.Post(c.path, strings.Repeat("x", c.size)).StatusCode; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	for range 19 {
		client.Post("/paced", "x")
	}
	rig.Eventually(t, "one is late and one has failed", func() bool {
		left := daemon.Backlogs()
		return paced.Load() >= 20 && len(left) == 2 && left[0].Failed+left[1].Failed == 1
	})
	if failing.Load() != 3 || paced.Load() != 20 {
		t.Errorf("the app got %d attempts and %d paced requests, want 3 and 20", failing.Load(), paced.Load())
	}
}

func TestEmbeddedStoreTakesNoRequestThatItCouldLose(t *testing.T) {
	t.Parallel()
	_, client := limited(t, rig.HTTP1, answerOK, `routes: [{name: a, defer: {when: Always}}]`)
	expect(t, client.Post("/", "x"), http.StatusServiceUnavailable)
}

func TestLiveTrafficDoesNotStarveStoredRequestsOrExceedTheLimit(t *testing.T) {
	t.Parallel()
	const count, period, burst = 20, 200 * time.Millisecond, 200
	var stored, all atomic.Int64
	app := rig.App(t, func(_ http.ResponseWriter, r *http.Request) {
		if all.Add(1); r.URL.Path == "/burst" {
			stored.Add(1)
		}
	})
	r := rig.New(t)
	r.Apply(rig.Policy("p", `routes: [{name: r, defer: {when: OverLimit}, limits: [{count: 20, period: 200ms}]}]`))
	daemon := r.Daemon(store.Options{JobsInMemory: true})
	first, second := rig.NewClient(t, rig.HTTP1, r.Sidecar(app, daemon.Addr).Addr), rig.NewClient(t, rig.HTTP2, r.Sidecar(app, daemon.Addr).Addr)
	start := time.Now()
	if statuses := atOnce(first, burst, "/burst"); statuses[200]+statuses[202] != burst {
		t.Fatalf("got %v", statuses)
	}
	// The live traffic alone would take every permit, and comes to both pods.
	rig.Eventually(t, "the burst has arrived", func() bool {
		first.Get("/live")
		second.Get("/live")
		return stored.Load() >= burst
	})
	got, windows := all.Load(), int64(time.Since(start)/period)+1
	if stored.Load() != burst || got > count*windows {
		t.Errorf("%d of the burst of %d arrived, and %d requests in %d windows of %d", stored.Load(), burst, got, windows, count)
	}
}
