package controllers

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/compile"
	"weir.dev/weir/internal/snapshot"
)

// keptDigests bounds how many edits of its neighbours a policy stays enforced through, unacknowledged.
const keptDigests = 32

// plan is what one namespace should enforce, by policy name. Status is measured against it.
type plan map[string]*plannedPolicy

type plannedPolicy struct {
	uid        types.UID
	generation int64
	// fault has no Reason if the policy is accepted.
	fault      compile.Fault
	placements []placement
}

// placement is one policy on one Service.
type placement struct {
	target *target
	policy *snapshot.Policy
	// digests are those of the Service's recent snapshots that hold this very policy,
	// so that an edit of another policy does not make this one pending.
	digests []string
}

// target is a Service with policies.
type target struct {
	snapshot snapshot.Service
	// servesUnready is set if the Service sends traffic to pods that are not ready.
	servesUnready bool
	// unsaved is why the snapshot could not be stored.
	unsaved error
}

func planNamespace(policies []v1alpha1.RateLimitPolicy, services []corev1.Service, previous []snapshot.Service) (plan, []*target) {
	var candidates []compile.Target
	servesUnready := map[string]bool{}
	for i := range services {
		if candidate, ok := targetOf(&services[i]); ok {
			candidates = append(candidates, candidate)
			servesUnready[candidate.Name] = services[i].Spec.PublishNotReadyAddresses
		}
	}
	snapshots, faults := compile.Namespace(policies, candidates, previous)
	keepWithinBound(snapshots, previous, faults)

	planned := make(plan, len(policies))
	for i := range policies {
		policy := &policies[i]
		planned[policy.Name] = &plannedPolicy{uid: policy.UID, generation: policy.Generation, fault: faults[policy.Name]}
	}
	var targets []*target
	for _, service := range snapshots {
		t := &target{snapshot: service, servesUnready: servesUnready[service.Name]}
		targets = append(targets, t)
		digest := service.Digest()
		for i := range service.Policies {
			owner := planned[service.Policies[i].Name]
			owner.placements = append(owner.placements, placement{t, &service.Policies[i], []string{digest}})
		}
	}
	return planned, targets
}

// inherit takes over the digests of the placements that have not changed since the earlier plan.
func (p plan) inherit(earlier plan) {
	for name, policy := range p {
		before := earlier[name]
		if before == nil {
			continue
		}
		for i := range policy.placements {
			now := &policy.placements[i]
			for _, old := range before.placements {
				if old.target.snapshot.Name == now.target.snapshot.Name && reflect.DeepEqual(old.policy, now.policy) {
					all := slices.Compact(slices.Concat(now.digests, old.digests))
					now.digests = all[:min(len(all), keptDigests)]
				}
			}
		}
	}
}
