//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir.dev/weir/webhook"
)

// wrkScript spreads requests over 100,000 keys, and ends with the figures on a line of their own.
const wrkScript = `
local before, after
function init() before, after = wrk.format(nil, nil, {["X-Api-Key"] = "@"}):match("(.*)@(.*)") end
function request() return before .. math.random(100000) .. after end
function done(run, latency)
  local e = run.errors
  print(string.format("figures %f %f %d", run.requests / run.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end`

const perKeyPolicy = `apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: limited}
spec:
  targetRefs: [{name: limited}]
  failureMode: Deny # So that a request which Redis did not count spoils the run.
  ` + patient + `
  routes: [{name: all, limits: [{by: [header.X-Api-Key], count: 100, period: 1m}]}]
`

// BenchmarkRealPath drives wrk from the node of hack/cluster at a Service's address: through
// its NAT, the pod's redirect and, with a policy, the TLS stream to limiterd and on to Redis.
func BenchmarkRealPath(b *testing.B) {
	script := filepath.Join(b.TempDir(), "keys.lua")
	must(b, os.WriteFile(script, []byte(wrkScript), 0o600))
	ns := newNamespace(b, injected)
	bare := ns.newApp("bare", 1)
	bare.deployment.Spec.Template.Labels[webhook.InjectLabel] = webhook.InjectDisabled
	rows := []struct {
		name string
		app  *app
	}{
		{"no sidecar", bare.create()},
		{"no policy", ns.newApp("injected", 1).create()},
		{"100,000 keys", ns.newApp("limited", 1).create()},
	}
	ns.apply(perKeyPolicy)
	ns.awaitRollouts()
	ns.awaitEnforced()

	for _, row := range rows {
		wrk := func(duration string) (perSecond, p99 float64, err error) {
			out, err := run("", "wrk", "-t1", "-c64", "-d"+duration, "-s", script, "http://"+row.app.service.Spec.ClusterIP+"/")
			if err != nil {
				return 0, 0, err
			}
			_, figures, _ := strings.Cut(out, "figures ")
			var failed int
			if _, err := fmt.Sscan(figures, &perSecond, &p99, &failed); err != nil || failed > 0 {
				return 0, 0, fmt.Errorf("wrk did not get a 200 for every request:\n%s", out)
			}
			return perSecond, p99, nil
		}
		eventually(b, "a warm-up", func() error { _, _, err := wrk("1s"); return err })
		b.Run(row.name, func(b *testing.B) {
			for b.Loop() {
				perSecond, p99, err := wrk("10s")
				must(b, err)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(perSecond, "req/s")
				b.ReportMetric(p99, "p99-ms")
			}
		})
	}
}
