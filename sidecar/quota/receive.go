package quota

import (
	"errors"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

var errWrongReply = errors.New("limiterd's reply does not fit the batch")

// Deliver takes the payload of a reply from a stream. After an error the stream is of no more use.
func (c *Client) Deliver(stream Stream, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, now := &c.flight, c.now()
	if err := f.reply.Decode(payload); err != nil {
		return err
	}
	switch {
	case f.stream != stream || f.reply.Seq != f.batch.Seq || (!f.reply.Failed && len(f.reply.Answers) != len(f.asks)):
		return errWrongReply
	case f.reply.Failed:
		c.fail("limiterd cannot use Redis", now)
		return nil
	}
	c.stats.Batches++
	c.stats.Waited += now - f.sent
	c.answered(now - f.sent)
	first, request := 0, 0
	for i := range f.asks {
		f.asks[i].Basis, f.asks[i].Answer = Shared, f.reply.Answers[i]
		if f.asks[i].lease != nil {
			c.landLease(&f.asks[i], now)
		} else if f.batch.Charges[i].Flags&wire.Last != 0 {
			c.land(f.tickets[request], f.asks[first:i+1], now)
			first, request = i+1, request+1
		}
	}
	c.endFlight()
	return nil
}

func (c *Client) endFlight() {
	c.flight.stream, c.flight.tickets = nil, c.flight.tickets[:0]
	c.nudge()
}

// land takes the store's answers to one request. The ticket is nil if it gave up waiting.
func (c *Client) land(t *Ticket, answered []Ask, now time.Duration) {
	var outdated, refused, crowded, shadowed bool
	for i := range answered {
		switch ask := &answered[i]; {
		case ask.Code == wire.Unknown:
			outdated = true
		case ask.Limit.Shadow:
			shadowed = shadowed || ask.Over()
		case ask.Code == wire.Crowded:
			crowded = true
		default:
			refused = refused || ask.Over()
		}
	}
	for i := range answered {
		ask := &answered[i]
		if ask.Code == wire.Unknown || ask.Code == wire.Crowded {
			continue
		}
		if c.memory.note(ask, c.flight.sent, now) && ask.Limit.LeasePool > 0 {
			c.apply(ask, firstLease*ask.cost)
		}
		// Shadow limits pass or fail together, apart from the enforced ones.
		ask.spent = !refused && !crowded && !ask.twin && (!shadowed || !ask.Limit.Shadow)
		ask.receipt = c.flight.reply.Receipt
		if ask.spent && ask.Limit.Algorithm == snapshot.Concurrency {
			c.slots.change(ask, ask.cost, false)
		}
		if t == nil && ask.Open() {
			c.settle(ask, 0)
		}
	}
	if t == nil {
		return
	}
	if crowded && !refused {
		c.landCrowded(t, answered, now)
		return
	}
	for i := range t.Asks {
		if ask := &t.Asks[i]; ask.Basis == Unanswered {
			*ask, answered = answered[0], answered[1:]
			if ask.Code == wire.Crowded || outdated {
				ask.Basis, ask.Answer = Waived, wire.Answer{}
			}
		}
	}
	t.Outdated = outdated
	if outdated || refused {
		c.giveBack(t)
	}
	t.done <- struct{}{}
}

// landCrowded counts in the pod the keys that the store has no room for. The store spent
// nothing, so the request's other asks go again.
func (c *Client) landCrowded(t *Ticket, answered []Ask, now time.Duration) {
	c.stats.Crowded++
	c.countLocally(t, now, func(ask *Ask) bool {
		for i := range answered {
			if answered[i].Code == wire.Crowded && answered[i].counter() == ask.counter() {
				return true
			}
		}
		return false
	})
	if n, _ := t.unanswered(); n > 0 && !t.Refused() {
		c.enqueue(t, now)
	} else {
		t.done <- struct{}{}
	}
}

// fail ends a flight that may or may not have been charged.
func (c *Client) fail(cause string, now time.Duration) {
	for _, t := range c.flight.tickets {
		if t != nil {
			c.giveUp(t, now)
		}
	}
	for i := range c.flight.asks {
		if ask := &c.flight.asks[i]; ask.Limit.Algorithm == snapshot.Concurrency {
			c.slots.change(ask, 0, true)
		} else if ask.lease != nil {
			delete(c.leases.held, ask.leaseKey())
		}
	}
	c.missed(cause, now)
	c.endFlight()
}

func (c *Client) giveUp(t *Ticket, now time.Duration) {
	c.fallBack(t, now)
	t.done <- struct{}{}
}
