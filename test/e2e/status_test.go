//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/test/e2e/traffic"
)

// awaitStatus waits for the reason and the count of pods. It checks that the
// conditions agree with the reason, and that the message says all the phrases.
func (n *namespace) awaitStatus(name, reason, pods string, phrases ...string) {
	n.t.Helper()
	var status v1alpha1.RateLimitPolicyStatus
	eventually(n.t, "the pods of policy "+name, func() error {
		if status = n.awaitReason(name, reason).Status; status.Pods != pods {
			return fmt.Errorf("want %s in %+v", pods, status)
		}
		return nil
	})
	enforced := reason == v1alpha1.ReasonEnforced
	for kind, want := range map[string]bool{
		v1alpha1.ConditionAccepted: reason != v1alpha1.ReasonInvalid && reason != v1alpha1.ReasonConflict && reason != v1alpha1.ReasonTargetNotFound,
		v1alpha1.ConditionEnforced: enforced,
		v1alpha1.ConditionReady:    enforced || reason == v1alpha1.ReasonNoPods,
	} {
		if meta.IsStatusConditionTrue(status.Conditions, kind) != want {
			n.t.Errorf("with the reason %s, %s should be %t: %+v", reason, kind, want, status)
		}
	}
	expectPhrases(n.t, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady).Message, phrases...)
}

func TestStatusLeadsFromNothingToEnforced(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	ns.apply(plainPolicy("shop", 0, "1m"))
	ns.awaitStatus("shop", v1alpha1.ReasonTargetNotFound, "0/0", "spec.targetRefs[0].name", "create it")

	shop := ns.newApp("shop", 0)
	shop.service.Spec.Ports = append(shop.service.Spec.Ports, corev1.ServicePort{Name: "https", Port: 443, TargetPort: intstr.FromInt32(8443)})
	shop.create()
	ns.awaitStatus("shop", v1alpha1.ReasonNoPods, "0/0")

	ns.kubectl("scale", "deployment/shop", "--replicas=1")
	user := ns.caller("user")
	ns.awaitStatus("shop", v1alpha1.ReasonNoSidecar, "0/1", "Deployment shop", "kubectl label namespace "+ns.name+" "+injected)
	ns.expect(user.get(1, shop.podURLs("/limited")...), statuses{200: 1})
	if event := ns.awaitEvent("shop", v1alpha1.ReasonNoSidecar); event.Type != corev1.EventTypeWarning || !strings.Contains(event.Message, "Deployment shop") {
		t.Errorf("the Event is a %s that says %q", event.Type, event.Message)
	}

	// The label works on a pod template too.
	ns.kubectl("patch", "deployment/shop", `--patch={"spec":{"template":{"metadata":{"labels":{"weir.dev/inject":"enabled"}}}}}`)
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "1/1")
	ns.expect(user.get(1, shop.podURLs("/limited")...), statuses{429: 1})
	if event := ns.awaitEvent("shop", v1alpha1.ReasonEnforced); event.Type != corev1.EventTypeNormal {
		t.Errorf("the Event is a %s", event.Type)
	}

	// One stray pod behind the Service is a way round the limit.
	ns.kubectl("label", "pod/user", "app=shop")
	ns.awaitStatus("shop", v1alpha1.ReasonNoSidecar, "1/2", "Pod user", "remove the label")
	ns.kubectl("label", "pod/user", "app-")
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "1/1")

	// So is TLS, until the policy leaves that port out.
	ns.expect(user.get(1, "https://"+shop.pods()[0].Status.PodIP+":8443/limited"), statuses{200: 1})
	ns.awaitStatus("shop", v1alpha1.ReasonEncryptedTraffic, "0/1", "port 8443", "sectionName")
	ns.apply(strings.Replace(plainPolicy("shop", 0, "1m"), "[{name: shop}]", "[{name: shop, sectionName: http}]", 1))
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "1/1")
}

func TestStatusWaitsForEverySidecar(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	player := ns.caller("sidecars")
	tokens, err := ns.simulate("shop", 2)
	must(t, err)
	ns.apply(plainPolicy("shop", 5, "1m"))
	player.play(traffic.Sidecars{Tokens: tokens[:1]})
	ns.awaitStatus("shop", v1alpha1.ReasonLimiterUnreachable, "1/2", "Pod shop-1", "weir-limiterd."+systemNamespace+".svc:7443")

	player.play(traffic.Sidecars{Tokens: tokens[1:], Stuck: true})
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "2/2")
	ns.apply(plainPolicy("shop", 6, "1m"))
	ns.awaitStatus("shop", v1alpha1.ReasonPending, "1/2", "Pod shop-1")
}

func TestStatusNamesAMesh(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	for _, proxy := range []string{"istio-proxy", "linkerd-proxy"} {
		_, err := ns.simulate(proxy, 1, func(pod *corev1.Pod) {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: proxy, Image: *appImage})
		})
		must(t, err)
		ns.apply(plainPolicy(proxy, 5, "1m"))
		ns.awaitStatus(proxy, v1alpha1.ReasonMeshUnsupported, "0/1", "Pod "+proxy+"-0", "out of the mesh")
	}
}

func TestStatusNamesAConflict(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	bucket := func(service string, count int) string {
		return strings.Replace(plainPolicy(service, count, "1s"), "{count", "{keyType: Key, key: database, algorithm: TokenBucket, count", 1)
	}
	for _, service := range []string{"first", "second"} {
		ns.newApp(service, 0).create()
		ns.apply(bucket(service, 5))
		ns.awaitStatus(service, v1alpha1.ReasonNoPods, "0/0")
	}
	expectError(t, ns.tryApply(bucket("second", 6)), "policy first")

	// The older policy may lead the way, and the newer keeps its last good version until it follows.
	ns.apply(bucket("first", 6))
	ns.awaitStatus("second", v1alpha1.ReasonConflict, "0/0", "policy first")
	ns.apply(bucket("second", 6))
	ns.awaitStatus("second", v1alpha1.ReasonNoPods, "0/0")
}
