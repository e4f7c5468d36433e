package h2

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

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

// lowerName spares an allocation for the names that most responses get.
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
	s.responded = status >= http.StatusOK
	if s.responded {
		describe(e, head)
		e.Respond(status, e.Fields)
		if f.last {
			e.Done()
		}
		head = appendLines(slices.DeleteFunc(head, func(field hpack.HeaderField) bool { return e.Supersedes(&match.Field{Name: []byte(field.Name)}) }), e)
	}
	f.closed = f.last
	r.client.writeHeaders(f.id, head, f.closed)
}
