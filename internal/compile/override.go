package compile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

var sha256Syntax = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

func (c *compiler) override(at *field.Path, spec *v1alpha1.Override, limit *v1alpha1.Limit, route *snapshot.Route) snapshot.Override {
	compiled := snapshot.Override{Unlimited: spec.Unlimited}
	switch {
	case spec.Unlimited && (spec.Count != nil || spec.Burst != 0):
		c.forbidden(at.Child("unlimited"), "set either unlimited or a count, not both")
	case spec.Count != nil:
		compiled.Quota = c.quota(at, limit, *spec.Count, spec.Burst)
	case !spec.Unlimited:
		c.required(at.Child("count"), "set count, or unlimited: true")
	}
	for _, source := range slices.Sorted(maps.Keys(spec.When)) {
		at := at.Child("when").Key(source)
		compiled.When = append(compiled.When, c.condition(at, c.source(at, source, route), spec.When[source]))
	}
	return compiled
}

func (c *compiler) condition(at *field.Path, source snapshot.Source, values v1alpha1.Values) snapshot.Condition {
	condition := snapshot.Condition{Source: source}
	for i, stated := range values {
		at, value := at.Index(i), strings.TrimSpace(string(stated))
		hash, hashed := strings.CutPrefix(value, "sha256:")
		switch {
		case source.Kind == snapshot.SourceIP:
			condition.CIDRs = append(condition.CIDRs, c.cidr(at, value))
		case hashed && !sha256Syntax.MatchString(hash):
			c.errs = append(c.errs, field.Invalid(at, field.OmitValueType{}, "put 64 hex digits after sha256:, as printed by: printf %s VALUE | sha256sum"))
		case hashed:
			condition.Hashes = append(condition.Hashes, strings.ToLower(hash))
		case value == "":
			c.invalid(at, value, "an empty value counts as missing and matches nothing: remove it, and see onMissing")
		case source.Kind == snapshot.SourceCaller && source.Name == snapshot.CallerServiceAccount && !strings.Contains(value, "/"):
			c.invalid(at, value, "any namespace can have an account of this name: write NAMESPACE/NAME")
		case source.Kind == snapshot.SourcePath:
			condition.Values = append(condition.Values, c.exactPath(at, value))
		case source.Kind == snapshot.SourceHost && strings.HasPrefix(value, "*."):
			c.invalid(at, value, "an override compares whole hosts: list each, or give them a route of their own")
		case source.Kind == snapshot.SourceHost:
			condition.Values = append(condition.Values, c.host(at, value))
		case source.IgnoresCase():
			condition.Values = append(condition.Values, string(snapshot.AppendFolded(nil, []byte(value))))
		default:
			condition.Values = append(condition.Values, value)
		}
	}
	return condition
}

// exactPath returns a path in the normal form that a request's is compared in.
func (c *compiler) exactPath(at *field.Path, text string) string {
	pattern := parsed(c, at, "/"+strings.TrimPrefix(text, "/"), snapshot.ParsePattern)
	literals := make([]string, len(pattern.Segments))
	for i, segment := range pattern.Segments {
		literals[i] = segment.Literal
	}
	if pattern.Prefix || slices.Contains(literals, "") {
		c.invalid(at, text, "an override compares whole paths, with no /* or {name}: list each, or give them a route of their own")
	}
	return "/" + strings.Join(literals, "/")
}
