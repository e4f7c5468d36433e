//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/test/e2e/traffic"
)

const podsEach, policiesPerNamespace, memoryBound = 5, 100, 512 << 20

var scalePolicies = flag.Int("scale-policies", 10, "how many policies the scale test makes, with five simulated pods each")

// It runs alone, since other tests would keep the operator busy.
func TestAtScaleWeirFitsItsMemoryAndIdles(t *testing.T) {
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

	timeEdits(t, namespaces, player)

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
	if runsOnTheNode(t) {
		timeReturn(t, player)
		for _, ns := range namespaces {
			eventually(t, "every policy to be enforced again", func() error { return ns.allEnforcedBy("5/5") })
		}
	}
}

// timeEdits edits up to 200 policies, ten a second, and times each from before its request to the last of its sidecars.
func timeEdits(t *testing.T, namespaces []*namespace, player *caller) {
	const patch = `[{"op":"replace","path":"/spec/routes/0/limits/0/count","value":6}]`
	edits, sent := min(*scalePolicies, 200), map[int]time.Time{}
	for edit := range edits {
		i := edit * *scalePolicies / edits
		var policy v1alpha1.RateLimitPolicy
		policy.Namespace, policy.Name = namespaces[i/policiesPerNamespace].name, fmt.Sprint("app", i)
		sent[i] = time.Now()
		must(t, kube.Patch(t.Context(), &policy, client.RawPatch(types.JSONPatchType, []byte(patch))))
		time.Sleep(time.Until(sent[i].Add(100 * time.Millisecond)))
	}
	var took []time.Duration
	eventually(t, "the edits to reach their sidecars, and no others", func() error {
		took = nil
		for i, pods := range slices.Collect(slices.Chunk(player.sightings(), podsEach)) {
			at, edited := sent[i]
			if slices.ContainsFunc(pods, func(s traffic.Sighting) bool { return (s.Count == 6) != edited }) {
				return fmt.Errorf("the sidecars of app%d have %v", i, pods)
			}
			if edited {
				took = append(took, slices.MaxFunc(pods, func(a, b traffic.Sighting) int { return a.Changed.Compare(b.Changed) }).Changed.Sub(at))
			}
		}
		return nil
	})
	slices.Sort(took)
	t.Logf("%d edits were in force in all their sidecars after %s (p50), %s (p99), %s (worst)", edits, took[edits/2], took[edits*99/100], took[edits-1])
}

// timeReturn kills every limiterd at once, and times the return of the last sidecar.
func timeReturn(t *testing.T, player *caller) {
	replicas, killed := limiterdComponent.pods(t), time.Now()
	for _, pod := range replicas {
		killContainer(t, pod.Status.ContainerStatuses[0].ContainerID)
	}
	byConnection := func(a, b traffic.Sighting) int { return a.Connected.Compare(b.Connected) }
	var all []traffic.Sighting
	eventually(t, "every sidecar to be back", func() error {
		time.Sleep(time.Second) // Asking costs the player time of its own.
		if all = player.sightings(); slices.MinFunc(all, byConnection).Connected.Before(killed) {
			return errors.New("some are not")
		}
		return nil
	})
	t.Logf("%d sidecars were back %s after every limiterd was killed", len(all), slices.MaxFunc(all, byConnection).Connected.Sub(killed))
	system(t).awaitRollouts()
	t.Logf("the largest limiterd then held %.0f MiB", slices.Max(limiterdComponent.metric(t, "process_resident_memory_bytes"))/(1<<20))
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
