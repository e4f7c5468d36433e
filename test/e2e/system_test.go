//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/limiterd/cluster"
)

// component is one of Weir's Deployments.
type component struct {
	name        string
	replicas    int
	metricsPort string
}

var (
	operatorComponent = component{"operator", 2, "8080"}
	limiterdComponent = component{"limiterd", 2, "8081"}
	redisComponent    = component{"redis", 1, ""}
)

func (c component) deployment() string { return "deployment/weir-" + c.name }

func (c component) labels() client.MatchingLabels {
	return client.MatchingLabels{"app.kubernetes.io/name": "weir", "app.kubernetes.io/component": c.name}
}

func (c component) pods(t testing.TB) []corev1.Pod {
	t.Helper()
	return system(t).pods(c.labels())
}

// stop takes the component's pods away until start is called or the test ends. Only a test that runs alone may call it.
func (c component) stop(t *testing.T) {
	t.Helper()
	t.Cleanup(func() { c.start(t) })
	c.scale(t, 0)
}

func (c component) start(t *testing.T) {
	t.Helper()
	c.scale(t, c.replicas)
	if c == operatorComponent {
		must(t, awaitWeir())
	}
}

func (c component) scale(t *testing.T, replicas int) {
	t.Helper()
	system(t).kubectl("scale", c.deployment(), fmt.Sprint("--replicas=", replicas))
	system(t).awaitRollouts()
}

// metric sums, for each of the component's pods, the series that start with name and have one of the labels, if any is given.
func (c component) metric(t *testing.T, name string, labels ...string) (sums []float64) {
	t.Helper()
	for _, pod := range c.pods(t) {
		page, err := clientset.CoreV1().Pods(systemNamespace).ProxyGet("http", pod.Name, c.metricsPort, "metrics", nil).DoRaw(t.Context())
		must(t, err)
		if !strings.Contains(string(page), "\n"+name) {
			t.Fatalf("%s has no metric %s", pod.Name, name)
		}
		sum := 0.0
		for line := range strings.Lines(string(page)) {
			wanted := len(labels) == 0
			for _, label := range labels {
				wanted = wanted || strings.Contains(line, label)
			}
			if words := strings.Fields(line); wanted && strings.HasPrefix(line, name) {
				value, err := strconv.ParseFloat(words[len(words)-1], 64)
				must(t, err)
				sum += value
			}
		}
		sums = append(sums, sum)
	}
	return sums
}

func limiterdSecret(t testing.TB) map[string][]byte {
	t.Helper()
	var secret corev1.Secret
	must(t, kube.Get(context.Background(), system(t).key(cluster.CertificateSecret), &secret))
	return secret.Data
}

// lives tells each run of each container of the pods from any other, to show that nothing has restarted.
func lives(pods []corev1.Pod) map[string]int32 {
	restarts := map[string]int32{}
	for _, pod := range pods {
		for _, status := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
			restarts[pod.Name+"/"+status.Name] = status.RestartCount
		}
	}
	return restarts
}

// plainPolicy is a policy, named after its Service, with one limit on /limited. Further fields of its spec may follow.
func plainPolicy(service string, count int, period string, spec ...string) string {
	return fmt.Sprintf(`apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: %[1]s}
spec:
  targetRefs: [{name: %[1]s}]
  routes:
  - name: limited
    path: /limited
    limits: [{count: %d, period: %s}]
  %s
`, service, count, period, strings.Join(spec, "\n  "))
}
