package quota

import (
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// fallBack answers, each by its failure mode, the asks that the store did not.
func (c *Client) fallBack(t *Ticket, now time.Duration) {
	c.stats.Fallbacks++
	for i := range t.Asks {
		switch ask := &t.Asks[i]; {
		case ask.Basis != Unanswered:
		case ask.Limit.FailureMode == snapshot.FailLocal:
			c.memory.repeatStanding(ask, now)
		case ask.Limit.FailureMode == snapshot.FailDeny && !ask.Limit.Shadow:
			ask.Basis, ask.Answer = Denied, wire.Answer{Code: wire.Over, Wait: time.Second}
		default:
			ask.Basis = Waived
		}
	}
	c.countLocally(t, now, func(*Ask) bool { return true })
}

// countLocally answers the chosen asks from the pod's own counts: it checks each, then spends each or none.
func (c *Client) countLocally(t *Ticket, now time.Duration, chosen func(*Ask) bool) {
	for i := range t.Asks {
		ask := &t.Asks[i]
		if ask.Basis != Unanswered || !chosen(ask) {
			continue
		}
		ask.Basis = Local
		if ask.Limit.Algorithm == snapshot.Concurrency {
			c.slots.check(ask)
			continue
		}
		if known := c.memory.handOver(ask, now); known != nil {
			c.buckets.seed(ask, known, now)
		}
		c.buckets.check(ask, now, t.MayDelay)
	}
	if t.Refused() {
		c.giveBack(t)
		return
	}
	for i := range t.Asks {
		ask := &t.Asks[i]
		if ask.Basis != Local || ask.Over() || ask.spent || (ask.twin && t.spentBefore(i)) {
			continue
		}
		ask.spent = true
		if ask.Limit.Algorithm == snapshot.Concurrency {
			c.slots.change(ask, ask.cost, true)
		} else {
			c.buckets.spend(ask, now)
		}
	}
}

// spentBefore reports whether an ask before the ith has spent its counter.
func (t *Ticket) spentBefore(i int) bool {
	for j := range i {
		if t.Asks[j].spent && t.Asks[j].counter() == t.Asks[i].counter() {
			return true
		}
	}
	return false
}

// pods is how many pods share the ask's quota when each counts alone.
func (a *Ask) pods() int64 {
	if a.Limit.PerPod {
		return 1
	}
	return a.Limit.Pods
}

// share is the most that one pod allows at once: always one request, unless the limit refuses all.
func (a *Ask) share() int64 {
	burst := a.Quota().Burst
	return min(max(burst/a.pods(), a.cost), burst)
}
