package quota

import (
	"time"

	"weir.dev/weir/internal/wire"
)

const (
	// leaseLife leaves time for unused permits to be back within 100 ms.
	leaseLife = 80 * time.Millisecond
	// A key is busy after busyStreak requests, none more than busyGap after the last.
	busyStreak = 16
	busyGap    = 5 * time.Millisecond
	// coolOffRequests is how many more it takes after a lease was of no use.
	coolOffRequests = 32 * busyStreak
	// A lease is for firstLease requests at first, and is not worth its two messages under leastLease.
	firstLease, leastLease = 32, 8
	// poolShares keeps one sidecar from taking the whole pool.
	poolShares = 4
	maxLeases  = 1024
)

// leases are permits of busy keys that the store has debited in advance, so that their requests
// need no answer. Each follows its key's rate: it doubles when it runs out, and shrinks to what was used.
type leases struct {
	held   map[leaseKey]*lease
	wanted []*lease
}

// leaseKey has the terms, so that no lease outlives an edit.
type leaseKey struct {
	terms uint64
	key   wire.Key
}

func (a *Ask) leaseKey() leaseKey { return leaseKey{a.terms(), a.Key} }

type lease struct {
	ask        Ask
	size, left int64
	// ends is 0 until the lease is granted, and after it has been returned.
	ends, resetAt time.Duration
	// remaining is what the store had left beside it.
	remaining int64
	timer     *time.Timer
}

// spendLeases passes a request if leases cover all of its asks. A request that must wait for the store gains nothing from them.
func (c *Client) spendLeases(t *Ticket, now time.Duration) bool {
	var covering [4]*lease
	if len(c.leases.held) == 0 || len(t.Asks) > len(covering) {
		return false
	}
	for i := range t.Asks {
		ask := &t.Asks[i]
		l := c.leases.held[ask.leaseKey()]
		if l == nil || now >= l.ends || ask.twin {
			return false
		}
		covering[i] = l
	}
	for i := range t.Asks {
		ask, l := &t.Asks[i], covering[i]
		l.left -= ask.cost
		ask.Basis, ask.Answer = Shared, wire.Answer{Remaining: l.remaining + l.left, Reset: l.resetAt - now}
		if l.left < ask.cost {
			c.endLease(l)
			c.apply(ask, 2*l.size)
		}
	}
	return true
}

// apply asks for a lease with the next batch.
func (c *Client) apply(ask *Ask, size int64) {
	size = min(size, ask.Limit.LeasePool/poolShares)
	if size < leastLease*ask.cost || len(c.leases.held) >= maxLeases || c.leases.held[ask.leaseKey()] != nil {
		c.memory.coolOff(ask)
		return
	}
	l := &lease{size: size}
	l.ask = Ask{Limit: ask.Limit, Key: ask.Key, Tier: ask.Tier, cost: ask.cost, lease: l}
	c.leases.held[ask.leaseKey()], c.leases.wanted = l, append(c.leases.wanted, l)
	c.nudge()
}

func (all *leases) board(f *flight) {
	for _, l := range all.wanted {
		charge := l.ask.charge()
		charge.Amount, charge.Flags = l.size, wire.Lease|wire.Last
		f.asks, f.batch.Charges = append(f.asks, l.ask), append(f.batch.Charges, charge)
	}
	all.wanted = all.wanted[:0]
}

func (c *Client) landLease(answered *Ask, now time.Duration) {
	l := answered.lease
	if answered.Over() {
		delete(c.leases.held, answered.leaseKey())
		c.memory.coolOff(answered)
		return
	}
	c.stats.Leases++
	c.memory.note(answered, c.flight.sent, now)
	// The window may have ended as early as this.
	l.ends = c.flight.sent + min(leaseLife, answered.Reset)
	l.left, l.remaining, l.resetAt, l.ask.receipt = l.size, answered.Remaining, now+answered.Reset, c.flight.reply.Receipt
	l.timer = time.AfterFunc(l.ends-now, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.endLease(l) {
			c.apply(&l.ask, (l.size-l.left)*5/4) // What was used, and a quarter to spare.
		}
	})
}

// endLease returns what is left of a lease, and reports whether it was running.
func (c *Client) endLease(l *lease) bool {
	if l.ends == 0 {
		return false
	}
	l.timer.Stop()
	l.ends = 0
	delete(c.leases.held, l.ask.leaseKey())
	c.correct(&l.ask, l.size, l.size-l.left)
	return true
}
