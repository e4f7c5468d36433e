//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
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

// awaitReason waits until the policy's Ready condition gives the reason for its current generation.
func (n *namespace) awaitReason(name, reason string) (policy *v1alpha1.RateLimitPolicy) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("policy %s to be %s", name, reason), func() error {
		policy = n.policy(name)
		ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.Reason != reason || ready.ObservedGeneration != policy.Generation {
			return fmt.Errorf("at generation %d its status is %+v", policy.Generation, policy.Status)
		}
		return nil
	})
	return policy
}

// awaitEvent waits for an Event about the policy, and returns it.
func (n *namespace) awaitEvent(policy, reason string) corev1.Event {
	n.t.Helper()
	var list corev1.EventList
	eventually(n.t, "an Event with the reason "+reason, func() error {
		err := kube.List(n.t.Context(), &list, client.InNamespace(n.name),
			client.MatchingFields{"involvedObject.kind": "RateLimitPolicy", "involvedObject.name": policy, "reason": reason})
		if err == nil && len(list.Items) == 0 {
			return errors.New("there is none")
		}
		return err
	})
	return list.Items[len(list.Items)-1]
}

// awaitEnforced waits until every policy of the namespace is enforced.
func (n *namespace) awaitEnforced() {
	n.t.Helper()
	var list v1alpha1.RateLimitPolicyList
	must(n.t, kube.List(context.Background(), &list, client.InNamespace(n.name)))
	if len(list.Items) == 0 {
		n.t.Fatal("the namespace has no policy to wait for")
	}
	for _, policy := range list.Items {
		n.awaitReason(policy.Name, v1alpha1.ReasonEnforced)
	}
}

// awaitRollouts waits until the namespace's workloads have only ready pods of their latest revision.
func (n *namespace) awaitRollouts() {
	n.t.Helper()
	must(n.t, awaitRollouts(context.Background(), n.name))
}

func awaitRollouts(ctx context.Context, namespace string) error {
	return await("the rollouts in "+namespace, func() error {
		var (
			deployments appsv1.DeploymentList
			daemonSets  appsv1.DaemonSetList
			pods        corev1.PodList
		)
		for _, list := range []client.ObjectList{&deployments, &daemonSets, &pods} {
			if err := kube.List(ctx, list, client.InNamespace(namespace)); err != nil {
				return err
			}
		}
		for _, d := range deployments.Items {
			if s, want := d.Status, *d.Spec.Replicas; s.ObservedGeneration != d.Generation || s.Replicas != want || s.UpdatedReplicas != want || s.ReadyReplicas != want {
				return fmt.Errorf("the status of Deployment %s is %+v", d.Name, s)
			}
		}
		for _, d := range daemonSets.Items {
			if s := d.Status; s.ObservedGeneration != d.Generation || s.UpdatedNumberScheduled != s.DesiredNumberScheduled || s.NumberReady != s.DesiredNumberScheduled {
				return fmt.Errorf("the status of DaemonSet %s is %+v", d.Name, s)
			}
		}
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("pod %s is still stopping", pod.Name)
			}
		}
		return nil
	})
}

// eventually waits until check passes, and otherwise ends the test with its last error.
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	must(t, await(what, check))
}

func await(what string, check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		}
	}
}
