package decide

import (
	"strconv"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// shown reports whether a client may be told of the ask.
func shown(ask *quota.Ask) bool {
	return !ask.Limit.Shadow && (ask.Basis == quota.Shared || ask.Basis == quota.Local)
}

// tightest returns the ask with room for the fewest more requests, or -1 if there is none to show.
func (e *Exchange) tightest() int {
	best, asks := -1, e.ticket.Asks
	for i := range asks {
		if !shown(&asks[i]) {
			continue
		}
		if best < 0 {
			best = i
		} else if left, least := asks[i].Remaining/asks[i].Cost(), asks[best].Remaining/asks[best].Cost(); left < least || (left == least && asks[i].Reset > asks[best].Reset) {
			best = i
		}
	}
	return best
}

// describeQuota adds the lines that tell the client of one ask.
func (e *Exchange) describeQuota(index int) {
	if index < 0 {
		return
	}
	ask := &e.ticket.Asks[index]
	reset := ask.Reset
	if ask.Over() {
		reset = max(reset, ask.Wait)
	}
	switch e.style {
	case snapshot.HeadersXRateLimit:
		e.remaining = ask.Remaining
		e.Lines = appendNumber(e.Lines, "X-RateLimit-Limit", max(ask.Quota().Count, ask.Quota().Burst))
		e.Lines = appendNumber(e.Lines, "X-RateLimit-Remaining", ask.Remaining)
		e.Lines = appendNumber(e.Lines, "X-RateLimit-Reset", seconds(reset))
	case snapshot.HeadersIETF:
		e.Lines = appendItem(append(e.Lines, "RateLimit: "...), ask, ";r=", ask.Remaining)
		if ask.Limit.Algorithm != snapshot.Concurrency {
			e.Lines = strconv.AppendInt(append(e.Lines, ";t="...), seconds(reset), 10)
		}
		e.Lines = append(e.Lines, "\r\n"...)
		e.describePolicies()
	case snapshot.HeadersNone:
	}
}

// describePolicies lists each enforced limit once, whether or not the store was asked of it.
func (e *Exchange) describePolicies() {
	separator := "RateLimit-Policy: "
	for i := range e.ticket.Asks {
		ask := &e.ticket.Asks[i]
		if ask.Limit.Shadow || (i > 0 && e.limits[i] == e.limits[i-1]) {
			continue
		}
		e.Lines, separator = appendItem(append(e.Lines, separator...), ask, ";q=", ask.Quota().Count), ", "
		if ask.Limit.Algorithm == snapshot.Concurrency {
			e.Lines = append(e.Lines, `;qu="concurrent-requests"`...)
		} else if ask.Limit.Period%time.Second == 0 { // The draft has only whole seconds.
			e.Lines = strconv.AppendInt(append(e.Lines, ";w="...), seconds(ask.Limit.Period), 10)
		}
	}
	e.Lines = append(e.Lines, "\r\n"...)
}

// appendItem writes a limit's name, which needs no escaping, and one parameter.
func appendItem(lines []byte, ask *quota.Ask, parameter string, value int64) []byte {
	lines = append(append(append(lines, '"'), ask.Limit.Name...), '"')
	return strconv.AppendInt(append(lines, parameter...), value, 10)
}

// Supersedes reports whether a field of the app's response gives way to the Lines.
func (e *Exchange) Supersedes(field *match.Field) bool {
	return e.remaining >= 0 && match.HasPrefixFold(field.Name, "x-ratelimit-") &&
		(field.Is("x-ratelimit-limit") || field.Is("x-ratelimit-remaining") || field.Is("x-ratelimit-reset"))
}

// yieldToApp leaves the app's own quota headers standing if they are the tighter.
func (e *Exchange) yieldToApp(fields []match.Field) {
	if value := match.Value(fields, "x-ratelimit-remaining"); value != nil {
		if theirs, err := strconv.ParseInt(string(value), 10, 64); err == nil && theirs <= e.remaining {
			e.remaining, e.Lines = -1, e.Lines[:0]
		}
	}
}
