package quota

import (
	"context"
	"time"
)

const (
	tickEvery  = 500 * time.Millisecond
	sweepEvery = 10 * time.Second
	// keepAliveEvery keeps limiterd from closing a quiet stream, and finds a dead one.
	keepAliveEvery = 3 * time.Second
	// streamPatience is how long past its deadline a batch may go unanswered before its stream is given up.
	streamPatience = 2 * time.Second
)

func (c *Client) keepHouse(ctx context.Context) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for age := tickEvery; ; age += tickEvery {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if dead := c.tick(age); dead != nil {
			_ = dead.Close()
		}
	}
}

// tick does what is due at this age, and returns a stream that has stopped answering.
func (c *Client) tick(age time.Duration) (dead Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	if age%renewSlotsEvery == 0 {
		c.slots.renew()
	}
	if age%sweepEvery == 0 {
		c.buckets.sweep(now)
	}
	if c.breaker.misses > 0 || now-c.flight.sent > keepAliveEvery {
		c.breaker.probeDue = true
	}
	c.nudge()
	if now > c.flight.deadline+streamPatience {
		return c.flight.stream
	}
	return nil
}
