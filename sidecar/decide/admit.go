package decide

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// maxTries bounds how often edits can send one request back to be matched again.
const maxTries = 4

// Admit reports whether the request may go on to the app, once it is time for it to. If not,
// the exchange holds the response.
func (e *Exchange) Admit(port uint16, framing Framing) bool {
	for range maxTries {
		e.ticket.Asks, e.limits = e.ticket.Asks[:0], e.limits[:0]
		rules := e.decider.rules.Load().port(port)
		if rules == nil {
			return true
		}
		matched := rules.table.Match(&e.Request)
		if size := e.WorkingBytes(); size > freeWorkingBytes && !e.payForHead(size) {
			return false
		}
		if len(matched) == 0 {
			return true
		}
		e.style = matched[0].Policy.ResponseHeaders
		for _, m := range matched {
			if !e.gather(&rules.routes[m.Index], framing) {
				e.repay()
				return false
			}
		}
		e.repay()
		deferral, deferring := DeferralOf(&e.Request, matched)
		switch {
		case deferral == Undeferrable:
			e.Fail(http.StatusBadRequest, "This route defers its requests, which a gRPC call or a tunnel cannot be.")
			return false
		case deferral == DeferredAlways, deferral == DeferredOverLimit && e.decider.waiting.any(e.ticket.Asks):
			e.store(deferring, port, framing)
			return false
		}
		e.take(framing)
		switch {
		case e.ticket.Outdated:
		case deferral == DeferredOverLimit && MayWait(&e.ticket):
			e.store(deferring, port, framing)
			return false
		default:
			return e.conclude()
		}
	}
	e.Fail(http.StatusServiceUnavailable, "The limits changed while the request was being counted. Try again.")
	return false
}

// gather adds the asks of a route to the ticket. It reports false if it has answered the request instead.
func (e *Exchange) gather(rt *route, framing Framing) bool {
	if rt.readsBody && !e.loadBody(rt, framing) {
		return false
	}
	for i, ask := range e.Asks(rt.Route, len(e.limits), &e.decider.facts) {
		lim := &rt.limits[i]
		if ask.Uncountable == nil {
			e.addAsk(lim, &ask.Key)
			continue
		}
		lim.tally.refuse(e.decider.log, lim.Shadow, wire.Key{})
		if !lim.Shadow {
			e.refuseUncountable(lim, ask.Uncountable)
			return false
		}
	}
	return true
}

func (e *Exchange) addAsk(lim *limit, key *match.Key) {
	// A pod behind two Services of one policy has its routes twice.
	if slices.ContainsFunc(e.ticket.Asks, func(ask quota.Ask) bool { return ask.Limit.ID == lim.ID && ask.Key == key.Hash }) {
		return
	}
	e.ticket.Asks = append(e.ticket.Asks, quota.Ask{Limit: &lim.Limit, Key: key.Hash, Tier: key.Tier, NoBan: key.Missing})
	e.limits = append(e.limits, lim)
	if sampler := e.decider.sampler.Load(); sampler != nil {
		sampler.see(lim, key)
	}
}

func (e *Exchange) refuseUncountable(lim *limit, cause error) {
	var sources []string
	for _, source := range lim.By {
		sources = append(sources, source.String())
	}
	what := " for " + strings.Join(sources, " and ") + ", by which the limit " + lim.Name + " counts."
	var response canned
	if errors.Is(cause, match.ErrMissingValue) {
		response = cannedRefusal(&lim.route.Refusal, lim.Name, "The request needs a valid value"+what)
	} else {
		response = cannedRefusal(&snapshot.Refusal{Status: http.StatusBadRequest}, lim.Name, "Send at most 8 different values"+what)
		response.grpcCode = grpcInvalidArgument
	}
	e.answer(&response, lim.route.Refusal.CORSOrigins, 0)
}

// conclude turns the ticket's answers into the verdict.
func (e *Exchange) conclude() bool {
	refusing := e.longestRefusal()
	for i := range e.ticket.Asks {
		switch ask, tally := &e.ticket.Asks[i], e.limits[i].tally; {
		case ask.Over():
			tally.refuse(e.decider.log, ask.Limit.Shadow, ask.Key)
		case refusing < 0:
			tally.passed.Add(1)
		}
	}
	if refusing < 0 {
		e.describeQuota(e.tightest())
		e.openTab()
		return true
	}
	ask, lim := &e.ticket.Asks[refusing], e.limits[refusing]
	if ask.Basis == quota.Denied {
		e.answer(&unavailable, lim.route.Refusal.CORSOrigins, ask.Wait)
		return false
	}
	e.describeQuota(refusing)
	e.answer(&lim.refusal, lim.route.Refusal.CORSOrigins, max(ask.Wait, 1))
	return false
}

// longestRefusal returns the ask that refuses the request for longest, or -1 if none does.
func (e *Exchange) longestRefusal() int {
	longest, asks := -1, e.ticket.Asks
	for i := range asks {
		if asks[i].Refuses() && (longest < 0 || asks[i].Wait > asks[longest].Wait) {
			longest = i
		}
	}
	return longest
}
