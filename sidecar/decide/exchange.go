package decide

import (
	"bytes"
	"errors"
	"iter"
	"sync"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// The errors of Framing.ReadBody that the client is told of. Any other means a malformed body.
var (
	ErrBodyTooLarge = errors.New("the body is too large")
	ErrBodyTooSlow  = errors.New("the body came too slowly")
	ErrBusy         = errors.New("there is no memory for the body")
)

// Framing is the protocol that a request came by.
type Framing interface {
	// ReadBody waits for the whole body, which it keeps to send on. It may be called again.
	ReadBody(most int) ([]byte, error)
	// Gone is closed if the client gives up the request. It may be nil.
	Gone() <-chan struct{}
}

// Exchange is one request and its response.
type Exchange struct {
	// Request is for the framing to fill in before Admit. Its Fields are free for other use after that.
	match.Request
	// Edited says that Admit has changed the Fields, so that the original head cannot go on.
	Edited bool

	// Status and Content are the sidecar's own response, if Admit did not pass the request.
	Status  int
	Content []byte
	// Lines are the fields of that response, or else those to add to the app's, as in HTTP/1.
	Lines []byte
	// Scratch is for the framing to use, and keeps its memory for the next exchange.
	Scratch []byte

	decider *Decider
	ticket  quota.Ticket
	// limits has one entry for each of the ticket's asks.
	limits []*limit
	style  snapshot.HeaderStyle
	// remaining is what Lines tell the client in the XRateLimit style, or -1.
	remaining int64
	// paid is what the exchange owes the budget.
	paid int
	// paidForHead is owed beside that, until Release.
	paidForHead int
	tab         *tab
}

var exchanges = sync.Pool{New: func() any { return new(Exchange) }}

// Begin returns an empty exchange.
func (d *Decider) Begin() *Exchange {
	d.pending.Add(1)
	e := exchanges.Get().(*Exchange)
	e.decider, e.remaining = d, -1
	return e
}

// Release ends the exchange, which must not be used again.
func (e *Exchange) Release() {
	e.Done()
	if e.paidForHead > 0 {
		e.decider.budget.Give(e.paidForHead)
		e.paidForHead = 0
	}
	e.decider.pending.Add(-1)
	// One that has grown large is left to the collector, or the pool would keep its memory.
	if e.Oversized() || cap(e.limits) > 64 || cap(e.Scratch) > 16<<10 {
		return
	}
	e.Reset()
	e.Edited, e.Status, e.Content, e.Lines = false, 0, nil, e.Lines[:0]
	exchanges.Put(e)
}

// LineFields yields the Lines by name and value.
func (e *Exchange) LineFields() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(e.Lines) {
			name, value, _ := bytes.Cut(line[:len(line)-len("\r\n")], []byte(": "))
			if !yield(name, value) {
				return
			}
		}
	}
}

// freeWorkingBytes is more than any ordinary head takes to match.
const freeWorkingBytes = 32 << 10

// payForHead reports false if it has answered the request instead.
func (e *Exchange) payForHead(size int) bool {
	if !e.decider.budget.Take(size - e.paidForHead) {
		e.failBusy()
		return false
	}
	e.paidForHead = size
	return true
}

// pay takes memory from the budget until the next repay, and reports whether there was any.
func (e *Exchange) pay(bytes int) bool {
	if !e.decider.budget.Take(bytes) {
		return false
	}
	e.paid += bytes
	return true
}

func (e *Exchange) repay() {
	if e.paid > 0 {
		e.decider.budget.Give(e.paid)
		e.paid = 0
	}
}
