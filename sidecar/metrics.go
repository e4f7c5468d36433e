package sidecar

import (
	"fmt"
	"io"
)

// WriteMetrics writes the proxy's figures in Prometheus's text format. Prometheus's own library
// would add megabytes to every pod. No label comes from a request, and a policy's names need no escaping.
func (p *Proxy) WriteMetrics(w io.Writer) {
	describe := func(name, kind, help string) {
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	}
	describe("weir_requests_total", "counter", "Requests that a limit passed, refused, or would have refused but for shadow mode.")
	for _, tally := range p.decider.Tallies() {
		for _, row := range []struct {
			verdict string
			count   uint64
		}{{"passed", tally.Passed}, {"refused", tally.Refused}, {"shadow_refused", tally.ShadowRefused}} {
			fmt.Fprintf(w, "weir_requests_total{policy=%q,route=%q,limit=%q,verdict=%q} %d\n", tally.Policy, tally.Route, tally.Limit, row.verdict, row.count)
		}
	}
	stats := p.quota.Stats()
	used, size := p.budget.Used()
	p.mu.Lock()
	connected := p.stream != nil
	p.mu.Unlock()
	for _, metric := range []struct {
		name, kind, help string
		value            float64
	}{
		{"weir_sidecar_connected", "gauge", "1 while the sidecar has a stream to limiterd.", oneIf(connected)},
		{"weir_sidecar_degraded", "gauge", "1 while failure modes apply without waiting for the store.", oneIf(stats.Degraded)},
		{"weir_sidecar_fallback_requests_total", "counter", "Requests decided by a failure mode.", float64(stats.Fallbacks)},
		{"weir_sidecar_crowded_requests_total", "counter", "Requests limited per pod because their limit had too many new keys.", float64(stats.Crowded)},
		{"weir_sidecar_batches_total", "counter", "Batches that the store answered.", float64(stats.Batches)},
		{"weir_sidecar_batch_seconds_total", "counter", "Time that those batches took.", stats.Waited.Seconds()},
		{"weir_sidecar_leases_total", "counter", "Leases of permits that the store granted for busy keys.", float64(stats.Leases)},
		{"weir_sidecar_deferred_total", "counter", "Requests stored and answered 202.", float64(p.jobs.Stored.Load())},
		{"weir_sidecar_delivered_total", "counter", "Deferred requests that the app answered with 2xx.", float64(p.jobs.Delivered.Load())},
		{"weir_sidecar_failed_attempts_total", "counter", "Attempts to deliver a deferred request that got no 2xx.", float64(p.jobs.Missed.Load())},
		{"weir_sidecar_connections", "gauge", "Open client connections.", float64(p.connections.Load())},
		{"weir_sidecar_budget_used_bytes", "gauge", "Memory set aside for connections, buffers, bodies and held requests.", float64(used)},
		{"weir_sidecar_budget_bytes", "gauge", "The most that can be set aside.", float64(size)},
	} {
		describe(metric.name, metric.kind, metric.help)
		fmt.Fprintf(w, "%s %g\n", metric.name, metric.value)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
