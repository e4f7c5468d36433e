package quota

import (
	"cmp"
	"slices"
	"time"
)

const (
	// missesToOpen is how many times in a row the store may fail before nothing waits for it.
	missesToOpen = 3
	// usualTimeout judges a probe until a request has given up.
	usualTimeout = 250 * time.Millisecond
)

// breaker keeps requests from waiting for a store that is not answering. While it is open,
// only empty batches go out, and the first that is answered in time closes it.
type breaker struct {
	misses   int
	probeDue bool
	// timeout is that of the last request to give up.
	timeout time.Duration
}

func (b *breaker) open() bool { return b.misses >= missesToOpen }

// Flips signals, to one listener, that Stats.Degraded may have changed.
func (c *Client) Flips() <-chan struct{} { return c.flips }

func (c *Client) missed(cause string, now time.Duration) {
	c.breaker.misses++
	if c.breaker.misses != missesToOpen {
		return
	}
	c.log.Error("limits are degraded: each policy's failure mode applies until counting works again", "cause", cause)
	signal(c.flips)
	for _, t := range c.queue {
		c.giveUp(t, now)
	}
	c.queue = slices.Delete(c.queue, 0, len(c.queue))
}

func (c *Client) answered(took time.Duration) {
	if c.breaker.misses == 0 || took > cmp.Or(c.breaker.timeout, usualTimeout) {
		return
	}
	if c.breaker.open() {
		c.log.Info("limits are exact again")
		signal(c.flips)
		c.slots.renew()
	}
	c.breaker.misses = 0
}

// alarm is the one timer for all deadlines. It is left running when its ticket is answered, so
// under steady load it is set a few times a second and not once a request.
type alarm struct {
	timer *time.Timer
	at    time.Duration // 0 if it is not set
}

func (c *Client) setAlarm(deadline, now time.Duration) {
	switch {
	case c.alarm.at != 0 && c.alarm.at <= deadline:
		return
	case c.alarm.timer == nil:
		c.alarm.timer = time.AfterFunc(deadline-now, c.expire)
	default:
		c.alarm.timer.Reset(deadline - now)
	}
	c.alarm.at = deadline
}

// expire decides the tickets whose time is up.
func (c *Client) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, missed := c.now(), false
	c.alarm.at = 0
	expired := func(t *Ticket) bool {
		if t.deadline > now {
			c.setAlarm(t.deadline, now)
			return false
		}
		_, c.breaker.timeout = t.unanswered()
		c.giveUp(t, now)
		missed = true
		return true
	}
	for i, t := range c.flight.tickets {
		if t != nil && expired(t) {
			c.flight.tickets[i] = nil
		}
	}
	c.queue = slices.DeleteFunc(c.queue, expired)
	if missed && c.stream == nil {
		c.missed("limiterd cannot be reached", now)
	} else if missed {
		c.missed("limiterd or Redis is not answering in time", now)
	}
}
