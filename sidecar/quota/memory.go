package quota

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

const (
	// memoBits sizes the memory, at two memos for each value of that many bits.
	memoBits = 14
	// mixer is the odd multiplier of Fibonacci hashing.
	mixer = 0x9e3779b97f4a7c15
	// trustFor is how long a refusal is repeated before the store is asked again. It is what
	// lets a reset reach every sidecar with no message sent to any.
	trustFor = 500 * time.Millisecond
	// trustBriefly is for a refusal that a refund may end.
	trustBriefly = 10 * time.Millisecond
)

// memory holds the store's last answer for recent keys: to repeat a refusal, and to go on from
// in an outage. It has a fixed size and forgets freely, which costs only a question.
type memory struct {
	pairs *[1 << memoBits][2]memo
	// salt keeps a client from picking keys that displace a given other.
	salt uint64
}

type memo struct {
	terms                       uint64
	key                         wire.Key
	remaining                   int64
	trustedTo, retryAt, resetAt time.Duration
	code                        wire.Code
	handedOver                  bool
	// streak counts the requests that have passed in quick succession.
	streak int16
}

func newMemory() memory {
	return memory{pairs: new([1 << memoBits][2]memo), salt: rand.Uint64() | 1}
}

// terms digests all that an answer depends on but the key, so that an edit leaves it behind.
func (a *Ask) terms() uint64 {
	quota, terms := a.Quota(), a.Limit.Counter
	for _, term := range [...]int64{quota.Count, quota.Burst, a.cost, int64(a.Limit.Ban.Duration), int64(a.Limit.MaxDelay)} {
		terms = (terms ^ uint64(term)) * mixer
	}
	return terms
}

// find returns the ask's memo, or else the one that it would displace.
func (m *memory) find(ask *Ask) (known *memo, found bool) {
	terms := ask.terms()
	pair := &m.pairs[(terms^binary.LittleEndian.Uint64(ask.Key[:]))*m.salt>>(64-memoBits)]
	for i := range pair {
		if pair[i].terms == terms && pair[i].key == ask.Key {
			return &pair[i], true
		}
	}
	if pair[0].retryAt <= pair[1].retryAt {
		return &pair[0], false
	}
	return &pair[1], false
}

// note keeps the answer to an ask that was sent at one time and answered at another. It reports whether the key is busy.
func (m *memory) note(ask *Ask, sent, now time.Duration) (busy bool) {
	if ask.Limit.Algorithm == snapshot.Concurrency {
		return false
	}
	known, found := m.find(ask)
	var streak int16
	if found && !ask.Over() && now-known.retryAt < busyGap {
		streak = min(known.streak+1, busyStreak)
	}
	*known = memo{terms: ask.terms(), key: ask.Key, remaining: ask.Remaining, retryAt: now, resetAt: now + ask.Reset, code: ask.Code, streak: streak}
	if !ask.Refuses() {
		return streak == busyStreak
	}
	trust := trustFor
	if ask.Code == wire.OverForNow {
		trust = trustBriefly
	}
	// The store's clock was read somewhere between the two times: refuse by the earlier, and promise by the later.
	known.retryAt, known.trustedTo = now+ask.Wait, sent+min(ask.Wait-ask.earlyBy(), trust)
	return false
}

// coolOff keeps a key from counting as busy for a while, after a lease was of no use.
func (m *memory) coolOff(ask *Ask) {
	if known, found := m.find(ask); found {
		known.streak = -coolOffRequests
	}
}

// earlyBy is how long before it has room the limit takes a request, to hold it.
func (a *Ask) earlyBy() time.Duration {
	if a.Limit.Algorithm == snapshot.TokenBucket {
		return a.Limit.MaxDelay
	}
	return 0
}

// repeatFresh answers the ask if the store has just refused it.
func (m *memory) repeatFresh(ask *Ask, now time.Duration) {
	if known, found := m.find(ask); found && now < known.trustedTo {
		known.repeat(ask, now)
	}
}

// repeatStanding answers the ask if the store's last refusal has not run out.
func (m *memory) repeatStanding(ask *Ask, now time.Duration) {
	if known, found := m.find(ask); found && now < known.retryAt-ask.earlyBy() {
		known.repeat(ask, now)
	}
}

func (known *memo) repeat(ask *Ask, now time.Duration) {
	ask.Basis = Shared
	ask.Answer = wire.Answer{Code: known.code, Remaining: known.remaining, Reset: max(known.resetAt-now, 0), Wait: known.retryAt - now}
}

// doubt ends the trust in a refusal, as the key is about to change.
func (m *memory) doubt(ask *Ask) {
	if known, found := m.find(ask); found {
		known.trustedTo = 0
	}
}

// handOver returns the store's last answer, once, if it still says anything.
func (m *memory) handOver(ask *Ask, now time.Duration) *memo {
	known, found := m.find(ask)
	if !found || known.handedOver || known.resetAt <= now {
		return nil
	}
	known.handedOver = true
	return known
}
