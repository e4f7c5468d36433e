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

// admitDeferring is the rest of Admit for a route that defers. If the ticket is outdated, it has decided nothing.
func (e *Exchange) admitDeferring(rt *match.Route, port uint16, framing Framing) (passes bool) {
	e.ticket.Outdated = false
	// The caller of one of these has no use for a 202.
	live := isGRPC(match.Value(e.Fields, "content-type")) || string(e.Method) == http.MethodConnect
	switch {
	case e.Preflight():
		live = true
	case live && rt.Defer.Always:
		e.Fail(http.StatusBadRequest, "This route defers its requests, which a gRPC call or a tunnel cannot be.")
		return false
	case !live && (rt.Defer.Always || e.decider.waiting.any(e.ticket.Asks)):
		e.store(rt, port, framing)
		return false
	}
	e.take(framing)
	if e.ticket.Outdated {
		return false
	}
	if live || !e.ticket.Refused() || slices.ContainsFunc(e.ticket.Asks, refusesOutright) {
		return e.conclude()
	}
	e.store(rt, port, framing)
	return false
}

// refusesOutright reports whether the ask refuses for another reason than a spent quota.
func refusesOutright(ask quota.Ask) bool {
	return ask.Refuses() && (ask.Code == wire.Banned || ask.Basis == quota.Denied || ask.Cost() > ask.Quota().Burst)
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
