package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

// longestHold bounds maxDelay.
const longestHold = time.Minute

// limit compiles the next limit of route, which holds those before it.
func (c *compiler) limit(at *field.Path, spec *v1alpha1.Limit, route *snapshot.Route) snapshot.Limit {
	limit := snapshot.Limit{
		OnMissing: cmp.Or(snapshot.OnMissing(spec.OnMissing), snapshot.MissingShared),
		PerPod:    spec.Scope == v1alpha1.ScopePod,
		Shadow:    cmp.Or(spec.Mode, c.policy.Spec.Mode) == v1alpha1.ModeShadow,
	}
	c.algorithm(at, spec, &limit)
	c.key(at, spec, route, &limit)
	for i := range spec.Overrides {
		limit.Overrides = append(limit.Overrides, c.override(at.Child("overrides").Index(i), &spec.Overrides[i], spec, route))
	}
	c.cost(at, spec, &limit)
	c.ban(at, spec, &limit)
	limit.Name = c.limitName(at.Child("name"), spec.Name, route, &limit)
	c.identify(spec, route, &limit)
	return limit
}

func algorithmOf(spec *v1alpha1.Limit) v1alpha1.Algorithm {
	if spec.Scope == v1alpha1.ScopePod {
		return cmp.Or(spec.Algorithm, v1alpha1.TokenBucket)
	}
	return cmp.Or(spec.Algorithm, v1alpha1.FixedWindow)
}

func (c *compiler) algorithm(at *field.Path, spec *v1alpha1.Limit, limit *snapshot.Limit) {
	algorithm := algorithmOf(spec)
	limit.Algorithm = snapshot.Algorithm(algorithm)
	limit.Quota = c.quota(at, spec, spec.Count, spec.Burst)
	if algorithm == v1alpha1.LeakyBucket {
		limit.Algorithm = snapshot.TokenBucket
		if spec.MaxDelay == "" {
			c.required(at.Child("maxDelay"), "a LeakyBucket spaces requests by holding them: say for how long at most, such as maxDelay: 2s, or use TokenBucket")
		}
	}
	if limit.PerPod && limit.Algorithm != snapshot.TokenBucket {
		c.invalid(at.Child("algorithm"), string(algorithm), "scope: Pod is a bucket in each sidecar: use TokenBucket or LeakyBucket, or remove scope")
	}
	switch {
	case algorithm == v1alpha1.Concurrency && spec.Period != "":
		c.forbidden(at.Child("period"), "Concurrency counts the requests in flight, not those of a period: remove it")
	case algorithm == v1alpha1.Concurrency:
	case spec.Period == "":
		c.required(at.Child("period"), "say over how long count applies, such as period: 1m")
	default:
		limit.Period = parsed(c, at.Child("period"), string(spec.Period), snapshot.ParsePeriod)
	}
	if spec.MaxDelay != "" {
		limit.MaxDelay = c.duration(at.Child("maxDelay"), spec.MaxDelay, time.Millisecond, longestHold)
	}
}

// quota serves a limit and its overrides, whose burst falls back on the limit's.
func (c *compiler) quota(at *field.Path, spec *v1alpha1.Limit, count, burst int64) snapshot.Quota {
	algorithm := algorithmOf(spec)
	if burst != 0 && algorithm != v1alpha1.TokenBucket {
		c.forbidden(at.Child("burst"), fmt.Sprintf("%s has no burst: remove it, or set algorithm: TokenBucket", algorithm))
	}
	switch {
	case count == 0:
		if burst != 0 {
			c.forbidden(at.Child("burst"), "a count of 0 refuses every request: remove burst, or raise count")
		}
		return snapshot.Quota{}
	case algorithm == v1alpha1.LeakyBucket:
		return snapshot.Quota{Count: count, Burst: 1}
	default:
		return snapshot.Quota{Count: count, Burst: cmp.Or(burst, spec.Burst, count)}
	}
}

func (c *compiler) key(at *field.Path, spec *v1alpha1.Limit, route *snapshot.Route, limit *snapshot.Limit) {
	named := spec.KeyType == v1alpha1.KeyTypeKey || spec.KeyType == v1alpha1.KeyTypeKeyIP
	if named && spec.Key == "" {
		c.required(at.Child("key"), fmt.Sprintf("keyType %s shares a named counter: name it, such as key: my-api", spec.KeyType))
	} else if !named && spec.Key != "" {
		c.forbidden(at.Child("key"), "only keyType Key and KeyIP name a counter: set one of them, or remove key (to count by a header, use by: [header.NAME])")
	}
	limit.PerClient = slices.Contains([]v1alpha1.KeyType{v1alpha1.KeyTypeRouteIP, v1alpha1.KeyTypeIP, v1alpha1.KeyTypeKeyIP}, spec.KeyType)
	if limit.PerClient {
		c.needsClientIP = cmp.Or(c.needsClientIP, at.Child("keyType"))
	}
	for i, text := range spec.By {
		at := at.Child("by").Index(i)
		if text == string(snapshot.SourceIP) {
			c.invalid(at, text, "to count each client apart, use keyType RouteIP, IP or KeyIP")
			continue
		}
		source := c.source(at, text, route)
		if source.Kind != "" && slices.Contains(limit.By, source) {
			c.invalid(at, text, "this source is listed twice: remove one")
		}
		limit.By = append(limit.By, source)
	}
	slices.SortFunc(limit.By, func(a, b snapshot.Source) int { return cmp.Compare(a.String(), b.String()) })
	if spec.OnMissing != "" && len(spec.By) == 0 {
		c.forbidden(at.Child("onMissing"), "it applies to the values in by: set by, or remove it")
	}
}

// source compiles a source of the request, and notes what the policy must have for it.
func (c *compiler) source(at *field.Path, text string, route *snapshot.Route) snapshot.Source {
	source := parsed(c, at, text, snapshot.ParseSource)
	switch {
	case source.Kind == snapshot.SourceIP:
		c.needsClientIP = cmp.Or(c.needsClientIP, at)
	case source.Kind == snapshot.SourceJWT:
		c.needsJWT = cmp.Or(c.needsJWT, at)
	case source.Kind == snapshot.SourceParam && route.Path.ParamIndex(source.Name) < 0:
		c.invalid(at, text, fmt.Sprintf("the route's path has no {%s}: add it as a segment, or correct the name", source.Name))
	}
	return source
}

func (c *compiler) limitName(at *field.Path, stated string, route *snapshot.Route, limit *snapshot.Limit) string {
	taken := func(name string) bool {
		return slices.ContainsFunc(route.Limits, func(earlier snapshot.Limit) bool { return earlier.Name == name })
	}
	if stated != "" {
		if taken(stated) {
			c.invalid(at, stated, "another limit of the route has this name: give each its own")
		}
		return c.name(at, stated)
	}
	stem := route.Name + "-" + cmp.Or(snapshot.FormatPeriod(limit.Period), "concurrency")
	name := stem
	for n := 2; taken(name); n++ {
		name = stem + "-" + strconv.Itoa(n)
	}
	return name
}
