//go:build integration

package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

func TestDeferredRequestsOutliveKillsAndTheirPolicy(t *testing.T) {
	const total = 10_000
	var keys sync.Map
	var arrived atomic.Int64
	body := func(path string) string { return path + strings.Repeat("\x00\xff\r\n", 256) }
	app := rig.App(t, func(_ http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		key := r.Header.Get("Idempotency-Key")
		first, repeat := keys.LoadOrStore(r.URL.Path, key)
		if string(got) != body(r.URL.Path) || key == "" || first != key {
			t.Errorf("%s arrived changed, or with key %q after %q", r.URL.Path, key, first)
		}
		if !repeat {
			arrived.Add(1)
		}
	})
	redis, r := redistest.Start(t, "appendonly yes"), rig.New(t)
	r.Apply(rig.Policy("p", "routes: [{name: r, defer: {when: Always, delay: 5s}}]"))
	first, second := r.Daemon(store.Options{URL: redis.URL()}), r.Daemon(store.Options{URL: redis.URL()})
	doomed := r.Sidecar(app, first.Addr, second.Addr)
	var senders sync.WaitGroup
	for _, protocol := range []rig.Protocol{rig.HTTP1, rig.HTTP2} {
		client := rig.NewClient(t, protocol, doomed.Addr)
		for sender := range 50 {
			senders.Go(func() {
				for i := range total / 100 {
					path := fmt.Sprintf("/%s/%d/%d", protocol, sender, i)
					if response := client.Post(path, body(path)); response.StatusCode != http.StatusAccepted {
						t.Errorf("%s got %d", path, response.StatusCode)
						return
					}
				}
			})
		}
	}
	senders.Wait()
	r.Apply()
	r.Sidecar(app, second.Addr)
	for i, kill := range []func(){first.Kill, doomed.Kill, func() { redis.Kill(); redis.Restart() }, func() {}} {
		rig.Eventually(t, "more have arrived", func() bool { return arrived.Load() >= int64(i+1)*total/4 })
		kill()
	}
}
