package sidecar

import (
	"net/netip"
	"sync"
	"time"

	"weir.dev/weir/internal/wire"
)

const (
	maxCallers = 8192
	// A pod's address may pass to another pod, so an answer is asked again after callerFresh, and
	// waited for after callerStale. A new pod may not be known yet, so no answer ages much faster.
	callerFresh, callerStale = 2 * time.Second, 5 * time.Second
	strangerFresh            = 200 * time.Millisecond
	callerPatience           = 250 * time.Millisecond
	// askAgainAfter is when an open question counts as lost.
	askAgainAfter = time.Second
	// strangerSearch is how many entries are looked at for a stranger to forget, before any will do.
	strangerSearch = 16
)

// callers knows which pod has an address, by asking limiterd. In an outage the last answer stands.
type callers struct {
	send func(frame []byte) bool

	mu    sync.Mutex
	known map[netip.Addr]*caller
	// silent is set from a question that went unanswered until the next answer. Nothing waits meanwhile.
	silent bool
}

type caller struct {
	wire.Caller
	learnt, asked time.Time
	// answered is closed by the answer to the open question, and nil if there is none.
	answered chan struct{}
}

func newCallers(send func([]byte) bool) *callers {
	return &callers{send: send, known: map[netip.Addr]*caller{}}
}

func (c *callers) lookUp(addr netip.Addr) wire.Caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entry(addr)
	age, fresh := time.Since(entry.learnt), callerFresh
	if entry.Namespace == "" {
		fresh = strangerFresh
	}
	if age < fresh {
		return entry.Caller
	}
	if entry.answered == nil || time.Since(entry.asked) > askAgainAfter {
		if !c.send(wire.Frame(wire.KindCaller, wire.Caller{Addr: addr})) {
			return entry.Caller
		}
		entry.asked = time.Now()
		if entry.answered == nil {
			entry.answered = make(chan struct{})
		}
	}
	if age > callerStale && !c.silent {
		answered := entry.answered
		c.mu.Unlock()
		select {
		case <-answered:
		case <-time.After(callerPatience):
		}
		c.mu.Lock()
		c.silent = entry.answered == answered && c.known[addr] == entry
	}
	return entry.Caller
}

func (c *callers) entry(addr netip.Addr) *caller {
	if entry := c.known[addr]; entry != nil {
		return entry
	}
	// Strangers go first, so that a flood of them cannot push out the ingress during an outage.
	looked := 0
	for other, entry := range c.known {
		if len(c.known) < maxCallers {
			break
		}
		looked++
		if entry.Namespace == "" || looked > strangerSearch {
			delete(c.known, other)
		}
	}
	c.known[addr] = &caller{}
	return c.known[addr]
}

func (c *callers) learn(payload []byte) error {
	answer, err := wire.Decode[wire.Caller](payload)
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.known[answer.Addr]; entry != nil && entry.answered != nil {
		close(entry.answered)
		entry.Caller, entry.learnt, entry.answered = answer, time.Now(), nil
	}
	c.silent = false
	return err
}
