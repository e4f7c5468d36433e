package sidecar_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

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
	daemon := r.Daemon(store.Options{})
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
