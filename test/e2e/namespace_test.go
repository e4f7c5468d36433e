//go:build e2e

package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/api/v1alpha1"
)

const (
	patience = 2 * time.Minute
	// injected is the label that has a namespace's pods injected.
	injected = "weir.dev/inject=enabled"
)

// namespace is a test's own part of the cluster. Its methods end the test on an error.
type namespace struct {
	t    testing.TB
	name string
}

// newNamespace makes a namespace with the labels (KEY=VALUE), and deletes it after the test.
func newNamespace(t testing.TB, labels ...string) *namespace {
	t.Helper()
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "weir-e2e-", Labels: map[string]string{}}}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		object.Labels[key] = value
	}
	must(t, kube.Create(t.Context(), object))
	n := &namespace{t, object.Name}
	t.Cleanup(func() {
		if t.Failed() {
			n.describe()
		}
		must(t, kube.Delete(context.Background(), object))
	})
	eventually(t, "the default ServiceAccount", func() error {
		return kube.Get(t.Context(), n.key("default"), &corev1.ServiceAccount{})
	})
	return n
}

// system is the namespace that Weir runs in.
func system(t testing.TB) *namespace { return &namespace{t, systemNamespace} }

func (n *namespace) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: n.name, Name: name}
}

func (n *namespace) describe() {
	for _, args := range [][]string{
		{"get", "pods,wrl", "--output=wide"},
		{"get", "events", "--field-selector=type=Warning"},
		{"logs", "--selector=app", "--all-containers", "--prefix", "--tail=15"},
		{"logs", "--namespace", systemNamespace, "--selector=app.kubernetes.io/name=weir", "--prefix", "--tail=8"},
	} {
		out, err := n.tryKubectl("", args...)
		n.t.Logf("kubectl %s (%v)\n%s", strings.Join(args, " "), err, out)
	}
}

func (n *namespace) tryKubectl(stdin string, args ...string) (string, error) {
	return run(stdin, "kubectl", append([]string{"--namespace", n.name}, args...)...)
}

func (n *namespace) kubectl(args ...string) string {
	n.t.Helper()
	out, err := n.tryKubectl("", args...)
	must(n.t, err)
	return out
}

// tryApply applies YAML, and returns what kubectl said if it refused.
func (n *namespace) tryApply(manifest string) error {
	_, err := n.tryKubectl(manifest, "apply", "--filename=-")
	return err
}

func (n *namespace) apply(manifest string) {
	n.t.Helper()
	must(n.t, n.tryApply(manifest))
}

// pods lists the pods with the labels that are not being deleted.
func (n *namespace) pods(labels client.MatchingLabels) []corev1.Pod {
	n.t.Helper()
	var list corev1.PodList
	must(n.t, kube.List(context.Background(), &list, client.InNamespace(n.name), labels))
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (n *namespace) policy(name string) *v1alpha1.RateLimitPolicy {
	n.t.Helper()
	var policy v1alpha1.RateLimitPolicy
	must(n.t, kube.Get(context.Background(), n.key(name), &policy))
	return &policy
}
