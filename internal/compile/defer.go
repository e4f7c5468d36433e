package compile

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

const (
	longestDelay           = 7 * 24 * time.Hour
	defaultAttempts        = 10
	defaultMaxPending      = 10_000
	defaultMaxPendingBytes = 64 << 20
)

// deferral compiles a route's defer. In shadow mode there is none, as no response may change.
func (c *compiler) deferral(at *field.Path, route *v1alpha1.Route) *snapshot.Defer {
	spec := route.Defer
	if len(route.Limits) == 0 && (spec == nil || spec.When == v1alpha1.DeferOverLimit) {
		c.required(at.Child("limits"), "add a limit, such as {count: 100, period: 1m}; only a route with defer: {when: Always} needs none")
	}
	if spec == nil {
		return nil
	}
	at = at.Child("defer")
	compiled := &snapshot.Defer{
		Always: spec.When == v1alpha1.DeferAlways,
		Retry: snapshot.Retry{
			Attempts: int(ptr.Deref(spec.Attempts, defaultAttempts)),
			Interval: c.duration(at.Child("interval"), cmp.Or(spec.Interval, "10s"), time.Millisecond, snapshot.MaxInterval),
			Doubles:  spec.Backoff == v1alpha1.BackoffExponential,
		},
		MaxPending:      ptr.Deref(spec.MaxPending, defaultMaxPending),
		MaxPendingBytes: ptr.Deref(spec.MaxPendingBytes, defaultMaxPendingBytes),
	}
	if spec.Delay != "" && spec.Delay != "0s" {
		compiled.Delay = c.duration(at.Child("delay"), spec.Delay, time.Millisecond, longestDelay)
	}
	if c.policy.Spec.Mode == v1alpha1.ModeShadow {
		return nil
	}
	return compiled
}
