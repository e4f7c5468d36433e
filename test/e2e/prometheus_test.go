//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
)

const prometheusAddress = "127.0.0.1:19090"

// scrapeConfig lists the ports that the chart's PodMonitors name, as Debian's Prometheus has no Kubernetes discovery.
func scrapeConfig(pods []corev1.Pod) []byte {
	config := []byte("global: {scrape_interval: 1s}\nscrape_configs:\n- job_name: weir\n  static_configs:\n")
	for _, pod := range pods {
		want := map[string]string{"operator": "metrics", "limiterd": "health", "": "weir-metrics"}[pod.Labels["app.kubernetes.io/component"]]
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, port := range container.Ports {
				if want != "" && port.Name == want {
					target := net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(port.ContainerPort))
					config = fmt.Appendf(config, "  - {targets: [%q], labels: {namespace: %s}}\n", target, pod.Namespace)
				}
			}
		}
	}
	return config
}

func TestPrometheusAnswersTheDashboard(t *testing.T) {
	t.Parallel()
	_, err := run("", "promtool", "check", "rules", repoRoot+"/charts/weir/files/alerts.yaml")
	must(t, err)
	ns, dir := newNamespace(t, injected), t.TempDir()
	ns.newApp("shop", 1).create()
	ns.apply(plainPolicy("shop", 5, "1m"))
	ns.awaitRollouts()
	config := filepath.Join(dir, "prometheus.yaml")
	must(t, os.WriteFile(config, scrapeConfig(slices.Concat(system(t).pods(nil), ns.pods(nil))), 0o600))
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", prometheusAddress)
	server.Args, server.Stderr = append(server.Args, "--log.level=warn"), t.Output()
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	dashboard, err := os.ReadFile(repoRoot + "/charts/weir/files/dashboard.json")
	must(t, err)
	queries := gjson.GetBytes(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	for _, query := range append(queries, gjson.Result{Str: "weir_sidecar_connected"}) {
		eventually(t, query.Str, func() error {
			out, err := run("", "promtool", "query", "instant", "http://"+prometheusAddress, query.Str)
			if err == nil && !strings.Contains(out, "=>") {
				return fmt.Errorf("there is no data: %q", out)
			}
			return err
		})
	}
}
