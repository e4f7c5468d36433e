//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/limiterd/cluster"
)

func TestWeirsOwnPodsAreRestrictedAndRedundant(t *testing.T) {
	t.Parallel()
	restricted := newNamespace(t, "pod-security.kubernetes.io/enforce=restricted")
	for _, c := range []component{operatorComponent, limiterdComponent, redisComponent} {
		pods := c.pods(t)
		if len(pods) != c.replicas {
			t.Fatalf("%s has %d pods, want %d", c.name, len(pods), c.replicas)
		}
		twin := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: restricted.name, Name: c.name}, Spec: pods[0].Spec}
		twin.Spec.ServiceAccountName, twin.Spec.DeprecatedServiceAccount = "", ""
		must(t, kube.Create(t.Context(), twin, client.DryRunAll))
		if c.replicas == 1 {
			continue
		}
		eventually(t, "the disruption budget of "+c.name, func() error {
			var budget policyv1.PodDisruptionBudget
			must(t, kube.Get(t.Context(), system(t).key("weir-"+c.name), &budget))
			if budget.Status.DisruptionsAllowed != 1 || budget.Status.DesiredHealthy != 1 {
				return fmt.Errorf("its status is %+v", budget.Status)
			}
			return nil
		})
	}
}

func TestWeirHasNoRightsBeyondItsJob(t *testing.T) {
	t.Parallel()
	type access = authorizationv1.ResourceAttributes
	may := func(account string, asked access) bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + systemNamespace + ":" + account, ResourceAttributes: &asked,
		}}
		must(t, kube.Create(t.Context(), review))
		return review.Status.Allowed
	}
	authority := access{Verb: "get", Resource: "secrets", Namespace: systemNamespace, Name: "weir-ca"}
	if !may("weir-operator", authority) || may("weir-limiterd", authority) {
		t.Error("the operator, and only the operator, should read the authority's key")
	}
	for _, account := range []string{"weir-operator", "weir-limiterd"} {
		for _, asked := range []access{
			{Verb: "list", Resource: "secrets", Namespace: systemNamespace},
			{Verb: "get", Resource: "secrets", Namespace: "default"},
			{Verb: "list", Resource: "configmaps", Namespace: "default"},
			{Verb: "create", Resource: "pods", Namespace: systemNamespace},
			{Verb: "patch", Resource: "pods", Namespace: "default"},
			{Verb: "patch", Resource: "services", Namespace: "default"},
			{Verb: "patch", Group: "weir.dev", Resource: "ratelimitpolicies", Namespace: "default"},
			{Verb: "patch", Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations", Name: "another"},
		} {
			if may(account, asked) {
				t.Errorf("%s may %+v", account, asked)
			}
		}
	}
}

func TestTheBuiltInRolesCoverPolicies(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	for role, verbs := range map[string]string{"view": "list", "edit": "list create delete", "admin": "list create delete"} {
		ns.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
		for _, verb := range []string{"list", "create", "delete"} {
			eventually(t, "the rights of "+role, func() error {
				if said, _ := ns.tryKubectl("", "auth", "can-i", verb, "ratelimitpolicies.weir.dev", "--as", role); strings.HasPrefix(said, "yes") != strings.Contains(verbs, verb) {
					return fmt.Errorf("asked about %s, kubectl says %s", verb, said)
				}
				return nil
			})
		}
	}
}

func TestRedisIsLockedAndKeepsItsData(t *testing.T) {
	t.Parallel()
	redis := func(command string) string {
		return strings.Join(strings.Fields(system(t).kubectl("exec", redisComponent.deployment(), "--", "sh", "-c", command)), " ")
	}
	expectPhrases(t, redis("redis-cli config get appendonly maxmemory maxmemory-policy lazyfree-lazy-expire"),
		"appendonly yes", "maxmemory 536870912", "maxmemory-policy noeviction", "lazyfree-lazy-expire yes")
	expectPhrases(t, redis("unset REDISCLI_AUTH; redis-cli ping 2>&1 || true"), "NOAUTH")
}

func TestOnlyTheOperatorReadsAcknowledgements(t *testing.T) {
	t.Parallel()
	result := newNamespace(t).caller("user").get(1, "https://"+limiterdComponent.pods(t)[0].Status.PodIP+":"+cluster.OperatorPort+"/acks")
	if result.Failed != 1 || strings.Contains(result.Errors[0], "connection refused") {
		t.Errorf("got %v %q, want a failed handshake", result.Statuses, result.Errors)
	}
}

func TestTheChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for value, says := range map[string]string{
		"image=":                                "make push",
		"enforce=no":                            "enforce",
		"redis.ulr=redis://cache":               "ulr",
		"redis.maxMemory=512Mi":                 "maxMemory",
		"redis.url=redis://a,redis.urlSecret=b": "not both",
	} {
		_, err := run("", "helm", append([]string{"template"}, chartArgs(value)...)...)
		if err == nil {
			t.Errorf("%s is accepted", value)
			continue
		}
		_, helmSaid, _ := strings.Cut(err.Error(), "\n")
		expectPhrases(t, helmSaid, says)
	}
}
