//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/test/e2e/traffic"
	"weir.dev/weir/webhook"
)

// simulate makes a headless Service with pods that are admitted as any other and say that they are
// ready, but that no scheduler picks up. It returns their tokens, for caller.play. Any goroutine may call it.
func (n *namespace) simulate(name string, pods int, edits ...func(*corev1.Pod)) (tokens []string, err error) {
	ctx, a := n.t.Context(), n.newApp(name, 0)
	a.service.Spec.ClusterIP = corev1.ClusterIPNone
	if err := kube.Create(ctx, a.service); err != nil {
		return nil, err
	}
	for i := range pods {
		template := a.deployment.Spec.Template.DeepCopy()
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.SchedulerName = n.name, fmt.Sprintf("%s-%d", name, i), "none"
		for _, edit := range edits {
			edit(pod)
		}
		if err := kube.Create(ctx, pod); err != nil {
			return nil, err
		}
		pod.Status.Phase = corev1.PodRunning
		pod.Status.PodIP = fmt.Sprintf("192.0.2.%d", i+1) // Reserved for examples, and never dialled.
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if err := kube.Status().Update(ctx, pod); err != nil {
			return nil, err
		}
		request, err := clientset.CoreV1().ServiceAccounts(n.name).CreateToken(ctx, "default", &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{
				Audiences:      []string{webhook.TokenAudience},
				BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, request.Status.Token)
	}
	return tokens, nil
}

// play has the caller stand in for the sidecars of simulated pods.
func (c *caller) play(sidecars traffic.Sidecars) {
	c.ns.t.Helper()
	sidecars.Limiterd = cluster.LimiterdHost(systemNamespace) + ":" + cluster.StreamPort
	sidecars.CABundle = limiterdSecret(c.ns.t)[cluster.AuthorityKey]
	body, err := json.Marshal(sidecars)
	must(c.ns.t, err)
	c.postJSON(body, "sidecars")
}

// sightings returns what each sidecar that the caller plays has heard, by the clock of its node.
func (c *caller) sightings() (all []traffic.Sighting) {
	c.ns.t.Helper()
	must(c.ns.t, json.Unmarshal(c.postJSON(nil, "sightings"), &all))
	return all
}

// inParallel calls do for 0 to count-1, a few at a time.
func inParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
