//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/api/v1alpha1"
)

// limitedShop starts an app of one pod that admits count requests an hour to /limited, and a caller.
func limitedShop(t *testing.T, count int, spec ...string) (ns *namespace, shop *app, user *caller) {
	t.Helper()
	ns = newNamespace(t, injected)
	shop = ns.newApp("shop", 1).create()
	ns.apply(plainPolicy("shop", count, "1h", append(spec, patient)...))
	user = ns.caller("user")
	ns.awaitEnforced()
	user.reach(shop.url("/"))
	return ns, shop, user
}

// tryPod asks whether a pod with the labels would be admitted, and returns it as it would be.
func (n *namespace) tryPod(labels map[string]string) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: n.name, GenerateName: "trial-", Labels: labels}, Spec: testPod("app", 8080)}
	return pod, kube.Create(n.t.Context(), pod, client.DryRunAll)
}

// Each of Weir's parts goes down in turn, so it runs alone.
func TestOutagesAreReportedAndOutlasted(t *testing.T) {
	ns, shop, user := limitedShop(t, 6, "failureMode: Deny")
	limited := shop.url("/limited")
	ns.expect(user.get(2, limited), statuses{200: 2})
	ns.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")

	t.Log("Redis is down")
	redisComponent.stop(t)
	ns.awaitStatus("shop", v1alpha1.ReasonStoreUnavailable, "0/1", "Deployment shop", "logs deployment/weir-limiterd")
	expectPhrases(t, ns.awaitEvent("shop", v1alpha1.ReasonStoreUnavailable).Message, "Redis", "failure mode")
	ns.expect(user.get(2, limited), statuses{503: 2})
	ns.weir("viewer", 1, `(?s)ok +limiterd answers\nFAIL +Redis takes writes.*shop is StoreUnavailable`, "doctor")
	redisComponent.start(t)

	t.Log("limiterd is down")
	limiterdComponent.stop(t)
	ns.awaitStatus("shop", v1alpha1.ReasonLimiterUnreachable, "0/1", "Deployment shop")
	expectPhrases(t, ns.awaitEvent("shop", v1alpha1.ReasonLimiterUnreachable).Message, "limiterd", "failure mode")
	ns.expect(user.get(2, limited), statuses{503: 2})
	ns.weir("viewer", 1, `ok +the operator answers\nFAIL +limiterd answers`, "doctor")

	t.Log("the operator is down too")
	operatorComponent.stop(t)
	ns.weir("viewer", 1, `ok +policies can be read\nFAIL +the operator answers`, "doctor")
	plain := newNamespace(t)
	plain.caller("unlabelled", func(pod *corev1.Pod) { pod.Labels = nil })
	_, err := ns.tryPod(map[string]string{"weir.dev/inject": "disabled"})
	must(t, err)
	// A pod that asks for a sidecar does not start without one.
	_, err = ns.tryPod(nil)
	expectError(t, err, "namespace.inject.weir.dev")
	_, err = plain.tryPod(map[string]string{"weir.dev/inject": "enabled"})
	expectError(t, err, "pod.inject.weir.dev")

	t.Log("limiterd is back without the operator, even though Weir's namespace has the label")
	system(t).kubectl("label", "namespace", systemNamespace, injected)
	t.Cleanup(func() { system(t).kubectl("label", "namespace", systemNamespace, "weir.dev/inject-") })
	limiterdComponent.start(t)
	user.awaitStatusCode(limited, 200)
	// Two requests were counted before Redis went down, and one just now.
	ns.expect(user.get(5, limited), statuses{200: 3, 429: 2})

	operatorComponent.start(t)
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "1/1")
}

// awaitStatusCode sends requests until one gets the status.
func (c *caller) awaitStatusCode(url string, status int) {
	c.ns.t.Helper()
	eventually(c.ns.t, fmt.Sprint("a ", status), func() error {
		if result := c.get(1, url); result.Statuses[status] == 0 {
			return fmt.Errorf("got %v %q", result.Statuses, result.Errors)
		}
		return nil
	})
}

// Pods cannot be injected while a caBundle is wiped, so it runs alone.
func TestWhatTheOperatorKeepsComesBack(t *testing.T) {
	bundles := func() []string {
		return []string{
			system(t).kubectl("get", "mutatingwebhookconfiguration/weir", "validatingwebhookconfiguration/weir", "--output=jsonpath={..caBundle}"),
			system(t).kubectl("get", "secret/weir-ca", "secret/weir-redis", "--ignore-not-found", "--output=jsonpath={..data}"),
		}
	}
	before := bundles()
	for _, kind := range []string{"mutating", "validating"} {
		system(t).kubectl("patch", kind+"webhookconfiguration/weir", "--type=json", `--patch=[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`)
	}
	system(t).kubectl("delete", "secret", "weir-ca", "weir-redis", "weir-limiterd-tls")
	eventually(t, "the bundles and Secrets to be as they were", func() error {
		if !slices.Equal(before, bundles()) {
			return errors.New("they differ")
		}
		return kube.Get(t.Context(), system(t).key("weir-limiterd-tls"), &corev1.Secret{})
	})
	must(t, awaitWeir())
}
