package compile_test

import (
	"slices"
	"testing"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/test/rig"
)

func TestLeasePoolIsOnePercentOfTheSmallestCount(t *testing.T) {
	const shared = "keyType: Key, key: k, period: 1m, "
	for limits, want := range map[string][]int64{
		"{count: 100, period: 1m}, {count: 101, period: 1h}":                                                       {0, 1},
		"{" + shared + "count: 90000}, {" + shared + "count: 5000}":                                                {50, 50},
		"{" + shared + "count: 90000, by: [path]}, {" + shared + "count: 90000, by: [path], ban: {duration: 1m}}":  {0, 0},
		"{count: 9000, period: 1m, overrides: [{when: {path: [/a]}, count: 0}, {when: {path: [/b]}, count: 500}]}": {5},
		"{count: 9000, period: 1m, countOnly: [401]}, {count: 9000, period: 1m, algorithm: SlidingWindow}":         {0, 0},
	} {
		var got []int64
		for limit := range (&snapshot.Assignment{Services: rig.Compile(t, rig.Policy("p", "routes: [{name: r, limits: ["+limits+"]}]"))}).Limits() {
			got = append(got, limit.LeasePool)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has the pools %v, want %v", limits, got, want)
		}
	}
}
