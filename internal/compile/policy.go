package compile

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

const (
	defaultMaxBodyBytes   = 1 << 20
	defaultFailureTimeout = 250 * time.Millisecond
	minFailureTimeout     = 10 * time.Millisecond
	maxFailureTimeout     = 10 * time.Second
)

var specPath = field.NewPath("spec")

// compiler compiles one policy for one Service, and gathers every error on the way.
type compiler struct {
	policy  *v1alpha1.RateLimitPolicy
	service string
	errs    field.ErrorList
	// The first fields, if any, that need spec.clientIP and spec.jwt.
	needsClientIP, needsJWT *field.Path
}

func compilePolicy(policy *v1alpha1.RateLimitPolicy, service string) (snapshot.Policy, field.ErrorList) {
	c := &compiler{policy: policy, service: service}
	spec := &policy.Spec
	compiled := snapshot.Policy{
		Name:            policy.Name,
		UID:             string(policy.UID),
		Generation:      policy.Generation,
		Created:         max(policy.CreationTimestamp.Unix(), 0),
		MaxBodyBytes:    cmp.Or(spec.MaxBodyBytes, defaultMaxBodyBytes),
		ResponseHeaders: cmp.Or(snapshot.HeaderStyle(spec.ResponseHeaders), snapshot.HeadersXRateLimit),
		FailureMode:     cmp.Or(snapshot.FailureMode(spec.FailureMode), snapshot.FailLocal),
		FailureTimeout:  defaultFailureTimeout,
	}
	if spec.FailureTimeout != "" {
		compiled.FailureTimeout = c.duration(specPath.Child("failureTimeout"), spec.FailureTimeout, minFailureTimeout, maxFailureTimeout)
	}
	for i, ref := range spec.TargetRefs {
		if len(validation.IsDNS1123Label(ref.Name)) > 0 {
			c.invalid(specPath.Child("targetRefs").Index(i).Child("name"), ref.Name,
				"use the bare name of a Service in the policy's namespace: lower-case letters, digits and -")
		}
	}
	compiled.Routes = c.routes()
	compiled.ClientIP = c.clientIP()
	compiled.JWT = c.jwt()
	if len(c.errs) == 0 {
		c.errs = bucketClaims{}.add(&compiled, nil)
	}
	return compiled, c.errs
}

func (c *compiler) invalid(at *field.Path, value, fix string) {
	c.errs = append(c.errs, field.Invalid(at, value, fix))
}

func (c *compiler) required(at *field.Path, fix string) {
	c.errs = append(c.errs, field.Required(at, fix))
}

func (c *compiler) forbidden(at *field.Path, fix string) {
	c.errs = append(c.errs, field.Forbidden(at, fix))
}

// parsed runs one of snapshot's parsers, whose errors are worded as fixes.
func parsed[T snapshot.Pattern | snapshot.Source | snapshot.Status | time.Duration](
	c *compiler, at *field.Path, text string, parse func(string) (T, error),
) T {
	value, err := parse(text)
	if err != nil {
		c.invalid(at, text, err.Error())
	}
	return value
}

func (c *compiler) duration(at *field.Path, text v1alpha1.Duration, shortest, longest time.Duration) time.Duration {
	length := parsed(c, at, string(text), snapshot.ParsePeriod)
	if length != 0 && (length < shortest || length > longest) {
		c.invalid(at, string(text), fmt.Sprintf("use a length from %s to %s", snapshot.FormatPeriod(shortest), snapshot.FormatPeriod(longest)))
	}
	return length
}

func (c *compiler) headerName(at *field.Path, name string) string {
	if !httpguts.ValidHeaderFieldName(name) {
		c.invalid(at, name, "use a header name of letters, digits, - and _, with no colon or space")
	}
	return strings.ToLower(name)
}

func (c *compiler) cidr(at *field.Path, text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		c.invalid(at, text, "use a CIDR such as 10.0.0.0/8 or fd00::/8, or one address")
	}
	return prefix.Masked()
}
