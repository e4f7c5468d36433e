package controllers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"weir.dev/weir/internal/compile"
	"weir.dev/weir/internal/snapshot"
)

func TestAnOversizedEditHoldsBackOnlyItself(t *testing.T) {
	sized := func(name string, generation int64, kibibytes int) snapshot.Policy {
		return snapshot.Policy{Name: name, Generation: generation, Routes: []snapshot.Route{{Name: strings.Repeat("x", kibibytes<<10)}}}
	}
	previous := []snapshot.Service{{Name: "shop", Policies: []snapshot.Policy{sized("grows", 1, 400), sized("edited", 1, 400)}}}
	wanted := []snapshot.Service{{Name: "shop", Policies: []snapshot.Policy{
		sized("grows", 2, 700), sized("edited", 2, 410), sized("large", 1, 300), sized("small", 1, 1),
	}}}
	faults := map[string]compile.Fault{}
	keepWithinBound(wanted, previous, faults)

	var got []string
	for _, policy := range wanted[0].Policies {
		got = append(got, fmt.Sprint(policy.Name, policy.Generation))
	}
	if want := []string{"grows1", "edited2", "small1"}; !slices.Equal(got, want) || encodedSize(&wanted[0]) > maxSnapshotBytes {
		t.Errorf("kept %q in %d bytes, want %q", got, encodedSize(&wanted[0]), want)
	}
	if got, want := slices.Sorted(maps.Keys(faults)), []string{"grows", "large"}; !slices.Equal(got, want) {
		t.Errorf("faulted %q, want %q", got, want)
	}
}

func TestAHeldBackCountStillBoundsSharedLeases(t *testing.T) {
	sharing := func(name string, pool int64, kibibytes int) snapshot.Policy {
		return snapshot.Policy{Name: name, Routes: []snapshot.Route{
			{Name: strings.Repeat("x", kibibytes<<10), Limits: []snapshot.Limit{{Counter: 1, LeasePool: pool}}},
		}}
	}
	previous := []snapshot.Service{{Name: "shop", Policies: []snapshot.Policy{sharing("grows", 50, 1)}}}
	wanted := []snapshot.Service{
		{Name: "cart", Policies: []snapshot.Policy{sharing("neighbour", 900, 1)}},
		{Name: "shop", Policies: []snapshot.Policy{sharing("grows", 900, 1024)}},
	}
	keepWithinBound(wanted, previous, map[string]compile.Fault{})
	if pool := wanted[0].Policies[0].Routes[0].Limits[0].LeasePool; pool != 50 {
		t.Errorf("the neighbour may lease %d, want the 50 of the version that stays in force", pool)
	}
}
