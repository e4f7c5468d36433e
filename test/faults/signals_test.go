//go:build integration

package faults

import (
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

// gauge returns the value and the labels of one of a daemon's gauges, or -1 if it has no such series.
func gauge(t *testing.T, daemon *rig.Daemon, name string) (float64, map[string]string) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(daemon.Collectors()...)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if series := family.GetMetric()[0]; family.GetName() == name {
			labels := map[string]string{}
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			return series.GetGauge().GetValue(), labels
		}
	}
	return -1, nil
}

func awaitGauge(t *testing.T, daemon *rig.Daemon, name string, want float64) {
	t.Helper()
	rig.Eventually(t, name+" is as wanted", func() bool {
		got, _ := gauge(t, daemon, name)
		return got == want
	})
}

func TestTheBacklogIsInTheMetrics(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Apply(rig.Policy("p", "routes: [{name: r, defer: {when: Always, delay: 1h}}]"))
	daemon := r.Daemon(store.Options{URL: redistest.Start(t).URL()})
	client := rig.NewClient(t, rig.HTTP1, r.Sidecar(rig.App(t, func(http.ResponseWriter, *http.Request) {}), daemon.Addr).Addr)
	for range 3 {
		client.Post("/", strings.Repeat("x", 10_000))
	}
	awaitGauge(t, daemon, "weir_deferred_pending", 3)
	awaitGauge(t, daemon, "weir_deferred_failed", 0)
	awaitGauge(t, daemon, "weir_deferred_overdue_seconds", 0)
	size, labels := gauge(t, daemon, "weir_deferred_bytes")
	want := map[string]string{"target_namespace": "default", "target_service": "app", "policy": "p", "route": "r"}
	if size < 30_000 || size > 33_000 || !maps.Equal(labels, want) {
		t.Errorf("three bodies of 10,000 bytes show as %v, with the labels %v", size, labels)
	}
}

func TestAnOutageOfRedisIsLoggedOnceAndShownWhileItLasts(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	redis, r := redistest.Start(t), rig.New(t)
	r.Apply(rig.Policy("p", "routes: [{name: r, limits: [{count: 1000, period: 1h}]}]"))
	sidecarLog := r.Log
	r.Log = slog.New(slog.NewTextHandler(log, nil))
	daemon := r.Daemon(store.Options{URL: redis.URL()})
	r.Log = sidecarLog
	client := rig.NewClient(t, rig.HTTP1, r.Sidecar(rig.App(t, func(http.ResponseWriter, *http.Request) {}), daemon.Addr).Addr)

	redis.Kill()
	awaitGauge(t, daemon, "weir_limiterd_store_up", 0)
	// The outage spans several checks of the store.
	for range 25 {
		client.Get("/")
		time.Sleep(100 * time.Millisecond)
	}
	redis.Restart()
	awaitGauge(t, daemon, "weir_limiterd_store_up", 1)

	var text []byte
	rig.Eventually(t, "the recovery is logged", func() bool {
		text, _ = os.ReadFile(log.Name())
		return strings.Contains(string(text), "the store is back")
	})
	if lines := strings.Split(strings.TrimSpace(string(text)), "\n"); len(lines) != 2 || !strings.Contains(lines[0], redis.Addr) {
		t.Errorf("want one line with the cause and one for the recovery, got:\n%s", text)
	}
}
