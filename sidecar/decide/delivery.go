package decide

import (
	"net/http"
	"time"

	"weir.dev/weir/internal/wire"
)

const (
	// headStart is how long a counter that has room again is kept for the stored requests that waited for it.
	headStart = 500 * time.Millisecond
	// longestPostponement lets an edit or a reset reach the requests that wait for a long period.
	longestPostponement = time.Minute
)

// Turn says when a stored request may be delivered.
type Turn struct {
	// Wait is 0 if the request may go now, and has been charged.
	Wait time.Duration
	// Shared says that the rest of its queue would have to wait too.
	Shared bool
	// Refused, unless 0, is the status that it would get however long it waited.
	Refused int
}

// storedBody is the Framing of a stored request.
type storedBody []byte

func (b storedBody) ReadBody(most int) ([]byte, error) {
	if len(b) > most {
		return nil, ErrBodyTooLarge
	}
	return b, nil
}

func (storedBody) Gone() <-chan struct{} { return nil }

// AdmitStored is Admit for a request that was deferred. It never holds the request, and starts no ban.
func (e *Exchange) AdmitStored(port uint16, body []byte) Turn {
	e.ticket.Asks, e.limits = e.ticket.Asks[:0], e.limits[:0]
	if rules := e.decider.rules.Load().port(port); rules != nil {
		for _, m := range rules.table.Match(&e.Request) {
			if !e.gather(&rules.routes[m.Index], storedBody(body)) {
				e.repay()
				if e.Status == http.StatusServiceUnavailable {
					return Turn{Wait: time.Second}
				}
				return Turn{Refused: e.Status}
			}
		}
	}
	e.repay()
	if len(e.limits) == 0 {
		return Turn{}
	}
	for i := range e.ticket.Asks {
		e.ticket.Asks[i].NoBan = true
	}
	e.ticket.MayDelay = false
	e.decider.quota.Take(&e.ticket)
	if e.ticket.Outdated {
		return Turn{Wait: recheckEvery}
	}
	refusing := e.longestRefusal()
	if refusing < 0 {
		e.conclude()
		return Turn{}
	}
	ask, lim := &e.ticket.Asks[refusing], e.limits[refusing]
	turn := Turn{
		Wait:   min(max(ask.Wait, time.Millisecond), longestPostponement),
		Shared: !lim.Split() && len(lim.Overrides) == 0 && lim.route.Defer != nil,
	}
	if ask.Code == wire.OverForNow {
		turn.Wait = min(turn.Wait, recheckEvery)
	}
	e.decider.waiting.add(ask, turn.Wait+headStart)
	return turn
}
