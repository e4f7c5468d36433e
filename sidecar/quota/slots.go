package quota

import (
	"time"

	"weir.dev/weir/internal/wire"
)

const (
	// renewSlotsEvery is well inside the time after which the store frees a silent pod's slots.
	renewSlotsEvery = 3 * time.Second
	// pollSlotsEvery is how often the first in line asks whether another pod has freed a slot.
	pollSlotsEvery = 20 * time.Millisecond
)

// slots are the Concurrency slots that this pod holds. The store is told the total, never a
// difference, so a lost message is mended by the next.
type slots struct {
	held   map[counter]holding
	untold map[counter]struct{}
	lines  map[counter]*line
}

type holding struct {
	limit uint64
	slots int64
}

// line is the held requests that wait for a slot of one counter.
type line struct {
	// front is held by the first. A channel serves its senders in order.
	front   chan struct{}
	freed   chan struct{}
	members int
}

func newSlots() slots {
	return slots{held: map[counter]holding{}, untold: map[counter]struct{}{}, lines: map[counter]*line{}}
}

// check answers an ask from the pod's share of the slots.
func (s *slots) check(ask *Ask) {
	left := ask.share() - s.held[ask.counter()].slots - ask.cost
	ask.Answer = wire.Answer{Remaining: max(left, 0)}
	if left < 0 {
		ask.Code, ask.Wait = wire.Over, time.Second
	}
}

// change adds to the slots held. tell is unset if the store knows already, having granted them.
func (s *slots) change(ask *Ask, by int64, tell bool) {
	key := ask.counter()
	total := s.held[key].slots + by
	s.held[key] = holding{ask.Limit.ID, total}
	if total == 0 && len(s.untold) >= maxSettlements {
		// The store has long been away, and frees the slots by itself.
		delete(s.held, key)
		delete(s.untold, key)
	} else if tell {
		s.untold[key] = struct{}{}
	}
	if line := s.lines[key]; line != nil && by < 0 {
		signal(line.freed)
	}
}

func (s *slots) renew() {
	for key := range s.held {
		s.untold[key] = struct{}{}
	}
}

// report appends the totals that the store has yet to hear.
func (s *slots) report(settlements []wire.Settlement) []wire.Settlement {
	for key := range s.untold {
		if len(settlements) >= maxBatch {
			break
		}
		held := s.held[key]
		settlements = append(settlements, wire.Settlement{Charge: wire.Charge{Limit: held.limit, Key: key.key, Amount: held.slots}})
		delete(s.untold, key)
		if held.slots == 0 {
			delete(s.held, key)
		}
	}
	return settlements
}

// Retake stands in line for the slot that the ask was refused. When first, it takes the ticket
// again and again until that slot is no longer what stops it, or stop is closed.
func (c *Client) Retake(t *Ticket, ask *Ask, stop <-chan struct{}) {
	line := c.joinLine(ask.counter())
	defer c.leaveLine(ask.counter())
	select {
	case line.front <- struct{}{}:
		defer func() { <-line.front }()
	case <-stop:
		return
	}
	poll := time.NewTicker(pollSlotsEvery)
	defer poll.Stop()
	for c.Take(t); ask.Refuses() && ask.Basis != Denied; c.Take(t) {
		select {
		case <-line.freed:
		case <-poll.C:
		case <-stop:
			return
		}
	}
}

func (c *Client) joinLine(key counter) *line {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slots.lines[key] == nil {
		c.slots.lines[key] = &line{front: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
	}
	c.slots.lines[key].members++
	return c.slots.lines[key]
}

func (c *Client) leaveLine(key counter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slots.lines[key].members--
	if c.slots.lines[key].members == 0 {
		delete(c.slots.lines, key)
	}
}
