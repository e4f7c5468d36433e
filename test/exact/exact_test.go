//go:build integration

// Package exact checks the central promise on a real Redis: however many sidecars, daemons and
// clients take part, exactly the count passes.
package exact

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

// fleet is three sidecars and two daemons on one Redis, before an app that counts what it gets.
type fleet struct {
	redis    *redistest.Server
	sidecars []*rig.Sidecar
	received atomic.Int64
}

func newFleet(t *testing.T, routes string) *fleet {
	r, f := rig.New(t), &fleet{redis: redistest.Start(t)}
	r.Apply(rig.Policy("p", "routes: ["+routes+"]"))
	app := rig.App(t, func(http.ResponseWriter, *http.Request) { f.received.Add(1) })
	daemons := []*rig.Daemon{r.Daemon(store.Options{URL: f.redis.URL()}), r.Daemon(store.Options{URL: f.redis.URL()})}
	for i := range 3 {
		f.sidecars = append(f.sidecars, r.Sidecar(app, daemons[i%2].Addr))
	}
	return f
}

// send spreads requests over the sidecars and both protocols, and returns how many passed.
func (f *fleet) send(t *testing.T, workers, each int, path string) int64 {
	var clients []*rig.Client
	for _, sidecar := range f.sidecars {
		clients = append(clients, rig.NewClient(t, rig.HTTP1, sidecar.Addr), rig.NewClient(t, rig.HTTP2, sidecar.Addr))
	}
	var passed atomic.Int64
	var running sync.WaitGroup
	start, before := make(chan struct{}), f.received.Load()
	for worker := range workers {
		running.Go(func() {
			<-start
			for range each {
				if status := clients[worker%len(clients)].Get(path).StatusCode; status == http.StatusOK {
					passed.Add(1)
				} else if status != http.StatusTooManyRequests {
					t.Errorf("got %d", status)
				}
			}
		})
	}
	close(start)
	running.Wait()
	if received := f.received.Load() - before; received != passed.Load() {
		t.Errorf("%d requests passed and the app got %d", passed.Load(), received)
	}
	return passed.Load()
}

func (f *fleet) sum(series string) (total float64) {
	for _, sidecar := range f.sidecars {
		total += sidecar.Metric(series)
	}
	return total
}

func TestExactlyTheCountPassesAndARefusalSpendsNothing(t *testing.T) {
	for _, c := range []struct {
		algorithm string
		workers   int
	}{{"FixedWindow", 10_000}, {"FixedWindow", 20}, {"SlidingWindow", 200}, {"TokenBucket", 200}} {
		t.Run(fmt.Sprint(c.algorithm, " from ", c.workers), func(t *testing.T) {
			f := newFleet(t, `{name: all, limits: [{count: 1000, period: 366d, algorithm: `+c.algorithm+`}]},
				{name: narrow, path: /narrow, limits: [{by: [path], count: 777, period: 366d, algorithm: `+c.algorithm+`}]}`)
			if passed := f.send(t, c.workers, 10_000/c.workers, "/narrow"); passed != 777 {
				t.Errorf("%d of 10,000 passed, want 777", passed)
			}
			if passed := f.send(t, 20, 20, "/"); passed != 223 {
				t.Errorf("%d were left of the wider limit, want 223", passed)
			}
			for _, key := range f.redis.Keys() {
				if f.redis.Do("PTTL %s", key) == "-1" {
					t.Errorf("%s never expires", key)
				}
			}
		})
	}
}

func TestLeasesAdmitNoMoreAndComeBack(t *testing.T) {
	const count = 30_000
	f := newFleet(t, `{name: all, limits: [{count: `+strconv.Itoa(count)+`, period: 1h}]}`)
	first := f.send(t, 60, 200, "/")
	if first != 12_000 || f.sum("weir_sidecar_leases_total") == 0 {
		t.Fatalf("%d of 12,000 passed, with %v leases", first, f.sum("weir_sidecar_leases_total"))
	}
	client := rig.NewClient(t, rig.HTTP1, f.sidecars[0].Addr)
	rig.Eventually(t, "the unused permits are back", func() bool {
		time.Sleep(150 * time.Millisecond)
		first++
		return client.Get("/").Header.Get("X-RateLimit-Remaining") == strconv.FormatInt(count-first, 10)
	})

	total := first + f.send(t, 60, 400, "/")
	if total > count || total < count*99/100 {
		t.Fatalf("%d passed under a count of %d", total, count)
	}
	rig.Eventually(t, "the last permits are spent", func() bool {
		total += f.send(t, 6, 10, "/")
		return total >= count
	})
	total += f.send(t, 6, 10, "/")
	if total != count {
		t.Errorf("%d passed in the end, want %d", total, count)
	}
}

func TestStoppingSidecarReturnsItsLeases(t *testing.T) {
	f := newFleet(t, `{name: all, limits: [{count: 1000000, period: 1h}]}`)
	passed := f.send(t, 60, 100, "/")
	last := f.sidecars[0]
	f.sidecars[1].Stop()
	f.sidecars[2].Stop()
	client := rig.NewClient(t, rig.HTTP1, last.Addr)
	rig.Eventually(t, "the unused permits are back", func() bool {
		time.Sleep(150 * time.Millisecond)
		passed++
		return client.Get("/").Header.Get("X-RateLimit-Remaining") == strconv.FormatInt(1_000_000-passed, 10)
	})
}
