package decide

import (
	"context"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/quota"
)

const (
	// holdPrice is what a held request pays the budget, for its goroutine and its head.
	holdPrice = 16 << 10
	// recheckEvery is how soon a held request asks again when a refund may make room.
	recheckEvery = 50 * time.Millisecond
)

// take takes the ticket, and holds the request for as long as its limits' maxDelay lets it.
func (e *Exchange) take(framing Framing) {
	t := &e.ticket
	var patience time.Duration
	for _, lim := range e.limits {
		if !lim.Shadow {
			patience = max(patience, lim.MaxDelay)
		}
	}
	t.MayDelay = patience > 0 && e.pay(holdPrice)
	if !t.MayDelay {
		e.decider.quota.Take(t)
		return
	}
	defer e.repay()
	arrived := time.Now()
	e.decider.quota.Take(t)
	for t.Refused() {
		if !e.retake(arrived, framing.Gone()) {
			return
		}
	}
	// A bucket has charged the request already, and says when its turn comes.
	var turn time.Duration
	for i := range t.Asks {
		if !t.Asks[i].Limit.Shadow {
			turn = max(turn, t.Asks[i].Wait)
		}
	}
	sleep(turn, framing.Gone())
}

// retake waits until the refused ticket may fit and takes it again, unless that would be too late.
func (e *Exchange) retake(arrived time.Time, gone <-chan struct{}) bool {
	t := &e.ticket
	var wait time.Duration
	var slot *quota.Ask
	left := snapshot.MaxPeriod
	for i := range t.Asks {
		ask := &t.Asks[i]
		if !ask.Refuses() {
			continue
		}
		if ask.Limit.Algorithm == snapshot.TokenBucket || ask.Basis == quota.Denied || ask.Cost() > ask.Quota().Burst {
			return false
		}
		left = min(left, ask.Limit.MaxDelay-time.Since(arrived))
		switch {
		case ask.Limit.Algorithm == snapshot.Concurrency:
			slot = ask
		case ask.Code == wire.OverForNow:
			wait = max(wait, min(ask.Wait, recheckEvery))
		default:
			wait = max(wait, ask.Wait)
		}
	}
	if wait >= left || !sleep(wait, gone) {
		return false
	}
	if slot == nil {
		e.decider.quota.Take(t)
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), left-wait)
	defer cancel()
	if gone != nil {
		go func() {
			select {
			case <-gone:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	e.decider.quota.Retake(t, slot, ctx.Done())
	return true
}

// sleep reports whether the client is still there.
func sleep(d time.Duration, gone <-chan struct{}) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-gone:
		}
	}
	select {
	case <-gone:
		return false
	default:
		return true
	}
}
