package compile

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

func policyOf(t *testing.T, text string) v1alpha1.RateLimitPolicy {
	t.Helper()
	var policy v1alpha1.RateLimitPolicy
	if err := yaml.UnmarshalStrict([]byte(text), &policy); err != nil {
		t.Fatal(err)
	}
	return policy
}

var targets = []Target{{Name: "shop"}, {Name: "cart"}}

func limitsOf(services []snapshot.Service) []*snapshot.Limit {
	return slices.Collect((&snapshot.Assignment{Services: services}).Limits())
}

const base = `
metadata: {name: one, uid: a, generation: 1}
spec:
  targetRefs: [{name: shop}]
  clientIP: {source: Connection}
  routes:
  - name: api
    path: /api
    limits:
    - {keyType: Route, count: 5, period: 1m, by: [host, header.A], countOnly: [401, 5xx]}
`

// edited compiles base with each pair of texts replaced, and returns its last limit.
func edited(t *testing.T, pairs ...string) *snapshot.Limit {
	t.Helper()
	text := base
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the policy has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	services, faults := Namespace([]v1alpha1.RateLimitPolicy{policyOf(t, text)}, targets, nil)
	if len(faults) > 0 {
		t.Fatalf("with %q: %v", pairs, faults)
	}
	limits := limitsOf(services)
	return limits[len(limits)-1]
}

func TestEditsThatKeepUsage(t *testing.T) {
	before := edited(t)
	for _, edit := range [][]string{
		{"count: 5", "count: 50"},
		{"1m", "60s"},
		{"uid: a, generation: 1", "uid: b, generation: 9"},
		{"keyType: Route, ", ""},
		{"path: /api", "path: /v2/*"},
		{"[host, header.A]", "[header.a, host]"},
		{"[401, 5xx]", `[5xx, "401", 401]`},
		{"count:", "algorithm: FixedWindow, mode: Enforce, scope: Cluster, count:"},
		{"count:", "name: named, onMissing: Skip, cost: {fixed: 2}, ban: {duration: 1m}, count:"},
		{"count:", "maxDelay: 1s, overrides: [{when: {host: [a]}, count: 9}], count:"},
		{"    limits:", "    limits:\n    - {count: 1, period: 1s}"},
		{"  routes:", "  routes:\n  - {name: earlier, limits: [{count: 1, period: 1m}]}"},
	} {
		if after := edited(t, edit...); after.Counter != before.Counter || after.ID != before.ID {
			t.Errorf("%q starts afresh", edit)
		}
	}
}

func TestEditsThatStartAfresh(t *testing.T) {
	seen := map[uint64][]string{edited(t).Counter: nil}
	for _, edit := range [][]string{
		{"1m", "2m"},
		{"name: api", "name: other"},
		{"name: one", "name: other"},
		{"name: one", "name: onea", "name: api", "name: pi"},
		{"Route", "RouteIP"},
		{"Route", "IP"},
		{"Route", "Key, key: shop"},
		{"Route", "KeyIP, key: shop"},
		{"header.A", "query.a"},
		{"host, ", ""},
		{", 5xx", ""},
		{"401", "grpc-16"},
		{"count:", "algorithm: SlidingWindow, count:"},
		{"count:", "algorithm: TokenBucket, count:"},
		{"count:", "scope: Pod, count:"},
		{"count:", "mode: Shadow, count:"},
		{"count:", "cost: {fromResponse: header.Cost}, count:"},
	} {
		counter := edited(t, edit...).Counter
		if other, taken := seen[counter]; taken {
			t.Errorf("%q names the same counter as %q", edit, other)
		}
		seen[counter] = edit
	}
}

func TestWhatEachKeyTypeSharesItsCounterAcross(t *testing.T) {
	moves := map[string][]string{"route": {"name: api", "name: other"}, "policy": {"name: one", "name: other"}, "service": {"name: shop", "name: cart"}}
	for keyType, across := range map[string]string{
		"Route": "service", "RouteIP": "service", "IP": "route policy", "Key, key: k": "route policy service", "KeyIP, key: k": "route policy service",
	} {
		for move, edit := range moves {
			shared := edited(t, "Route", keyType).Counter == edited(t, append(edit, "Route", keyType)...).Counter
			if shared != strings.Contains(across, move) {
				t.Errorf("keyType %s in another %s: shared is %t", keyType, move, shared)
			}
		}
	}
}

// These numbers are in the names of users' keys in Redis. If one changes, an upgrade resets their usage.
func TestCounterNamesNeverChange(t *testing.T) {
	for keyType, want := range map[string]uint64{
		"Key, key: k": 0xf6e8af202012943a,
		"KeyIP, key: k, algorithm: SlidingWindow, mode: Shadow, cost: {fromResponse: body.n}": 0x8d3c3fcd81a72bd6,
		"Route":   0x4af82e404303ac40,
		"RouteIP": 0x4463eb3e344b0da9,
		"IP":      0xb0ee1a3bb66cf8c3,
	} {
		if got := edited(t, "Route", keyType).Counter; got != want {
			t.Errorf("keyType %s is named %#x, want %#x", keyType, got, want)
		}
	}
}

func TestLimitsOfOneCounterHaveTheirOwnIDs(t *testing.T) {
	first := edited(t)
	twin := edited(t, "5xx]}", "5xx]}\n    - {count: 9, period: 1m, by: [host, header.A], countOnly: [401, 5xx]}")
	if twin.Counter != first.Counter || twin.ID == first.ID || twin.Name == first.Name {
		t.Errorf("got %+v and %+v", first, twin)
	}
}
