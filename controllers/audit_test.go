package controllers

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/webhook"
)

func shopPolicy(t *testing.T, name string) v1alpha1.RateLimitPolicy {
	t.Helper()
	policy := v1alpha1.RateLimitPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: name, UID: types.UID(name), Generation: 1}}
	if err := yaml.UnmarshalStrict([]byte("{targetRefs: [{name: shop}], routes: [{name: all, limits: [{count: 5, period: 1m}]}]}"), &policy.Spec); err != nil {
		t.Fatal(err)
	}
	return policy
}

func shopService() corev1.Service {
	return corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "shop"}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "shop"},
		Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("web")}},
	}}
}

func shopPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: name, UID: types.UID(name), Labels: map[string]string{"app": "shop"}},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: webhook.SidecarContainer}},
			Containers:     []corev1.Container{{Name: "app", Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 8080}}}},
		},
		Status: corev1.PodStatus{
			PodIPs:     []corev1.PodIP{{IP: "192.0.2.1"}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

func auditorOf(pods ...*corev1.Pod) auditor {
	view := cluster.NewView(true)
	for _, pod := range pods {
		view.SetPod(client.ObjectKeyFromObject(pod), pod)
	}
	return auditor{pods: view.Pods, enforce: true, weirNamespace: "weir"}
}

func ackOf(pod *corev1.Pod, digest string) wire.Ack {
	return wire.Ack{Namespace: pod.Namespace, UID: string(pod.UID), Report: wire.Report{Digests: map[string]string{"shop": digest}}}
}

func heardFrom(answers ...cluster.Acks) acks {
	heard, _ := acks{}.merge(answers, time.Now())
	return heard
}

// scene is a Service with a pod that is in order, and another that a case edits.
type scene struct {
	policy  v1alpha1.RateLimitPolicy
	service corev1.Service
	pod     *corev1.Pod
	// report edits what that pod's sidecar and its limiterd say.
	report  func(*cluster.Acks)
	unsaved error
}

func TestEnforcedOnlyWhileNothingEscapes(t *testing.T) {
	bare := func(s *scene) { s.pod.Spec.InitContainers = nil }
	reports := func(edit func(*cluster.Acks)) func(*scene) { return func(s *scene) { s.report = edit } }
	storeFails := reports(func(a *cluster.Acks) { a.StoreFailing = true })
	degraded := reports(func(a *cluster.Acks) { a.Sidecars[0].Degraded = true })
	unready := func(s *scene) { s.pod.Status.Conditions = nil }
	stopping := func(s *scene) { s.pod.DeletionTimestamp = new(metav1.Now()) }
	onlyDefers := func(s *scene) {
		s.policy.Spec.Routes[0] = v1alpha1.Route{Name: "all", Defer: &v1alpha1.Defer{When: v1alpha1.DeferAlways}}
	}
	type edits = []func(*scene)
	for name, test := range map[string]struct {
		edits      edits
		want, says string
	}{
		"all is well":                 {nil, "Enforced 2/2", ""},
		"no sidecar":                  {edits{bare}, "NoSidecar 1/2", "Pod second: run 'kubectl label"},
		"no sidecar, on the node":     {edits{bare, func(s *scene) { s.pod.Spec.HostNetwork = true }}, "NoSidecar 1/2", "hostNetwork"},
		"no sidecar, but not ready":   {edits{bare, unready}, "Enforced 1/1", ""},
		"not ready, but sent traffic": {edits{bare, unready, func(s *scene) { s.service.Spec.PublishNotReadyAddresses = true }}, "NoSidecar 1/2", ""},
		"no sidecar, and stopping":    {edits{bare, stopping}, "NoSidecar 1/2", ""},
		"no sidecar, and finished":    {edits{bare, func(s *scene) { s.pod.Status.Phase = corev1.PodSucceeded }}, "Enforced 1/1", ""},
		"no sidecar, nor the port":    {edits{bare, func(s *scene) { s.pod.Spec.Containers[0].Ports = nil }}, "Enforced 1/1", ""},
		"no selector":                 {edits{func(s *scene) { s.service.Spec.Selector = nil }}, "NoSidecar 0/0", "Service shop: it has no selector"},
		"an external name":            {edits{func(s *scene) { s.service.Spec.Type = corev1.ServiceTypeExternalName }}, "NoSidecar 0/0", ""},
		"no pod is selected":          {edits{func(s *scene) { s.service.Spec.Selector["app"] = "other" }}, "NoPods 0/0", ""},
		"a mesh beside the sidecar":   {edits{func(s *scene) { s.pod.Spec.Containers[0].Name = "istio-proxy" }}, "MeshUnsupported 1/2", ""},
		"not connected":               {edits{reports(func(a *cluster.Acks) { a.Sidecars = nil })}, "LimiterUnreachable 1/2", ""},
		"only its predecessor is":     {edits{reports(func(a *cluster.Acks) { a.Sidecars[0].UID = "earlier" })}, "LimiterUnreachable 1/2", ""},
		"an older snapshot":           {edits{reports(func(a *cluster.Acks) { a.Sidecars[0].Digests["shop"] = "old" })}, "Pending 1/2", ""},
		"no snapshot":                 {edits{reports(func(a *cluster.Acks) { a.Sidecars[0].Digests = nil })}, "Pending 1/2", ""},
		"still passing everything":    {edits{reports(func(a *cluster.Acks) { a.Sidecars[0].Disabled = true })}, "Pending 1/2", ""},
		"TLS on the port":             {edits{reports(func(a *cluster.Acks) { a.Sidecars[0].EncryptedPorts = []uint16{8080} })}, "EncryptedTraffic 1/2", "port 8080"},
		"TLS on another port":         {edits{reports(func(a *cluster.Acks) { a.Sidecars[0].EncryptedPorts = []uint16{8443} })}, "Enforced 2/2", ""},
		"one limiterd has no Redis":   {edits{storeFails}, "StoreUnavailable 1/2", ""},
		"a sidecar has given up":      {edits{degraded}, "StoreUnavailable 1/2", "longer than failureTimeout"},
		"given up, with no need":      {edits{degraded, func(s *scene) { s.policy.Spec.Routes[0].Limits[0].Scope = "Pod" }}, "Enforced 2/2", ""},
		"no Redis, and none needed":   {edits{storeFails, func(s *scene) { s.policy.Spec.Routes[0].Limits[0].Scope = "Pod" }}, "Enforced 2/2", ""},
		"no Redis for deferring":      {edits{storeFails, onlyDefers}, "StoreUnavailable 1/2", ""},
		"the snapshot is not stored":  {edits{func(s *scene) { s.unsaved = errors.New("over quota") }}, "Pending 2/2", "over quota"},
		"a second target is missing": {edits{func(s *scene) {
			s.policy.Spec.TargetRefs = append(s.policy.Spec.TargetRefs, v1alpha1.TargetRef{Name: "gone"})
		}}, "TargetNotFound 2/2", "spec.targetRefs[1]"},
	} {
		s := scene{policy: shopPolicy(t, "shop"), service: shopService(), pod: shopPod("second"), report: func(*cluster.Acks) {}}
		for _, edit := range test.edits {
			edit(&s)
		}
		planned, targets := planNamespace([]v1alpha1.RateLimitPolicy{s.policy}, []corev1.Service{s.service}, nil)
		targets[0].unsaved = s.unsaved
		first, digest := shopPod("first"), targets[0].snapshot.Digest()
		second := cluster.Acks{Sidecars: []wire.Ack{ackOf(s.pod, digest)}}
		s.report(&second)
		found := auditorOf(first, s.pod).assess(planned["shop"], heardFrom(cluster.Acks{Sidecars: []wire.Ack{ackOf(first, digest)}}, second))

		status := statusOf(&s.policy, planned["shop"], found)
		enforced := status.Conditions[1]
		if got := enforced.Reason + " " + status.Pods; got != test.want || !strings.Contains(enforced.Message, test.says) ||
			(enforced.Status == metav1.ConditionTrue) != strings.HasPrefix(test.want, "Enforced") {
			t.Errorf("%s: got %s with %+v, want %s and %q", name, got, enforced, test.want, test.says)
		}
	}
}

func TestEditingOnePolicyLeavesItsNeighbourEnforced(t *testing.T) {
	policies, services := []v1alpha1.RateLimitPolicy{shopPolicy(t, "edited"), shopPolicy(t, "neighbour")}, []corev1.Service{shopService()}
	before, targets := planNamespace(policies, services, nil)
	pod := shopPod("pod")
	heard := heardFrom(cluster.Acks{Sidecars: []wire.Ack{ackOf(pod, targets[0].snapshot.Digest())}})

	policies[0].Generation++
	after, _ := planNamespace(policies, services, nil)
	after.inherit(before)
	for name, want := range map[string]string{"edited": v1alpha1.ReasonPending, "neighbour": v1alpha1.ReasonEnforced} {
		if got := auditorOf(pod).assess(after[name], heard); got.reason != want {
			t.Errorf("%s is %s, want %s", name, got.reason, want)
		}
	}
}

func TestDisabledOnlyOnceNoSidecarEnforces(t *testing.T) {
	planned, _ := planNamespace([]v1alpha1.RateLimitPolicy{shopPolicy(t, "shop")}, []corev1.Service{shopService()}, nil)
	early, late := shopPod("early"), shopPod("late")
	audit := auditorOf(early, late)
	audit.enforce = false
	answer := cluster.Acks{Sidecars: []wire.Ack{ackOf(early, ""), ackOf(late, "")}}
	for i, want := range []string{v1alpha1.ReasonPending, v1alpha1.ReasonDisabled} {
		answer.Sidecars[i].Disabled = true
		if got := audit.assess(planned["shop"], heardFrom(answer)); got.reason != want {
			t.Errorf("after %d of 2 sidecars, got %+v, want %s", i+1, got, want)
		}
	}
}

// A message that changed from one pass to the next would be written for ever.
func TestAMessageIsShortAndSteady(t *testing.T) {
	planned, _ := planNamespace([]v1alpha1.RateLimitPolicy{shopPolicy(t, "shop")}, []corev1.Service{shopService()}, nil)
	var pods []*corev1.Pod
	for i := range 1000 {
		pod := shopPod(fmt.Sprint("pod", i))
		if i%2 == 0 {
			pod.Spec.InitContainers = nil
		}
		pods = append(pods, pod)
	}
	message := auditorOf(pods...).assess(planned["shop"], acks{}).message
	if again := auditorOf(pods...).assess(planned["shop"], acks{}).message; again != message || len(message) > maxNoteBytes || !strings.Contains(message, "and 495 more") {
		t.Errorf("got\n%s\nthen\n%s", message, again)
	}
}
