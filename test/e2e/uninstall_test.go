//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/test/e2e/traffic"
	"weir.dev/weir/webhook"
)

// It removes Weir, so it runs alone. While Helm is out of the way, Weir is installed as GitOps tools do it.
func TestUninstallThenInstallWithoutHelm(t *testing.T) {
	ns, shop, user := limitedShop(t, 4)
	ns.expect(user.get(1, shop.url("/limited")), statuses{200: 1})
	stop := user.start(traffic.Plan{URLs: []string{shop.url("/other")}, Pause: 10 * time.Millisecond})

	t.Cleanup(func() { must(t, installChart()) })
	_, err := run("", "helm", "uninstall", release, "--namespace", systemNamespace)
	must(t, err)
	eventually(t, "Weir's pods to go", func() error {
		if left := system(t).kubectl("get", "pods", "--output=name"); left != "" {
			return fmt.Errorf("there are still %s", left)
		}
		return nil
	})
	if late := ns.caller("late", func(pod *corev1.Pod) { pod.Labels = nil }); webhook.Injected(late.pod) {
		t.Error("a new pod has a sidecar")
	}
	ns.expect(user.get(1, shop.url("/limited")), statuses{200: 1})
	// The policy is still there, and no webhook keeps a bad edit out of it.
	ns.kubectl("patch", "wrl/shop", "--type=json", `--patch=[{"op":"add","path":"/spec/routes/0/limits/0/keyType","value":"RouteIP"}]`)

	plain := renderChart(t, "crd.install=false", "networkPolicies.enabled=true")
	// kubectl's pruning knows no annotation that would keep the volume.
	removable := without(t, plain, "PersistentVolumeClaim")
	t.Cleanup(func() { system(t).kubectl("delete", "--ignore-not-found", "--filename", removable) })
	system(t).kubectl("apply", "--server-side", "--filename", plain)
	must(t, awaitWeir())

	ns.awaitStatus("shop", v1alpha1.ReasonInvalid, "0/1", "spec.clientIP", "Generation 1 stays in force")
	expectPhrases(t, system(t).kubectl("get", "configmap", "weir-snapshot."+ns.name+".shop", "--output=jsonpath={.data.*}"), `"generation":1,`, `"count":4,`)
	ns.apply(plainPolicy("shop", 4, "1h", patient))
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "1/1")
	// Redis counted the first request, and the sidecar alone the second.
	ns.expect(user.get(5, shop.url("/limited")), statuses{200: 3, 429: 2})
	ns.expectOnly(stop(), 200)

	// By now the operator has written all that it adds to the chart's objects.
	again := renderChart(t, "crd.install=false", "networkPolicies.enabled=true")
	system(t).kubectl("diff", "--server-side", "--filename", again)
	state := func() string {
		return system(t).kubectl("get", "--filename", again, `--output=jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.generation} {..caBundle}{"\n"}{end}`)
	}
	before := state()
	t.Setenv("KUBECTL_APPLYSET", "true")
	t.Cleanup(func() { system(t).kubectl("delete", "secret/weir-applied", "--ignore-not-found") })
	applyAndPrune := func(file string) string {
		return system(t).kubectl("apply", "--server-side", "--prune", "--applyset=weir-applied", "--filename", file)
	}
	if said := applyAndPrune(removable); strings.Contains(said, "pruned") || state() != before {
		t.Errorf("applying again said\n%s\nand changed\n%s\nto\n%s", said, before, state())
	}

	t.Log("a move to another Redis prunes the chart's own")
	moved := renderChart(t, "crd.install=false", "redis.url="+ns.startRedis())
	t.Cleanup(func() { system(t).kubectl("delete", "--ignore-not-found", "--filename", moved) })
	if said := applyAndPrune(moved); strings.Count(said, " pruned") != 5 {
		t.Errorf("want just three NetworkPolicies and Redis's Deployment and Service pruned:\n%s", said)
	}
	must(t, awaitWeir())
	// The edit ends the sidecar's remembered refusal.
	ns.apply(plainPolicy("shop", 3, "1h", patient))
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "1/1")
	ns.expect(user.get(5, shop.url("/limited")), statuses{200: 3, 429: 2})
}

// startRedis runs a Redis with a password, from the image of the chart's, and returns its URL.
func (n *namespace) startRedis() string {
	n.t.Helper()
	redis := n.caller("redis", func(pod *corev1.Pod) {
		pod.Spec = testPod("redis", 6379)
		pod.Spec.Containers[0].Image = redisComponent.pods(n.t)[0].Spec.Containers[0].Image
		pod.Spec.Containers[0].Command = []string{"redis-server", "--requirepass", "p@ss", "--save", ""}
	})
	return "redis://:p%40ss@" + net.JoinHostPort(redis.pod.Status.PodIP, "6379")
}

// renderChart returns the name of a file that holds the rendered chart.
func renderChart(t *testing.T, values ...string) string {
	t.Helper()
	rendered, err := run("", "helm", append([]string{"template"}, chartArgs(values...)...)...)
	must(t, err)
	return writeManifest(t, rendered)
}

func writeManifest(t *testing.T, manifest string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "weir.yaml")
	must(t, os.WriteFile(name, []byte(manifest), 0o600))
	return name
}

// without returns a copy of the file that lacks the objects of a kind.
func without(t *testing.T, file, kind string) string {
	t.Helper()
	manifest, err := os.ReadFile(file)
	must(t, err)
	var kept strings.Builder
	for object := range strings.SplitAfterSeq(string(manifest), "\n---") {
		if !strings.Contains(object, "\nkind: "+kind+"\n") {
			kept.WriteString(object)
		}
	}
	return writeManifest(t, kept.String())
}
