package controllers

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/compile"
	"weir.dev/weir/internal/snapshot"
)

// maxSnapshotBytes is what a ConfigMap holds.
const maxSnapshotBytes = corev1.MaxSecretSize

// keepWithinBound holds back the changes that would make a snapshot too large to store, and
// gives their policies a fault. Otherwise one large policy would block edits to its neighbours.
func keepWithinBound(snapshots, previous []snapshot.Service, faults map[string]compile.Fault) {
	for i := range snapshots {
		service := &snapshots[i]
		if encodedSize(service) <= maxSnapshotBytes {
			continue
		}
		var stored []snapshot.Policy
		if at := slices.IndexFunc(previous, func(s snapshot.Service) bool { return s.Name == service.Name }); at >= 0 {
			stored = previous[at].Policies
		}
		for _, name := range holdBack(service, stored) {
			faults[name] = compile.Fault{Reason: v1alpha1.ReasonInvalid, Errors: field.ErrorList{field.Forbidden(field.NewPath("spec"),
				fmt.Sprintf("the policies of Service %s would compile to over 1 MiB: remove routes, limits or overrides", service.Name))}}
		}
	}
	// A version that was held back may have a smaller count than the one that the pools were sized for.
	compile.ShareLeasePools(snapshots)
}

// holdBack starts from the stored versions, which did fit, and takes each change
// that still fits, oldest policy first. It returns the names of the others.
func holdBack(service *snapshot.Service, stored []snapshot.Policy) (held []string) {
	wanted := service.Policies
	service.Policies = []snapshot.Policy{}
	room := maxSnapshotBytes - encodedSize(service)
	kept := map[string]*snapshot.Policy{}
	for i, old := range stored {
		if slices.ContainsFunc(wanted, func(p snapshot.Policy) bool { return p.Name == old.Name && p.UID == old.UID }) {
			kept[old.Name] = &stored[i]
			room -= listedSize(&old)
		}
	}
	for _, policy := range wanted {
		old := kept[policy.Name]
		if growth := listedSize(&policy) - listedSize(old); growth <= max(room, 0) {
			room -= growth
			service.Policies = append(service.Policies, policy)
			continue
		}
		held = append(held, policy.Name)
		if old != nil {
			service.Policies = append(service.Policies, *old)
		}
	}
	return held
}

// listedSize is what a policy adds to a snapshot, with its comma.
func listedSize(policy *snapshot.Policy) int {
	if policy == nil {
		return 0
	}
	return encodedSize(policy) + 1
}

func encodedSize[T snapshot.Service | snapshot.Policy](value *T) int {
	encoded, _ := json.Marshal(value) // Plain data always encodes.
	return len(encoded)
}
