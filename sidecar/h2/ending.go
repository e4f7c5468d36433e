package h2

import (
	"time"

	"golang.org/x/net/http2"
)

// partingPause is how long a client may go on uploading after its whole response. Some, such as
// curl 7.88, drop a response if the stream's reset comes with it.
const partingPause = 250 * time.Millisecond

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

// partSoon has the stream parted after partingPause, unless it ends first.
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
	s.removed = true
	if s.decided {
		s.exchange.Release()
	} else {
		s.abandon()
	}
}
