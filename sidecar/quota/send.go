package quota

import (
	"context"
	"io"
	"slices"
	"time"

	"weir.dev/weir/internal/nonblock"
	"weir.dev/weir/internal/wire"
)

// maxBatch is where a batch stops taking further requests.
const maxBatch = 512

// Stream carries frames to limiterd. Whoever reads it passes replies to Deliver, and calls Detach when it ends.
type Stream interface{ io.WriteCloser }

// flight is the one batch that is under way. What arrives meanwhile is the next batch.
type flight struct {
	stream Stream // nil if none is
	batch  wire.Batch
	reply  wire.Reply
	// asks are copies, one for each charge, as a ticket that gives up is used again at once.
	asks    []Ask
	tickets []*Ticket // nil for those that gave up
	// sent and deadline stay after the reply. The deadline is that of the most patient ticket.
	sent, deadline time.Duration
}

// Attach makes further batches go to the stream.
func (c *Client) Attach(stream Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stream = stream
	c.breaker.probeDue = true
	c.nudge()
}

// Detach gives up a stream. Its batch may have been charged, and so is not sent again.
func (c *Client) Detach(stream Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stream == stream {
		c.stream = nil
	}
	if c.flight.stream == stream {
		c.fail("the stream to limiterd broke", c.now())
	}
}

func (c *Client) enqueue(t *Ticket, now time.Duration) {
	c.queue = append(c.queue, t)
	c.setAlarm(t.deadline, now)
	if len(c.queue) == 1 {
		c.nudge()
	}
}

// nudge wakes the sender, if it could send.
func (c *Client) nudge() {
	if c.flight.stream == nil && c.stream != nil && c.hasNews() {
		signal(c.wake)
	}
}

func (c *Client) hasNews() bool {
	return c.breaker.probeDue || (!c.breaker.open() && len(c.queue)+len(c.settlements)+len(c.slots.untold)+len(c.leases.wanted) > 0)
}

// Run sends batches until ctx ends.
func (c *Client) Run(ctx context.Context) {
	go c.keepHouse(ctx)
	context.AfterFunc(ctx, func() { signal(c.wake) })
	var frame []byte
	var next gatherer
	if yielder, err := nonblock.NewYielder(); err == nil {
		defer yielder.Close()
		next.yielder = yielder
	}
	for range c.wake {
		if ctx.Err() != nil {
			return
		}
		next.gather()
		var stream Stream
		if stream, frame = c.board(frame[:0], &next); stream != nil {
			if _, err := stream.Write(frame); err != nil {
				_ = stream.Close()
			}
		}
	}
}

// board makes the next batch, if there is one to make, and returns its stream and frame.
func (c *Client) board(frame []byte, next *gatherer) (Stream, []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &c.flight
	if f.stream != nil || c.stream == nil || !c.hasNews() {
		return nil, frame
	}
	f.stream, f.sent, c.breaker.probeDue = c.stream, c.now(), false
	f.deadline, f.asks, f.tickets = f.sent, f.asks[:0], f.tickets[:0]
	f.batch = wire.Batch{Seq: f.batch.Seq + 1, Settlements: f.batch.Settlements[:0], Charges: f.batch.Charges[:0]}
	if !c.breaker.open() {
		n := min(len(c.settlements), maxBatch)
		f.batch.Settlements = c.slots.report(append(f.batch.Settlements, c.settlements[:n]...))
		c.settlements = slices.Delete(c.settlements, 0, n)
		for _, t := range c.queue {
			if len(f.asks) > 0 && len(f.asks)+len(t.Asks) > maxBatch {
				break
			}
			f.add(t)
		}
		c.queue = slices.Delete(c.queue, 0, len(f.tickets))
		if len(f.asks) <= maxBatch {
			c.leases.board(f)
		}
	}
	// After a miss, only the store itself can show that it answers in time.
	if len(f.batch.Charges)+len(f.batch.Settlements) == 0 && c.breaker.misses == 0 {
		return f.stream, wire.AppendKeepAlive(frame, f.batch.Seq)
	}
	next.sent(len(f.tickets))
	return f.stream, f.batch.AppendFrame(frame)
}

func (f *flight) add(t *Ticket) {
	for i := range t.Asks {
		if t.Asks[i].Basis == Unanswered {
			f.asks = append(f.asks, t.Asks[i])
		}
	}
	f.batch.Charges = t.AppendCharges(f.batch.Charges)
	f.tickets, f.deadline = append(f.tickets, t), max(f.deadline, t.deadline)
}

// Flush returns the leases, and waits a moment for the store to hear of that and of all else that is settled.
func (c *Client) Flush() {
	for start := time.Now(); time.Since(start) < time.Second && !c.flushed(); {
		time.Sleep(time.Millisecond)
	}
}

func (c *Client) flushed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.leases.held {
		c.endLease(l)
	}
	return c.stream == nil || (c.flight.stream == nil && !c.hasNews())
}
