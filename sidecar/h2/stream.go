package h2

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

// What a stream pays the budget while it is open, and beyond its head while it is decided.
const streamPrice, decisionPrice = 2 << 10, 8 << 10

type stream struct {
	relay           *relay
	toClient, toApp flow
	// exchange belongs to the deciding goroutine until decided is set.
	exchange           *decide.Exchange
	decided, responded bool
	removed            bool
	// parting is the code with which to reset the client's stream after the response, if the app does not have it.
	parting      http2.ErrCode
	partingTimer *time.Timer
	waiter
}

// begin takes a new stream of the client.
func (r *relay) begin(frame *http2.MetaHeadersFrame) error {
	id := frame.StreamID
	if id%2 == 0 {
		return errProtocol
	} else if id <= r.newestID {
		return nil
	}
	price := decisionPrice
	for _, field := range frame.Fields {
		price += 2 * int(field.Size())
	}
	if r.leaving || !r.Budget.Take(streamPrice+price) {
		return http2.StreamError{StreamID: id, Code: http2.ErrCodeRefusedStream}
	}
	s := &stream{
		relay: r, exchange: r.Begin(),
		toClient: flow{id: id, window: r.client.streamWindow, granted: initialWindow},
		toApp:    flow{window: r.app.streamWindow, granted: initialWindow, last: frame.StreamEnded()},
	}
	r.newestID, r.client.streams[id] = id, s
	go func(head []hpack.HeaderField, tooLarge bool) {
		defer r.Budget.Give(price)
		r.decide(s, head, tooLarge)
	}(frame.Fields, frame.Truncated)
	return nil
}

func (r *relay) decide(s *stream, head []hpack.HeaderField, tooLarge bool) {
	e := s.exchange
	describe(e, head)
	s.expectsContinue = match.Value(e.Fields, "expect") != nil
	if tooLarge {
		e.Fail(http.StatusRequestHeaderFieldsTooLarge, "The request's head is over 64 KiB.")
	}
	passes := !tooLarge && e.Admit(r.Port, s)

	r.mu.Lock()
	defer r.mu.Unlock()
	s.decided = true
	switch {
	case s.removed:
		e.Release()
	case !passes:
		r.answer(s)
	default:
		r.open(s, head)
	}
}

// authority is the name under which :authority is matched. No real field of HTTP/2 has a capital.
var authority = []byte("Host")

// describe puts fields in the exchange, which keeps their bytes.
func describe(e *decide.Exchange, fields []hpack.HeaderField) {
	e.Scratch, e.Fields = e.Scratch[:0], e.Fields[:0]
	keep := func(text string) []byte {
		e.Scratch = append(e.Scratch, text...)
		return e.Scratch[len(e.Scratch)-len(text):]
	}
	for _, field := range fields {
		switch {
		case field.Name == ":method":
			e.Method = keep(field.Value)
		case field.Name == ":path":
			e.Target = keep(field.Value)
		case field.Name == ":authority":
			e.Fields = append(e.Fields, match.Field{Name: authority, Value: keep(field.Value)})
		case !field.IsPseudo():
			e.Fields = append(e.Fields, match.Field{Name: keep(field.Name), Value: bytes.Trim(keep(field.Value), " \t")})
		}
	}
}

// open sends an admitted request to the app.
func (r *relay) open(s *stream, head []hpack.HeaderField) {
	if e := s.exchange; e.Edited {
		head = slices.DeleteFunc(head, func(field hpack.HeaderField) bool { return !field.IsPseudo() })
		for _, field := range e.Fields {
			if !bytes.Equal(field.Name, authority) {
				head = append(head, hpack.HeaderField{Name: string(field.Name), Value: string(field.Value)})
			}
		}
	}
	f := &s.toApp
	f.id, f.closed = r.nextID, f.last && len(f.queue) == 0 && f.trailers == nil
	r.app.streams[f.id] = s
	r.app.writeHeaders(f.id, head, f.closed)
	r.flush(s, &r.app)
	r.nextID += 2
	if r.nextID > maxStreamID {
		_ = r.client.framer.WriteGoAway(r.leave(), http2.ErrCodeNo, nil)
	}
}
