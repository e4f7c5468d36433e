// Package dryrun works out what Weir would do with requests that were never sent: one that a
// person describes, or those of an access log. It uses the sidecar's rules and the store's script.
package dryrun

import (
	"net/netip"
	"slices"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/decide/token"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// Gather appends what the routes that a request matched ask of it.
func Gather(asks []match.Ask, routes []*match.Route, request *match.Request, facts match.Facts) []match.Ask {
	for _, route := range routes {
		for _, ask := range request.Asks(route, len(asks), facts) {
			asks = append(asks, ask)
		}
	}
	return asks
}

// Ticket returns the asks as the sidecar would prepare them, in the same order.
func Ticket(asks []match.Ask) *quota.Ticket {
	ticket := &quota.Ticket{MayDelay: true}
	for _, ask := range asks {
		ticket.Asks = append(ticket.Asks, quota.Ask{Limit: &quota.Limit{Limit: ask.Limit}, Key: ask.Key.Hash, Tier: ask.Key.Tier, NoBan: ask.Key.Missing})
	}
	ticket.Prepare()
	return ticket
}

// Table returns the routes of a Service on the pod's port of that name or number, or on any if port is zero.
func Table(service snapshot.Service, port snapshot.Port) *match.Table {
	service.Policies = slices.DeleteFunc(slices.Clone(service.Policies), func(policy snapshot.Policy) bool {
		return port != snapshot.Port{} && len(policy.Ports) > 0 && !slices.Contains(policy.Ports, port)
	})
	for i := range service.Policies {
		service.Policies[i].Ports = nil
	}
	return match.NewTable(&snapshot.Assignment{Services: []snapshot.Service{service}}, 0)
}

// Facts believes any token, as nothing is let in on its word.
type Facts struct {
	// Lookup, if set, names the pod that has an address.
	Lookup func(netip.Addr) wire.Caller
}

// Caller implements match.Facts.
func (f Facts) Caller(addr netip.Addr) wire.Caller {
	if f.Lookup == nil {
		return wire.Caller{}
	}
	return f.Lookup(addr)
}

// Claims implements match.Facts.
func (Facts) Claims(_ *snapshot.JWT, bearer []byte) string {
	return string(token.Unverified(string(bearer)))
}
