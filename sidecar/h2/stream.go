package h2

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

// What a stream pays the budget while it is open, and beyond its head while it is decided.
const streamPrice, decisionPrice = 2 << 10, 8 << 10

// partingPause is how long a client may go on uploading after its whole response. Some, such as
// curl 7.88, drop a response if the stream's reset comes with it.
const partingPause = 250 * time.Millisecond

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
	switch s.decided = true; {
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
	if r.nextID += 2; r.nextID > maxStreamID {
		_ = r.client.framer.WriteGoAway(r.leave(), http2.ErrCodeNo, nil)
	}
}

// answer sends the exchange's own response.
func (r *relay) answer(s *stream) {
	e, f := s.exchange, &s.toClient
	r.dequeue(&s.toApp, len(s.toApp.queue))
	if !r.enqueue(f, e.Content) {
		r.reset(s, http2.ErrCodeEnhanceYourCalm, nil)
		return
	}
	f.last, f.closed = true, len(e.Content) == 0
	r.client.writeHeaders(f.id, appendLines([]hpack.HeaderField{{Name: ":status", Value: strconv.Itoa(e.Status)}}, e), f.closed)
	r.flush(s, &r.client)
}

func appendLines(fields []hpack.HeaderField, e *decide.Exchange) []hpack.HeaderField {
	for name, value := range e.LineFields() {
		fields = append(fields, hpack.HeaderField{Name: lowerName(name), Value: string(value)})
	}
	return fields
}

func lowerName(name []byte) string {
	for _, usual := range [...]string{"x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"} {
		if match.EqualFold(name, usual) {
			return usual
		}
	}
	return string(bytes.ToLower(name))
}

// headers takes a response's head, or the trailers of either direction.
func (r *relay) headers(s *stream, from *peer, frame *http2.MetaHeadersFrame) error {
	to, e := from.other, s.exchange
	f, isHead := r.flowTo(s, to), from == &r.app && !s.responded
	if frame.Truncated || f.last || (!isHead && !frame.StreamEnded()) {
		return http2.StreamError{StreamID: frame.StreamID, Code: http2.ErrCodeProtocol}
	}
	f.last = frame.StreamEnded()
	if isHead {
		r.respond(s, frame)
	} else {
		f.trailers = frame.Fields
	}
	if from == &r.app && f.last && e.Watches() {
		describe(e, frame.Fields)
		e.Trail(e.Fields)
		e.Done()
	}
	r.flush(s, to)
	return nil
}

func (r *relay) respond(s *stream, frame *http2.MetaHeadersFrame) {
	e, f, head := s.exchange, &s.toClient, frame.Fields
	status, _ := strconv.Atoi(frame.PseudoValue("status"))
	if status == http.StatusContinue && s.continued {
		return
	}
	if s.responded = status >= http.StatusOK; s.responded {
		describe(e, head)
		if e.Respond(status, e.Fields); f.last {
			e.Done()
		}
		head = appendLines(slices.DeleteFunc(head, func(field hpack.HeaderField) bool { return e.Supersedes(&match.Field{Name: []byte(field.Name)}) }), e)
	}
	f.closed = f.last
	r.client.writeHeaders(f.id, head, f.closed)
}

// finish removes the stream if nothing more can pass on it.
func (r *relay) finish(s *stream) {
	switch {
	case !s.toClient.closed:
	case s.toApp.id == 0 && !s.toApp.last:
		r.partSoon(s)
	case s.toApp.id == 0 || s.toApp.closed:
		r.remove(s)
	}
	r.endIfSpent()
}

func (r *relay) partSoon(s *stream) {
	if s.partingTimer != nil {
		return
	}
	s.partingTimer = time.AfterFunc(partingPause, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !s.removed {
			r.part(s)
		}
	})
}

// part stops an upload that nobody reads.
func (r *relay) part(s *stream) {
	_ = r.client.framer.WriteRSTStream(s.toClient.id, s.parting)
	r.remove(s)
}

// reset ends a stream at both peers, but for the one that asked, if any.
func (r *relay) reset(s *stream, code http2.ErrCode, asked *peer) {
	if asked != &r.app && s.toApp.id != 0 {
		_ = r.app.framer.WriteRSTStream(s.toApp.id, code)
	}
	if asked == &r.app && s.toClient.last {
		// The app wants no more of the request, and its whole response must still arrive.
		r.detach(s)
		s.parting = code
		r.finish(s)
		return
	}
	if asked != &r.client {
		_ = r.client.framer.WriteRSTStream(s.toClient.id, code)
	}
	r.remove(s)
	r.endIfSpent()
}

// detach forgets the app's side of a stream.
func (r *relay) detach(s *stream) {
	delete(r.app.streams, s.toApp.id)
	delete(r.app.blocked, s)
	r.dequeue(&s.toApp, len(s.toApp.queue))
	s.toApp.id = 0
}

func (r *relay) remove(s *stream) {
	r.detach(s)
	delete(r.client.streams, s.toClient.id)
	delete(r.client.blocked, s)
	r.dequeue(&s.toClient, len(s.toClient.queue))
	r.Budget.Give(streamPrice)
	if s.partingTimer != nil {
		s.partingTimer.Stop()
	}
	if s.removed = true; s.decided {
		s.exchange.Release()
	} else {
		s.abandon()
	}
}
