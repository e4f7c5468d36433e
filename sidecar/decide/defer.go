package decide

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// storeCopies is what it takes to send a request to the store, in copies of it.
const storeCopies = 3

// ErrQueueFull is the error of Keeper.Keep that means 429. Any other means 503.
var ErrQueueFull = errors.New("the queue is full")

// Keeper stores deferred requests.
type Keeper interface {
	// Keep returns nil once the request is stored.
	Keep(queue snapshot.Queue, id string, record *wire.Record) error
}

// UseKeeper must come before the first request.
func (d *Decider) UseKeeper(keeper Keeper) { d.keeper = keeper }

// Deferral is what the routes that a request matched say of deferring it.
type Deferral uint8

// The deferrals.
const (
	NotDeferred Deferral = iota
	DeferredOverLimit
	DeferredAlways
	// Undeferrable is a call that cannot wait, on a route that takes no other.
	Undeferrable
)

// DeferralOf returns the request's deferral, and unless that is NotDeferred the route that sets it.
func DeferralOf(r *match.Request, routes []*match.Route) (Deferral, *match.Route) {
	i := slices.IndexFunc(routes, func(rt *match.Route) bool { return rt.Defer != nil })
	if i < 0 || r.Preflight() {
		return NotDeferred, nil
	}
	// The caller of one of these has no use for a 202.
	live := isGRPC(match.Value(r.Fields, "content-type")) || string(r.Method) == http.MethodConnect
	switch always := routes[i].Defer.Always; {
	case live && always:
		return Undeferrable, routes[i]
	case live:
		return NotDeferred, nil
	case always:
		return DeferredAlways, routes[i]
	default:
		return DeferredOverLimit, routes[i]
	}
}

// MayWait reports whether only spent quotas refuse the ticket, so that it could pass later.
func MayWait(t *quota.Ticket) bool {
	return t.Refused() && !slices.ContainsFunc(t.Asks, func(ask quota.Ask) bool {
		return ask.Refuses() && (ask.Code == wire.Banned || ask.Basis == quota.Denied || ask.Cost() > ask.Quota().Burst)
	})
}

// store defers the request, and answers it.
func (e *Exchange) store(rt *match.Route, port uint16, framing Framing) {
	defer e.repay()
	most := int(min(rt.Policy.MaxBodyBytes, wire.MaxJobBody))
	body, err := framing.ReadBody(most)
	if err != nil {
		e.failBody(err, most)
		return
	}
	id := wire.NewJobID()
	record := wire.Record{Peer: e.Peer, Port: port, Retry: rt.Defer.Retry, Head: e.storedHead(id, len(body)), Body: body}
	if !e.pay(holdPrice + storeCopies*(len(record.Head)+len(body))) {
		e.failBusy()
		return
	}
	response, retryAfter := canned{}, time.Second
	switch err := e.decider.keeper.Keep(snapshot.QueueOf(rt.Service.Name, rt.Policy.Name, rt.Name), id, &record); {
	case err == nil:
		response.status, response.content, retryAfter = http.StatusAccepted, []byte(`{"id":"`+id+"\"}\n"), 0
		response.contentLines = appendNumber([]byte("Content-Type: application/json\r\nCache-Control: no-store\r\n"), "Content-Length", int64(len(response.content)))
	case errors.Is(err, ErrQueueFull):
		response = cannedFailure(http.StatusTooManyRequests, "Too many requests are waiting to be delivered. Try again later.")
	default:
		response = cannedFailure(http.StatusServiceUnavailable, "The request cannot be stored at the moment. Try again.")
	}
	e.answer(&response, rt.Refusal.CORSOrigins, retryAfter)
}

// ofConnection are the fields that describe the client's connection, and not its request.
var ofConnection = []string{"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "expect", "content-length"}

// storedHead returns the head to deliver. A client's own Idempotency-Key stands, as it also covers the client's retries.
func (e *Exchange) storedHead(id string, length int) []byte {
	head := fmt.Appendf(make([]byte, 0, 512), "%s %s HTTP/1.1\r\n", e.Method, e.Target)
	var cookies [][]byte
	for i := range e.Fields {
		switch field := &e.Fields[i]; {
		case field.Is("cookie"):
			cookies = append(cookies, field.Value) // HTTP/2 splits them.
		case len(field.Value) == 0 && (field.Is("idempotency-key") || field.Is("host")):
		case !slices.ContainsFunc(ofConnection, field.Is):
			head = appendLine(head, string(field.Name), string(field.Value))
		}
	}
	if cookies != nil {
		head = appendLine(head, "Cookie", string(bytes.Join(cookies, []byte("; "))))
	}
	if match.Value(e.Fields, "host") == nil {
		head = appendLine(head, "Host", "")
	}
	if match.Value(e.Fields, "idempotency-key") == nil {
		head = appendLine(head, "Idempotency-Key", id)
	}
	if length > 0 || (string(e.Method) != http.MethodGet && string(e.Method) != http.MethodHead) {
		head = appendNumber(head, "Content-Length", int64(length))
	}
	return append(head, "\r\n"...)
}
