package compile

import (
	"slices"

	"weir.dev/weir/internal/snapshot"
)

// sizeLeasePools lets sidecars hold 1% of the smallest count that names a counter anywhere in the
// namespace. Then no limit refuses while more than 1% of its own count is unspent.
func sizeLeasePools(services []snapshot.Service) {
	all := snapshot.Assignment{Services: services}
	for limit := range all.Limits() {
		limit.LeasePool = leasePool(limit)
	}
	ShareLeasePools(services)
}

// ShareLeasePools lowers the pools of the limits that name one counter to the smallest among them.
func ShareLeasePools(services []snapshot.Service) {
	all := snapshot.Assignment{Services: services}
	pools := map[uint64]int64{}
	for limit := range all.Limits() {
		if smallest, seen := pools[limit.Counter]; !seen || limit.LeasePool < smallest {
			pools[limit.Counter] = limit.LeasePool
		}
	}
	for limit := range all.Limits() {
		limit.LeasePool = pools[limit.Counter]
	}
}

func leasePool(limit *snapshot.Limit) int64 {
	// A ban must not follow from permits that nobody used, and a shadow limit spends only with the others.
	if limit.Algorithm != snapshot.FixedWindow || limit.Provisional() || limit.Shadow || limit.Ban.Duration > 0 {
		return 0
	}
	smallest := limit.Count
	for _, override := range limit.Overrides {
		if override.Count > 0 {
			smallest = min(smallest, override.Count)
		}
	}
	if smallest <= 100 {
		return 0
	}
	return smallest / 100
}

// withOwnLimits copies a policy of an earlier snapshot, so that its pools can be sized anew.
func withOwnLimits(policy snapshot.Policy) snapshot.Policy {
	policy.Routes = slices.Clone(policy.Routes)
	for i := range policy.Routes {
		policy.Routes[i].Limits = slices.Clone(policy.Routes[i].Limits)
	}
	return policy
}
