//go:build integration

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

// BenchmarkDeferral accepts and delivers at once, with the client and the app in the same process.
func BenchmarkDeferral(b *testing.B) {
	for _, backlog := range []int{0, 100_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			var arrived atomic.Int64
			app, r := rig.App(b, func(http.ResponseWriter, *http.Request) { arrived.Add(1) }), rig.New(b)
			const policy = "routes: [{name: r, defer: {when: Always, delay: %s, maxPending: 10000000, maxPendingBytes: 8000000000}}]"
			r.Apply(rig.Policy("p", fmt.Sprintf(policy, "1h")))
			daemon := r.Daemon(store.Options{URL: redistest.Start(b, "appendonly yes").URL()})
			client, body := rig.NewClient(b, rig.HTTP1, r.Sidecar(app, daemon.Addr).Addr), strings.Repeat("x", 1024)
			send := func(count int) {
				var sent atomic.Int64
				var senders sync.WaitGroup
				for range 64 {
					senders.Go(func() {
						for sent.Add(1) <= int64(count) {
							if status := client.Post("/", body).StatusCode; status != http.StatusAccepted {
								b.Errorf("got %d", status)
								return
							}
						}
					})
				}
				senders.Wait()
			}
			send(backlog)
			r.Apply(rig.Policy("p", fmt.Sprintf(policy, "0s")))
			b.ResetTimer()
			send(b.N)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "accepted/s")
			rig.Eventually(b, "all have arrived", func() bool { return arrived.Load() >= int64(b.N) })
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "delivered/s")
		})
	}
}
