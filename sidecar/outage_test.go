package sidecar_test

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

// outage is a sidecar whose daemon can be taken away and brought back.
type outage struct {
	*rig.Rig
	sidecar *rig.Sidecar
	client  *rig.Client
	daemon  *rig.Daemon
	address *redistest.Relay
}

func newOutage(t *testing.T, app http.HandlerFunc, pods int, spec string) *outage {
	t.Parallel()
	o := &outage{Rig: rig.New(t)}
	o.Apply(rig.Policy("p", "failureTimeout: 1s, "+spec))
	o.SetReadyPods(pods)
	o.daemon = o.Daemon(store.Options{})
	o.address = redistest.StartRelay(t, o.daemon.Addr)
	o.sidecar = o.Sidecar(rig.App(t, app), o.address.Addr)
	o.client = rig.NewClient(t, rig.HTTP1, o.sidecar.Addr)
	return o
}

func (o *outage) begin(t *testing.T) {
	t.Helper()
	o.daemon.Kill()
	rig.Eventually(t, "the sidecar has lost its stream", func() bool { return o.sidecar.Metric("weir_sidecar_connected") == 0 })
}

func TestLocalModeEnforcesAShareAndRefillsNothing(t *testing.T) {
	o := newOutage(t, answerOK, 4, `routes: [
		{name: window, path: /window, limits: [{by: [query.k], count: 20, period: 1h}]},
		{name: bucket, path: /bucket, limits: [{algorithm: TokenBucket, count: 1, burst: 8, period: 1d}]},
		{name: rare, path: /rare, limits: [{count: 1, period: 1h}]},
		{name: none, path: /none, limits: [{count: 0, period: 1h}]},
		{name: ban, path: /ban, limits: [{by: [path], count: 1, period: 200ms, ban: {duration: 1h}}]}]`)
	expectPassing(t, o.client, 20, "/window?k=spent")
	passing(t, o.client, 12, "/window?k=begun")
	rig.Eventually(t, "the key is banned", func() bool { return o.client.Get("/ban").StatusCode == http.StatusTooManyRequests })
	o.begin(t)

	expectPassing(t, o.client, 5, "/window?k=new")
	expectPassing(t, o.client, 2, "/window?k=begun")
	expectPassing(t, o.client, 0, "/window?k=spent")
	expectPassing(t, o.client, 2, "/bucket")
	expectPassing(t, o.client, 1, "/rare")
	expectPassing(t, o.client, 0, "/none")
	expectPassing(t, o.client, 0, "/ban")
	if o.sidecar.Metric("weir_sidecar_degraded") != 1 {
		t.Error("the metric does not say that limits are degraded")
	}

	o.address.Point(o.Daemon(store.Options{}).Addr)
	rig.Eventually(t, "limits are exact again", func() bool { return o.sidecar.Metric("weir_sidecar_degraded") == 0 })
	expectPassing(t, o.client, 20, "/window?k=later")
}

func TestLocalModeCountsSlotsTakenBeforeAndOnlyListedOutcomes(t *testing.T) {
	app := newGate()
	o := newOutage(t, app.serve, 2, `routes: [
		{name: open, limits: [{algorithm: Concurrency, count: 4}]},
		{name: login, path: /login, limits: [{count: 4, period: 1h, countOnly: [401]}]}]`)
	open := app.fill(t, o.client, 2)
	o.begin(t)
	expectPassing(t, o.client, 0, "/")
	open()
	for _, status := range []string{"200", "401", "200", "200", "401"} {
		if got := o.client.Get("/login?" + status).Status; got[:3] != status {
			t.Fatalf("got %s, want %s", got, status)
		}
	}
	expect(t, o.client.Get("/login"), 429)
}

func TestAllowPassesAllButPodLimits(t *testing.T) {
	o := newOutage(t, answerOK, 1, `failureMode: Allow, routes: [{name: all, limits: [{count: 1, period: 1h}, {count: 6, period: 1h, scope: Pod}]}]`)
	o.begin(t)
	expectPassing(t, o.client, 6, "/")
}

func TestDenyAnswers503ButNotForShadowLimits(t *testing.T) {
	o := newOutage(t, answerOK, 1, `failureMode: Deny, routes: [
		{name: a, path: /a, limits: [{count: 9, period: 1h}]}, {name: b, path: /b, limits: [{count: 0, period: 1h, mode: Shadow}]}]`)
	o.begin(t)
	expect(t, o.client.Get("/a"), 503, "Retry-After: 1")
	expect(t, o.client.Get("/b"), 200)
	expect(t, o.client.Get("/c"), 200)
}

func TestDaemonThatStopsHandsOverWithNoFallback(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(roomy)
	first, second := r.Daemon(store.Options{}), r.Daemon(store.Options{})
	sidecar := r.Sidecar(rig.App(t, answerOK), first.Addr, second.Addr)
	client := rig.NewClient(t, rig.HTTP1, sidecar.Addr)
	stopped := make(chan struct{})
	var load sync.WaitGroup
	load.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(time.Millisecond):
				atOnce(client, 4, "/")
			}
		}
	})
	first.Stop()
	close(stopped)
	load.Wait()
	if n := sidecar.Metric("weir_sidecar_fallback_requests_total"); n != 0 || len(second.Acks()) != 1 {
		t.Errorf("%v requests fell back, and the second daemon has %d sidecars", n, len(second.Acks()))
	}
}

func TestStoppingSidecarLetsRequestsFinish(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		app := newGate()
		_, sidecar := rig.Front(t, rig.App(t, app.serve), roomy)
		open := app.fill(t, rig.NewClient(t, protocol, sidecar.Addr), 3)
		go sidecar.Stop()
		time.Sleep(50 * time.Millisecond)
		open()
	})
}

func TestASidecarReportsItsFailureModeUntilItEnds(t *testing.T) {
	o := newOutage(t, answerOK, 1, `routes: [{name: all, limits: [{count: 100, period: 1h}]}]`)
	reports := func(degraded bool) func() bool {
		return func() bool {
			acks := o.daemon.Acks()
			return len(acks) == 1 && acks[0].Degraded == degraded
		}
	}
	rig.Eventually(t, "the sidecar reports that it counts", reports(false))
	// limiterd and its store stay well, so only the sidecar can know.
	o.address.Delay(1200 * time.Millisecond)
	rig.Eventually(t, "the sidecar reports its failure mode", func() bool {
		o.client.Get("/")
		return reports(true)()
	})
	o.address.Delay(0)
	rig.Eventually(t, "the sidecar reports that it counts again", reports(false))
}
