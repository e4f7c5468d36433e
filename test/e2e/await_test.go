//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/api/v1alpha1"
)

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
