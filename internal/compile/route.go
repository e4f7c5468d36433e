package compile

import (
	"cmp"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

var (
	nameSyntax = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)
	hostSyntax = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)
)

var knownMethods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY", "PURGE", "LINK", "UNLINK",
	"PROPFIND", "PROPPATCH", "MKCOL", "MKCALENDAR", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "ACL",
}

func (c *compiler) routes() []snapshot.Route {
	spec := &c.policy.Spec
	refusal := c.refusal(specPath.Child("refusal"), spec.Refusal)
	var routes []snapshot.Route
	for i := range spec.Routes {
		at, route := specPath.Child("routes").Index(i), &spec.Routes[i]
		if slices.ContainsFunc(routes, func(earlier snapshot.Route) bool { return earlier.Name == route.Name }) {
			c.invalid(at.Child("name"), route.Name, "another route has this name: give each its own")
		}
		compiled := c.matcher(at, route)
		compiled.Refusal = refusal
		if route.Refusal != nil {
			compiled.Refusal = c.refusal(at.Child("refusal"), route.Refusal)
		}
		for j := range route.Limits {
			compiled.Limits = append(compiled.Limits, c.limit(at.Child("limits").Index(j), &route.Limits[j], &compiled))
		}
		compiled.Defer = c.deferral(at, route)
		routes = append(routes, compiled)
	}
	return routes
}

// matcher compiles the parts of a route that select requests.
func (c *compiler) matcher(at *field.Path, route *v1alpha1.Route) snapshot.Route {
	compiled := snapshot.Route{
		Name: c.name(at.Child("name"), route.Name),
		Path: parsed(c, at.Child("path"), cmp.Or(route.Path, "/*"), snapshot.ParsePattern),
	}
	for i, path := range route.Except {
		compiled.Except = append(compiled.Except, parsed(c, at.Child("except").Index(i), path, snapshot.ParsePattern))
	}
	for i, method := range route.Methods {
		// A misspelt method would match nothing, and so limit nothing.
		if !slices.Contains(knownMethods, strings.ToUpper(method)) {
			c.invalid(at.Child("methods").Index(i), method, "list HTTP methods one by one, such as [GET, POST], or remove methods to match all")
		}
		compiled.Methods = append(compiled.Methods, strings.ToUpper(method))
	}
	if slices.Contains(compiled.Methods, http.MethodGet) {
		compiled.Methods = append(compiled.Methods, http.MethodHead)
	}
	for i, host := range route.Hosts {
		compiled.Hosts = append(compiled.Hosts, c.host(at.Child("hosts").Index(i), host))
	}
	for i, header := range route.Headers {
		compiled.Headers = append(compiled.Headers, c.headerMatch(at.Child("headers").Index(i), header))
	}
	return compiled
}

func (c *compiler) name(at *field.Path, name string) string {
	if !nameSyntax.MatchString(name) {
		c.invalid(at, name, "use letters, digits, -, _ and ., starting with a letter or digit")
	}
	return name
}

func (c *compiler) host(at *field.Path, host string) string {
	bare := strings.ToLower(strings.Trim(strings.TrimSuffix(host, "."), "[]"))
	if _, err := netip.ParseAddr(bare); err != nil && !hostSyntax.MatchString(bare) {
		c.invalid(at, host, "use a name such as shop.example.com or *.example.com, in ASCII, with no scheme, port or path")
	}
	return bare
}

func (c *compiler) headerMatch(at *field.Path, header v1alpha1.HeaderMatch) snapshot.HeaderMatch {
	compiled := snapshot.HeaderMatch{Name: c.headerName(at.Child("name"), string(header.Name))}
	switch {
	case header.Value != nil && header.Present != nil:
		c.forbidden(at.Child("present"), "set only one of value and present")
	case header.Value != nil:
		compiled.Value = new(strings.TrimSpace(string(*header.Value)))
		if *compiled.Value == "" || !httpguts.ValidHeaderFieldValue(*compiled.Value) {
			c.invalid(at.Child("value"), string(*header.Value), "use one line of text; to match a missing or empty header, write present: false")
		}
	case header.Present != nil:
		compiled.Absent = !*header.Present
	default:
		c.required(at.Child("value"), "set value, or present: true or false")
	}
	return compiled
}
