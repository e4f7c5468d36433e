package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

func (c *compiler) cost(at *field.Path, spec *v1alpha1.Limit, limit *snapshot.Limit) {
	cost := cmp.Or(spec.Cost, &v1alpha1.Cost{})
	limit.Cost = cmp.Or(cost.Fixed, 1)
	for tier := range uint8(len(limit.Overrides) + 1) {
		if most := limit.Tier(tier).Burst; most > 0 && limit.Cost > most {
			c.invalid(at.Child("cost", "fixed"), strconv.FormatInt(limit.Cost, 10),
				fmt.Sprintf("no request could pass, as the limit or one of its overrides allows %d at once: lower the cost, or raise count or burst", most))
			break
		}
	}
	if cost.FromResponse != "" {
		at := at.Child("cost", "fromResponse")
		source, err := snapshot.ParseSource(cost.FromResponse)
		if err != nil || (source.Kind != snapshot.SourceHeader && source.Kind != snapshot.SourceBody) {
			c.invalid(at, cost.FromResponse, "use header.NAME, or a field of a JSON body such as body.usage.total_tokens")
		}
		limit.CostFrom = source
		c.correctedLater(at, spec, limit)
	}
	for i, outcome := range spec.CountOnly {
		limit.CountOnly = append(limit.CountOnly, parsed(c, at.Child("countOnly").Index(i), string(outcome), snapshot.ParseStatus))
	}
	if len(limit.CountOnly) > 0 {
		slices.SortFunc(limit.CountOnly, func(a, b snapshot.Status) int { return cmp.Or(a.From-b.From, a.To-b.To) })
		limit.CountOnly = slices.Compact(limit.CountOnly)
		c.correctedLater(at.Child("countOnly"), spec, limit)
	}
}

// correctedLater refuses a field that corrects a charge after the response, where the algorithm cannot.
func (c *compiler) correctedLater(at *field.Path, spec *v1alpha1.Limit, limit *snapshot.Limit) {
	if spec.Algorithm == v1alpha1.LeakyBucket {
		c.forbidden(at, "a LeakyBucket gives each request its turn before the response is known, and cannot take a turn back: remove it, or use TokenBucket")
	}
	c.notForConcurrency(at, limit, "a slot is free once the response has ended")
}

func (c *compiler) notForConcurrency(at *field.Path, limit *snapshot.Limit, because string) {
	if limit.Algorithm == snapshot.Concurrency {
		c.forbidden(at, "it has no effect on Concurrency, as "+because+": remove it, or use another algorithm")
	}
}
