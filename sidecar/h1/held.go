package h1

import (
	"errors"
	"os"

	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
)

// maxChunkOverhead is how much the chunks' own lines may add to a held body, beyond its own length again.
const maxChunkOverhead = 64 << 10

// heldBody is a body that is read before its request is decided. Its bytes stay unread in the
// client's buffer, behind the head, and so go on as those of any other request do.
type heldBody struct {
	started, continued bool
	scan               body
	// size is how many bytes have been scanned.
	size int
	// joined is the content of the chunks, of which paid bytes are paid for.
	joined []byte
	paid   int
}

func (h *heldBody) content(p []byte) { h.joined = append(h.joined, p...) }

func (*heldBody) trailer(byte) {}

func (h *heldBody) free(memory *budget.Budget) {
	if h.paid > 0 {
		memory.Give(h.paid)
	}
	h.joined, h.paid = nil, 0
}

// Gone implements decide.Framing. In HTTP/1 a client that has gone looks like one that has finished sending.
func (*conn) Gone() <-chan struct{} { return nil }

// ReadBody implements decide.Framing.
func (c *conn) ReadBody(most int) ([]byte, error) {
	h, chunked := &c.held, c.message.body.state != counted
	if c.message.body.left > int64(most) {
		return nil, decide.ErrBodyTooLarge
	}
	if !h.started {
		h.started, h.scan = true, c.message.body
	}
	for waited := false; ; waited = true {
		var sink bodySink
		if chunked {
			sink = h
		}
		n, err := h.scan.scan(c.Client.Unread()[c.head.size+h.size:], sink)
		h.size += n
		switch {
		case err != nil:
			return nil, err
		case len(h.joined) > most || h.size > 2*most+maxChunkOverhead:
			return nil, decide.ErrBodyTooLarge
		case h.scan.ended() && chunked:
			return h.joined, nil
		case h.scan.ended():
			return c.Client.Unread()[c.head.size:][:h.size], nil
		case !c.Budget.Take(cap(h.joined) - h.paid):
			return nil, decide.ErrBusy
		}
		h.paid = cap(h.joined)
		if !waited {
			c.inviteBody()
		}
		if err := c.Client.Fill(); errors.Is(err, socket.ErrNoMemory) {
			return nil, decide.ErrBusy
		} else if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, decide.ErrBodyTooSlow
		} else if err != nil {
			return nil, err
		}
	}
}

func (c *conn) inviteBody() {
	if c.message.expectsContinue && !c.held.continued && c.awaitTurn() {
		c.held.continued = true
		_ = c.Client.Send([]byte("HTTP/1.1 100 Continue\r\n\r\n")) // The read that follows fails too.
	}
	c.timeReads(link.BodyTimeout)
}
