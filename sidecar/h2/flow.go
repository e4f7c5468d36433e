package h2

import (
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// flow is one direction of a stream.
type flow struct {
	// id is the stream's number at the receiver. It is 0 while the receiver does not have the stream.
	id uint32
	// window is what the receiver has room for, and granted what the sender may send.
	window, granted int
	// bulk is set once the sender has needed more than its first window.
	bulk bool
	// queue is paid for. It has what came before the verdict or beyond the receiver's windows.
	queue    []byte
	trailers []hpack.HeaderField
	// last says that the sender has ended, and closed that the receiver has been told.
	last, closed bool
}

func (r *relay) flowTo(s *stream, to *peer) *flow {
	if to == &r.client {
		return &s.toClient
	}
	return &s.toApp
}

func (r *relay) data(s *stream, from *peer, frame *http2.DataFrame) error {
	from.granted -= int(frame.Length)
	if from.granted < 0 {
		return errFlowControl
	}
	defer r.grantConnection(from)
	if s == nil {
		return nil
	}
	to := from.other
	f, content := r.flowTo(s, to), frame.Data()
	f.granted -= int(frame.Length)
	switch {
	case f.granted < 0:
		return http2.StreamError{StreamID: frame.StreamID, Code: http2.ErrCodeFlowControl}
	case f.last:
		return http2.StreamError{StreamID: frame.StreamID, Code: http2.ErrCodeStreamClosed}
	}
	f.last = frame.StreamEnded()
	if to == &r.client {
		s.exchange.Observe(content)
		if f.last {
			s.exchange.Done()
		}
	} else if s.decided && f.id == 0 {
		content = nil // The request has been answered, and the app will not read this.
	}
	if len(f.queue) == 0 && f.id != 0 {
		content = content[f.send(to, content):]
	}
	if !r.enqueue(f, content) {
		return http2.StreamError{StreamID: frame.StreamID, Code: http2.ErrCodeEnhanceYourCalm}
	}
	r.flush(s, to)
	return nil
}

func (r *relay) enqueue(f *flow, content []byte) bool {
	if len(content) > 0 && !r.Budget.Take(len(content)) {
		return false
	}
	f.queue = append(f.queue, content...)
	return true
}

func (r *relay) dequeue(f *flow, n int) {
	if n > 0 {
		r.Budget.Give(n)
	}
	f.queue = f.queue[n:]
	if len(f.queue) == 0 {
		f.queue = nil
	}
}

// send writes as much of the flow's remaining content as the windows allow, and returns how much that was.
func (f *flow) send(to *peer, content []byte) (sent int) {
	for {
		n := min(len(content)-sent, f.window, to.window, maxFrameSize)
		if n <= 0 {
			return sent
		}
		f.window, to.window = f.window-n, to.window-n
		f.closed = sent+n == len(content) && f.last && f.trailers == nil
		_ = to.framer.WriteData(f.id, f.closed, content[sent:sent+n])
		sent += n
	}
}

// flush sends what waits for a peer on a stream, lets the sender send more, and ends the stream if that was all.
func (r *relay) flush(s *stream, to *peer) {
	f := r.flowTo(s, to)
	if f.id == 0 {
		if s.decided {
			r.finish(s)
		} else {
			s.notify()
			r.grantBody(s)
		}
		return
	}
	r.dequeue(f, f.send(to, f.queue))
	if len(f.queue) > 0 {
		to.blocked[s] = struct{}{}
		return
	}
	delete(to.blocked, s)
	switch {
	case !f.last:
		r.grant(s, to.other, f.window)
		return
	case f.closed:
	case f.trailers != nil:
		to.writeHeaders(f.id, f.trailers, true)
	default:
		_ = to.framer.WriteData(f.id, true, nil)
	}
	f.closed = true
	r.finish(s)
}

// grant lets a stream's sender have room bytes under way. It says so when that at least doubles what it has.
func (r *relay) grant(s *stream, sender *peer, room int) {
	f, id := r.flowTo(s, sender.other), r.flowTo(s, sender).id
	if more := room - f.granted; id != 0 && more > 0 && more >= f.granted && (f.bulk || f.granted <= initialWindow/2) {
		f.granted, f.bulk = room, true
		_ = sender.framer.WriteWindowUpdate(id, uint32(more))
	}
}

// grantBody keeps a body coming while the decision waits for it.
func (r *relay) grantBody(s *stream) {
	if !s.toApp.last {
		r.grant(s, &r.client, min(s.wanted-len(s.toApp.queue), 4*initialWindow))
	}
}

// grantConnection is grant for the whole connection, whose room is what the other peer has.
func (r *relay) grantConnection(sender *peer) {
	if more := sender.other.window - sender.granted; more > 0 && more >= sender.granted {
		sender.granted += more
		_ = sender.framer.WriteWindowUpdate(0, uint32(more))
	}
}
