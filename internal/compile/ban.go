package compile

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

func (c *compiler) ban(at *field.Path, spec *v1alpha1.Limit, limit *snapshot.Limit) {
	if spec.Ban == nil {
		return
	}
	at = at.Child("ban")
	limit.Ban.Duration = parsed(c, at.Child("duration"), string(spec.Ban.Duration), snapshot.ParsePeriod)
	limit.Ban.Max = limit.Ban.Duration
	if spec.Ban.Max != "" {
		limit.Ban.Max = c.duration(at.Child("max"), spec.Ban.Max, max(limit.Ban.Duration, time.Millisecond), snapshot.MaxPeriod)
	}
	switch {
	case !limit.PerClient && len(spec.By) == 0:
		c.forbidden(at, "all clients share this counter, so a ban would shut out everyone: use keyType RouteIP, IP or KeyIP, or set by")
	case limit.PerPod:
		c.forbidden(at, "bans are kept in Redis, which scope: Pod does not use: remove one of the two")
	case spec.MaxDelay != "":
		c.forbidden(at, "maxDelay holds a request over the limit, and ban punishes it: remove one of the two")
	default:
		c.notForConcurrency(at, limit, "requests in flight are not settled charges")
	}
}
