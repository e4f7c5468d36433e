package quota

import (
	"math/bits"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

const (
	// maxBuckets bounds the keys that the pod counts, at about 150 bytes each. Past it a new key
	// displaces a lightly used one. To refuse new keys instead would let a flood shut out everyone.
	maxBuckets     = 1 << 16
	evictionSample = 8

	longestWait = 100 * snapshot.MaxPeriod
	mostDebt    = 1 << 50
)

// buckets are the pod's own counts.
type buckets map[counter]bucket

// bucket is a debt of tokens that drains at count ÷ pods a period. All is in whole numbers.
type bucket struct {
	debt int64
	// held is charged but not yet settled. It does not drain, or a late refund would be a gift.
	held int64
	// part is how much of the next token has drained, in 1/span.
	part uint64
	// at is when the debt was worked out. If frozen, it is when a window ends, and nothing drains before.
	at     time.Duration
	frozen bool
	// clearAt is when the bucket stops mattering.
	clearAt time.Duration
}

// rate is count tokens in span microseconds.
type rate struct{ count, span uint64 }

func (a *Ask) rate() rate {
	return rate{uint64(a.Quota().Count), uint64(a.Limit.Period.Microseconds() * a.pods())}
}

func (b *bucket) drain(r rate, now time.Duration) {
	if now < b.at {
		return
	}
	elapsed := (now - b.at).Truncate(time.Microsecond)
	high, low := bits.Mul64(r.count, uint64(elapsed.Microseconds()))
	low, carry := bits.Add64(low, min(b.part, r.span-1), 0)
	if high += carry; high < r.span && !b.frozen {
		if drained, part := bits.Div64(high, low, r.span); drained < uint64(b.debt) {
			b.debt, b.part, b.at = b.debt-int64(drained), part, b.at+elapsed
			return
		}
	}
	b.debt, b.part, b.at, b.frozen = 0, 0, now, false
}

// timeFor returns how long the tokens take to drain.
func (b *bucket) timeFor(tokens int64, r rate, now time.Duration) time.Duration {
	switch {
	case tokens <= 0:
		return 0
	case b.frozen:
		return b.at - now
	case r.count == 0:
		return time.Duration(min(r.span, uint64(longestWait.Microseconds()))) * time.Microsecond
	}
	high, low := bits.Mul64(uint64(tokens), r.span)
	low, borrow := bits.Sub64(low, b.part+1, 0)
	if high -= borrow; high >= r.count {
		return longestWait
	}
	micros, _ := bits.Div64(high, low, r.count)
	return time.Duration(min(micros, uint64(longestWait.Microseconds()))+1)*time.Microsecond - (now - b.at)
}

func (all buckets) load(ask *Ask, now time.Duration) bucket {
	b := all[ask.counter()]
	b.drain(ask.rate(), now)
	return b
}

func (all buckets) store(ask *Ask, b bucket, now time.Duration) {
	b.clearAt = now + b.timeFor(b.debt+b.held, ask.rate(), now)
	if _, known := all[ask.counter()]; !known && len(all) >= maxBuckets {
		all.evict()
	}
	all[ask.counter()] = b
}

// check answers an ask as if it were then spent.
func (all buckets) check(ask *Ask, now time.Duration, mayDelay bool) {
	b, r, share := all.load(ask, now), ask.rate(), ask.share()
	used := b.debt + b.held
	ask.Answer = wire.Answer{Wait: b.timeFor(used+ask.cost-share, r, now)}
	if delays := mayDelay && !b.frozen && ask.Wait <= ask.Limit.MaxDelay; ask.cost > share || (ask.Wait > 0 && !delays) {
		ask.Code = wire.Over
	} else {
		used += ask.cost
	}
	ask.Remaining, ask.Reset = max(share-used, 0), b.timeFor(used, r, now)
}

func (all buckets) spend(ask *Ask, now time.Duration) {
	b := all.load(ask, now)
	if ask.Limit.Provisional() {
		b.held += ask.cost
	} else {
		b.debt += ask.cost
	}
	all.store(ask, b, now)
}

func (all buckets) settle(ask *Ask, amount int64, now time.Duration) {
	b := all.load(ask, now)
	if ask.Limit.Provisional() {
		b.held, b.debt = max(b.held-ask.cost, 0), min(b.debt+amount, mostDebt)
	} else {
		b.debt = max(b.debt-ask.cost+amount, 0)
	}
	all.store(ask, b, now)
}

// seed starts a bucket from the store's last answer, so that an outage refills nothing.
func (all buckets) seed(ask *Ask, known *memo, now time.Duration) {
	b := all.load(ask, now)
	left := known.remaining / ask.pods()
	if known.remaining >= ask.cost {
		left = max(left, ask.cost)
	}
	b.debt = max(b.debt, ask.share()-left)
	if ask.Limit.Algorithm == snapshot.FixedWindow {
		b.at, b.frozen = known.resetAt, true
	}
	all.store(ask, b, now)
}

// evict drops the lightest of a few buckets. A map's order is random.
func (all buckets) evict() {
	var lightest counter
	var soonest time.Duration
	seen := 0
	for key, b := range all {
		if seen == 0 || b.clearAt < soonest {
			lightest, soonest = key, b.clearAt
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	delete(all, lightest)
}

func (all buckets) sweep(now time.Duration) {
	for key, b := range all {
		if b.held == 0 && b.clearAt <= now {
			delete(all, key)
		}
	}
}
