// Package quota spends a request's limits. It asks limiterd in batches, repeats fresh refusals
// by itself, and counts in the pod what has no shared counter: limits of scope Pod, and any
// limit while the store gives no answer.
package quota

import (
	"log/slog"
	"sync"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// maxSettlements bounds the corrections that wait for the store. One that is dropped stands as charged.
const maxSettlements = 16384

// Client is a sidecar's access to its quota. One lock guards it all, and is never held over I/O.
type Client struct {
	log   *slog.Logger
	epoch time.Time
	wake  chan struct{}
	flips chan struct{}

	mu          sync.Mutex
	stream      Stream
	queue       []*Ticket
	settlements []wire.Settlement
	flight      flight
	alarm       alarm
	breaker     breaker
	memory      memory
	buckets     buckets
	slots       slots
	leases      leases
	stats       Stats
}

// Stats is what a client has done since it started.
type Stats struct {
	// Degraded is set while nothing waits for the store.
	Degraded bool
	// Batches were answered by the store, in Waited altogether.
	Batches uint64
	Waited  time.Duration
	// Fallbacks are the requests decided by a failure mode.
	Fallbacks uint64
	// Crowded are the requests limited in the pod because their limit had too many keys.
	Crowded uint64
	Leases  uint64
}

// New returns a client with no stream yet. Run must be running for it to use one.
func New(log *slog.Logger) *Client {
	return &Client{
		log: log, epoch: time.Now(), wake: make(chan struct{}, 1), flips: make(chan struct{}, 1),
		memory: newMemory(), buckets: buckets{}, slots: newSlots(), leases: leases{held: map[leaseKey]*lease{}},
	}
}

func (c *Client) now() time.Duration { return time.Since(c.epoch) }

// Stats returns the client's figures.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Degraded = c.breaker.open()
	return stats
}

// Take answers the ticket's asks, and spends them all or, if one refuses, none.
func (c *Client) Take(t *Ticket) {
	t.Prepare()
	now := c.now()
	c.mu.Lock()
	waits := c.start(t, now)
	c.mu.Unlock()
	if waits {
		<-t.done
	}
}

// start answers what it can at once, and reports whether the rest must wait for the store.
func (c *Client) start(t *Ticket, now time.Duration) (waits bool) {
	if c.spendLeases(t, now) {
		return false
	}
	perPod := false
	for i := range t.Asks {
		if ask := &t.Asks[i]; ask.Limit.PerPod {
			perPod = true
		} else {
			c.memory.repeatFresh(ask, now)
		}
	}
	if perPod {
		c.countLocally(t, now, func(ask *Ask) bool { return ask.Limit.PerPod })
	}
	n, timeout := t.unanswered()
	if n == 0 || t.Refused() {
		return false
	}
	if c.breaker.open() {
		c.fallBack(t, now)
		return false
	}
	if t.done == nil {
		t.done = make(chan struct{}, 1)
	}
	t.deadline = now + timeout
	c.enqueue(t, now)
	return true
}

// Settle corrects an open ask to what the request turned out to cost. For Concurrency it frees the slots.
func (c *Client) Settle(ask *Ask, amount int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle(ask, amount)
}

func (c *Client) settle(ask *Ask, amount int64) {
	ask.spent = false
	switch {
	case ask.Limit.Algorithm == snapshot.Concurrency:
		c.slots.change(ask, -ask.cost, true)
		c.nudge()
	case ask.Basis == Local:
		c.buckets.settle(ask, amount, c.now())
	default:
		c.correct(ask, ask.cost, amount)
	}
}

// correct tells the store that what it reserved came to amount.
func (c *Client) correct(ask *Ask, reserved, amount int64) {
	if len(c.settlements) < maxSettlements {
		c.memory.doubt(ask)
		settlement := wire.Settlement{Charge: ask.charge(), Reserved: reserved, Receipt: ask.receipt}
		settlement.Amount = amount
		c.settlements = append(c.settlements, settlement)
	}
	c.nudge()
}

// giveBack undoes what the pod spent for a request that goes no further.
func (c *Client) giveBack(t *Ticket) {
	for i := range t.Asks {
		if ask := &t.Asks[i]; ask.spent {
			c.settle(ask, 0)
		}
	}
}

// signal never waits: one that is not yet taken stands for the next too.
func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
