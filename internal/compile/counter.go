package compile

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

// identify names a limit and its counter. The counter's name is part of every key in
// Redis, so a change to what goes into it resets the usage that users have stored. The
// namespace is left out, as it stands in the key beside it.
func (c *compiler) identify(spec *v1alpha1.Limit, route *snapshot.Route, limit *snapshot.Limit) {
	var parts []string
	switch spec.KeyType {
	case v1alpha1.KeyTypeIP:
		parts = []string{"service", c.service}
	case v1alpha1.KeyTypeKey, v1alpha1.KeyTypeKeyIP:
		parts = []string{"key", spec.Key}
	default:
		parts = []string{"route", c.policy.Name, route.Name}
	}
	parts = append(parts, string(algorithmOf(spec)), snapshot.FormatPeriod(limit.Period), limit.CostFrom.String(),
		fmt.Sprintf("client=%t shadow=%t pod=%t", limit.PerClient, limit.Shadow, limit.PerPod))
	for _, source := range limit.By {
		parts = append(parts, "by "+source.String())
	}
	for _, status := range limit.CountOnly {
		parts = append(parts, fmt.Sprintf("only %d-%d", status.From, status.To))
	}
	limit.Counter = hash(parts...)

	// Limits of one route that name the same counter are told apart by their order.
	for twin := 0; ; twin++ {
		limit.ID = hash(c.policy.Name, route.Name, strconv.FormatUint(limit.Counter, 16), strconv.Itoa(twin))
		if !slices.ContainsFunc(route.Limits, func(earlier snapshot.Limit) bool { return earlier.ID == limit.ID }) {
			return
		}
	}
}

func hash(parts ...string) uint64 {
	var text []byte
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:])
}
