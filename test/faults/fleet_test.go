//go:build integration

// Package faults breaks each part of Weir under load, and checks what the app received against
// the promises of docs/guarantees.md.
package faults

import (
	"fmt"
	"math/rand/v2"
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

const (
	pods = 3
	// count is that of each key of /tight. Its period outlasts the test, so nothing refills.
	count = 30
	// busyCount is that of /busy, whose one key is leased.
	busyCount = 100_000_000
	slots     = 6

	deadline = 250 * time.Millisecond
	// slack is for a machine that is busy with other tests. No fault is shorter than deadline + slack.
	slack    = 1500 * time.Millisecond
	recovery = 5 * time.Second
)

// fleet is three sidecars and two daemons, each behind a network that can fail, and an app that counts.
type fleet struct {
	*rig.Rig
	t        *testing.T
	redis    string
	daemons  []*rig.Daemon
	networks []*redistest.Relay
	sidecars []*rig.Sidecar
	clients  []*rig.Client

	mu       sync.Mutex
	received map[string]int
	// dead marks the sidecars that take no more load.
	dead [pods]atomic.Bool
}

func newFleet(t *testing.T, redisURL string) *fleet {
	f := &fleet{Rig: rig.New(t), t: t, redis: redisURL, received: map[string]int{}}
	f.Apply(rig.Policy("p", fmt.Sprintf(`failureTimeout: %v, routes: [
		{name: tight, path: /tight, limits: [{by: [query.k], count: %d, period: 366d}, {count: 100000000, period: 365d}]},
		{name: busy, path: /busy, limits: [{count: %d, period: 366d}]},
		{name: slots, path: /slots, limits: [{algorithm: Concurrency, count: %d}]}]`, deadline, count, busyCount, slots)))
	f.SetReadyPods(pods)
	app := rig.App(t, func(_ http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.received[r.RequestURI]++
		f.mu.Unlock()
		if r.URL.RawQuery == "hold" {
			<-r.Context().Done()
		}
	})
	for i := range 2 {
		f.daemons = append(f.daemons, f.Daemon(store.Options{URL: redisURL}))
		f.networks = append(f.networks, redistest.StartRelay(t, f.daemons[i].Addr))
	}
	for i := range pods {
		f.sidecars = append(f.sidecars, f.Sidecar(app, f.networks[i%2].Addr, f.networks[(i+1)%2].Addr))
		f.clients = append(f.clients, rig.NewClient(t, []rig.Protocol{rig.HTTP1, rig.HTTP2}[i%2], f.sidecars[i].Addr))
	}
	return f
}

func (f *fleet) restartDaemon(i int) {
	f.daemons[i] = f.Daemon(store.Options{URL: f.redis})
	f.networks[i].Point(f.daemons[i].Addr)
}

func (f *fleet) got(path string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.received[path]
}

func (f *fleet) fallbacks() (total int) {
	for _, sidecar := range f.sidecars {
		total += int(sidecar.Metric("weir_sidecar_fallback_requests_total"))
	}
	return total
}

// get sends a request through a sidecar that lives. It must be answered, and in time.
func (f *fleet) get(pod int, path string) rig.Response {
	for pod %= pods; f.dead[pod].Load(); {
		pod = (pod + 1) % pods
	}
	start := time.Now()
	response := f.clients[pod].Get(path)
	if took := time.Since(start); took > deadline+slack {
		f.t.Errorf("%s waited %v", path, took)
	}
	if status := response.StatusCode; status != http.StatusOK && (status != http.StatusTooManyRequests || path == "/busy") {
		f.t.Errorf("%s got %d", path, status)
	}
	return response
}

// load keeps requests going to the paths until the function that it returns is called.
func (f *fleet) load(seed uint64, paths ...string) (stop func()) {
	var stopped atomic.Bool
	var workers sync.WaitGroup
	for worker := range 2 * pods {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(worker)))
			for !stopped.Load() {
				f.get(worker, paths[random.IntN(len(paths))])
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
			}
		})
	}
	return func() {
		stopped.Store(true)
		workers.Wait()
	}
}

// spendAFreshKey goes round the sidecars with a new key until a round needs no failure mode.
// That round must be exact. It returns the key's path, and when the round began.
func (f *fleet) spendAFreshKey(name string) (path string, began time.Time) {
	f.t.Helper()
	round := 0
	rig.Eventually(f.t, "a round needs no failure mode", func() bool {
		round++
		path, began = "/tight?k="+name+strconv.Itoa(round), time.Now()
		before := f.fallbacks()
		for i := 0; i < count+2*pods && f.fallbacks() == before; i++ {
			f.get(i, path)
		}
		return f.fallbacks() == before
	})
	if got := f.got(path); got != count {
		f.t.Errorf("the app got %d requests of %s, want exactly %d", got, path, count)
	}
	return path, began
}
