package decide

import (
	"cmp"
	"context"
	"slices"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// maxPods keeps a share of a count within whole numbers.
const maxPods = 100_000

// rules is an assignment, laid out for deciding. It never changes.
type rules struct {
	ports []*portRules
	// otherPorts is for the policies that name no port, as in policy files.
	otherPorts  *portRules
	tallies     map[LimitName]*tally
	tokenChecks []*snapshot.JWT
	// inForce ends when the rules are replaced.
	inForce context.Context
	replace context.CancelFunc
}

type portRules struct {
	number uint16
	table  *match.Table
	// routes has the table's order.
	routes []route
}

type route struct {
	*match.Route
	limits    []limit
	readsBody bool
}

type limit struct {
	quota.Limit
	route     *route
	tally     *tally
	readsBody bool
	// refusal is what its refusals have in common.
	refusal canned
}

func newRules(assignment *snapshot.Assignment, earlier map[LimitName]*tally) *rules {
	r := &rules{tallies: map[LimitName]*tally{}}
	r.inForce, r.replace = context.WithCancel(context.Background())
	if assignment.Disabled {
		return r
	}
	r.otherPorts = r.newPort(assignment, 0, earlier)
	for _, service := range assignment.Services {
		for _, policy := range service.Policies {
			if policy.JWT != nil {
				r.tokenChecks = append(r.tokenChecks, policy.JWT)
			}
			for _, port := range policy.Ports {
				number := port.Resolve(assignment.NamedPorts)
				if number != 0 && r.port(number) == r.otherPorts {
					if covered := r.newPort(assignment, number, earlier); covered != nil {
						r.ports = append(r.ports, covered)
					}
				}
			}
		}
	}
	return r
}

// port returns nil if no policy covers the port.
func (r *rules) port(number uint16) *portRules {
	for _, port := range r.ports {
		if port.number == number {
			return port
		}
	}
	return r.otherPorts
}

func (r *rules) newPort(assignment *snapshot.Assignment, number uint16, earlier map[LimitName]*tally) *portRules {
	table := match.NewTable(assignment, number)
	if len(table.Routes) == 0 {
		return nil
	}
	port := &portRules{number: number, table: table, routes: make([]route, len(table.Routes))}
	for i, matched := range table.Routes {
		rt := &port.routes[i]
		rt.Route = matched
		pods := int64(min(max(assignment.ReadyPods[matched.Service.Name], 1), maxPods))
		for j := range matched.Limits {
			spec := &matched.Limits[j]
			rt.limits = append(rt.limits, limit{
				Limit:     quota.Limit{Limit: spec, FailureMode: matched.Policy.FailureMode, Timeout: matched.Policy.FailureTimeout, Pods: pods},
				route:     rt,
				tally:     r.tally(LimitName{matched.Policy.Name, matched.Name, spec.Name}, earlier),
				readsBody: readsBody(spec),
				refusal:   cannedRefusal(&matched.Refusal, spec.Name, "Too many requests under the limit "+spec.Name+"."),
			})
			rt.readsBody = rt.readsBody || rt.limits[j].readsBody
		}
	}
	return port
}

func (r *rules) tally(name LimitName, earlier map[LimitName]*tally) *tally {
	r.tallies[name] = cmp.Or(r.tallies[name], earlier[name], &tally{name: name})
	return r.tallies[name]
}

func readsBody(limit *snapshot.Limit) bool {
	sources := slices.Clone(limit.By)
	for _, override := range limit.Overrides {
		for _, condition := range override.When {
			sources = append(sources, condition.Source)
		}
	}
	return slices.ContainsFunc(sources, func(source snapshot.Source) bool { return source.Kind == snapshot.SourceBody })
}
