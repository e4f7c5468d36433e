//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/test/e2e/traffic"
)

var scalePolicies = flag.Int("scale-policies", 10, "how many policies the scale test makes, with five simulated pods each")

// It runs alone, since other tests would keep the operator busy.
func TestAtScaleWeirFitsItsMemoryAndIdles(t *testing.T) {
	const podsEach, policiesPerNamespace, memoryBound = 5, 100, 512 << 20
	var namespaces []*namespace
	for range (*scalePolicies + policiesPerNamespace - 1) / policiesPerNamespace {
		namespaces = append(namespaces, newNamespace(t, injected))
	}
	first := namespaces[0]
	player := first.caller("sidecars")
	own := client.MatchingLabels{"app.kubernetes.io/name": "weir"}
	before := lives(system(t).pods(own))

	tokens := make([][]string, *scalePolicies)
	must(t, inParallel(*scalePolicies, func(i int) (err error) {
		ns, name := namespaces[i/policiesPerNamespace], fmt.Sprint("app", i)
		var policy v1alpha1.RateLimitPolicy
		if err := yaml.Unmarshal([]byte(plainPolicy(name, 5, "1m")), &policy); err != nil {
			return err
		}
		policy.Namespace = ns.name
		if err := kube.Create(t.Context(), &policy); err != nil {
			return err
		}
		tokens[i], err = ns.simulate(name, podsEach)
		return err
	}))
	began := time.Now()
	player.play(traffic.Sidecars{Tokens: slices.Concat(tokens...)})
	for _, ns := range namespaces {
		eventually(t, "every policy to be enforced", func() error { return ns.allEnforcedBy("5/5") })
	}
	t.Logf("%d policies were enforced by %d sidecars %s after those began to connect", *scalePolicies, *scalePolicies*podsEach, time.Since(began))

	first.apply(plainPolicy("app0", 6, "1m"))
	began = time.Now()
	first.awaitReason("app0", v1alpha1.ReasonEnforced)
	t.Logf("an edit was reported as enforced after %s", time.Since(began))

	// Only the leader's Lease is written meanwhile, by PUT. Any other PUT would come from one of these reconcilers.
	activity := func() []float64 {
		return slices.Concat(
			operatorComponent.metric(t, "rest_client_requests_total", `method="POST"`, `method="PATCH"`, `method="DELETE"`),
			operatorComponent.metric(t, "controller_runtime_reconcile_total", `controller="snapshots"`, `controller="status"`))
	}
	eventually(t, "the operator to idle", func() error {
		start, certificate := activity(), limiterdSecret(t)
		time.Sleep(6 * time.Second) // Longer than any of the operator's intervals.
		if end := activity(); !slices.Equal(start, end) || !maps.EqualFunc(certificate, limiterdSecret(t), slices.Equal) {
			return fmt.Errorf("its writes and passes went from %v to %v, or it issued a certificate", start, end)
		}
		return nil
	})

	for _, c := range []component{operatorComponent, limiterdComponent} {
		resident := slices.Max(c.metric(t, "process_resident_memory_bytes"))
		t.Logf("the largest %s holds %.0f MiB", c.name, resident/(1<<20))
		if resident > memoryBound {
			t.Errorf("%s is over %d MiB", c.name, memoryBound>>20)
		}
	}
	if after := lives(system(t).pods(own)); !maps.Equal(before, after) {
		t.Errorf("Weir's restarts went from %v to %v", before, after)
	}
}

func (n *namespace) allEnforcedBy(pods string) error {
	var list v1alpha1.RateLimitPolicyList
	if err := kube.List(n.t.Context(), &list, client.InNamespace(n.name)); err != nil {
		return err
	}
	for _, policy := range list.Items {
		if policy.Status.Pods != pods || !meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionEnforced) {
			return fmt.Errorf("the status of %s is %+v", policy.Name, policy.Status)
		}
	}
	return nil
}
