package h2

import (
	"io"
	"time"

	"golang.org/x/net/http2/hpack"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/link"
)

// waiter is what a decision that waits needs of its stream. Most never do, so its channels are made on demand.
type waiter struct {
	// wanted is how much of the body the decision would read.
	wanted                     int
	expectsContinue, continued bool
	arrived, gone              chan struct{}
}

func (w *waiter) notify() {
	select {
	case w.arrived <- struct{}{}:
	default:
	}
}

func (w *waiter) abandon() {
	if w.gone != nil {
		close(w.gone)
	}
}

// Gone implements decide.Framing.
func (s *stream) Gone() <-chan struct{} {
	s.relay.mu.Lock()
	defer s.relay.mu.Unlock()
	if s.gone == nil {
		s.gone = make(chan struct{})
		if s.removed {
			close(s.gone)
		}
	}
	return s.gone
}

// ReadBody implements decide.Framing.
func (s *stream) ReadBody(most int) ([]byte, error) {
	gone, timeout := s.Gone(), time.NewTimer(link.BodyTimeout)
	defer timeout.Stop()
	for {
		switch body, whole := s.bodySoFar(most); {
		case len(body) > most:
			return nil, decide.ErrBodyTooLarge
		case whole:
			return body, nil
		}
		select {
		case <-s.arrived:
		case <-gone:
			return nil, io.ErrUnexpectedEOF
		case <-timeout.C:
			return nil, decide.ErrBodyTooSlow
		}
	}
}

// bodySoFar returns what has come of the body, and asks the client for the rest.
func (s *stream) bodySoFar(most int) (body []byte, whole bool) {
	r := s.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.arrived == nil {
		s.arrived = make(chan struct{}, 1)
	}
	if s.removed {
		return nil, false
	}
	if s.expectsContinue && !s.continued && !s.toApp.last {
		s.continued = true
		r.client.writeHeaders(s.toClient.id, []hpack.HeaderField{{Name: ":status", Value: "100"}}, false)
	}
	s.wanted = most + 1
	r.grantBody(s)
	return s.toApp.queue, s.toApp.last
}
