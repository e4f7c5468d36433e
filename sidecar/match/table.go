package match

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"weir.dev/weir/internal/snapshot"
)

// Route is a route with the policy and Service that it came from.
type Route struct {
	*snapshot.Route
	Policy  *snapshot.Policy
	Service *snapshot.Service
	// Index is the route's place in its table.
	Index int
}

// Table holds the routes of one port.
type Table struct {
	// Routes are in order of precedence: the most specific path, then the oldest policy, then its name.
	Routes []*Route
	root   node
}

// node is a segment of a path, so that matching takes no longer for more routes.
type node struct {
	literals      map[string]*node
	param         *node
	exact, prefix []*Route
}

// NewTable gathers the routes of the assignment's policies that cover the port.
func NewTable(assignment *snapshot.Assignment, port uint16) *Table {
	t := &Table{}
	for s := range assignment.Services {
		service := &assignment.Services[s]
		for p := range service.Policies {
			policy := &service.Policies[p]
			if !policy.Covers(port, assignment.NamedPorts) {
				continue
			}
			for r := range policy.Routes {
				t.Routes = append(t.Routes, &Route{Route: &policy.Routes[r], Policy: policy, Service: service})
			}
		}
	}
	slices.SortStableFunc(t.Routes, byPrecedence)
	for i, route := range t.Routes {
		route.Index = i
		t.root.add(route)
	}
	return t
}

func byPrecedence(a, b *Route) int {
	switch {
	case a.Path.MoreSpecific(&b.Path):
		return -1
	case b.Path.MoreSpecific(&a.Path):
		return 1
	default:
		return cmp.Or(cmp.Compare(a.Policy.Created, b.Policy.Created), strings.Compare(a.Policy.Name, b.Policy.Name))
	}
}

func (n *node) add(route *Route) {
	for _, segment := range route.Path.Segments {
		if segment.Param != "" {
			n.param = cmp.Or(n.param, &node{})
			n = n.param
			continue
		}
		if n.literals == nil {
			n.literals = map[string]*node{}
		}
		n.literals[segment.Literal] = cmp.Or(n.literals[segment.Literal], &node{})
		n = n.literals[segment.Literal]
	}
	if route.Path.Prefix {
		n.prefix = append(n.prefix, route)
	} else {
		n.exact = append(n.exact, route)
	}
}

// Match returns the request's routes, in order of precedence. They are valid until its next Match.
func (t *Table) Match(r *Request) []*Route {
	r.readTarget()
	r.routes = r.routes[:0]
	for _, reading := range r.readings {
		r.routes = t.root.collect(r.routes, reading)
	}
	if len(r.routes) > 1 {
		slices.SortFunc(r.routes, func(a, b *Route) int { return a.Index - b.Index })
		r.routes = slices.Compact(r.routes)
	}
	r.routes = slices.DeleteFunc(r.routes, func(route *Route) bool { return !r.meets(route) })
	return r.routes
}

func (n *node) collect(found []*Route, segments [][]byte) []*Route {
	found = append(found, n.prefix...)
	if len(segments) == 0 {
		return append(found, n.exact...)
	}
	if next := n.literals[string(segments[0])]; next != nil {
		found = next.collect(found, segments[1:])
	}
	if n.param != nil {
		found = n.param.collect(found, segments[1:])
	}
	return found
}

func fits(pattern *snapshot.Pattern, segments [][]byte) bool {
	if len(segments) < len(pattern.Segments) || (!pattern.Prefix && len(segments) > len(pattern.Segments)) {
		return false
	}
	for i, want := range pattern.Segments {
		if want.Param == "" && want.Literal != string(segments[i]) {
			return false
		}
	}
	return true
}

// meets tests all but the route's path.
func (r *Request) meets(route *Route) bool {
	if len(route.Methods) > 0 && !slices.ContainsFunc(route.Methods, func(method string) bool { return EqualFold(r.Method, method) }) {
		return false
	}
	for i := range route.Headers {
		if !r.hasHeader(&route.Headers[i]) {
			return false
		}
	}
	return (len(route.Hosts) == 0 || r.hasHost(route.Hosts)) && (len(route.Except) == 0 || !r.excepted(route.Except))
}

func (r *Request) excepted(patterns []snapshot.Pattern) bool {
	for _, reading := range r.readings {
		if !slices.ContainsFunc(patterns, func(pattern snapshot.Pattern) bool { return fits(&pattern, reading) }) {
			return false
		}
	}
	return true
}

func (r *Request) hasHeader(want *snapshot.HeaderMatch) bool {
	if want.Absent {
		return Value(r.Fields, want.Name) == nil
	}
	for i := range r.Fields {
		field := &r.Fields[i]
		if !field.resembles(want.Name) || len(field.Value) == 0 {
			continue
		}
		if want.Value == nil || string(field.Value) == *want.Value {
			return true
		}
		for token := range Tokens(field.Value) {
			if string(token) == *want.Value {
				return true
			}
		}
	}
	return false
}

func (r *Request) hasHost(patterns []string) bool {
	hosts := valueSet{request: r, start: len(r.values), folds: true}
	hosts.addHosts()
	for _, host := range hosts.list() {
		for _, pattern := range patterns {
			suffix, wild := strings.CutPrefix(pattern, "*")
			if string(host) == pattern || (wild && bytes.HasSuffix(host, []byte(suffix))) {
				return true
			}
		}
	}
	return false
}
