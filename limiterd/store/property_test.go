package store

import (
	"context"
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// TestMain makes the timelines the same on each run. -rapid.seed=0 draws new ones, and -rapid.checks more.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.shrinktime", "5s")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

var (
	someCount = rapid.OneOf(rapid.Int64Range(1, 4), rapid.Int64Range(0, 12), rapid.Int64Range(0, snapshot.MaxCount),
		rapid.SampledFrom([]int64{snapshot.MaxCount - 11, snapshot.MaxCount}))
	somePeriod = rapid.SampledFrom([]time.Duration{
		time.Second, time.Minute, time.Millisecond, 7 * time.Millisecond, time.Hour, snapshot.MaxPeriod - time.Millisecond, snapshot.MaxPeriod,
	})
)

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

// timeline does the same to a store and to the model, as two sidecars of one namespace.
type timeline struct {
	*sidecar
	model  model
	sorted []*snapshot.Limit
	// out are the spent charges that may yet be corrected or returned.
	out []wire.Settlement
	// waits are lengths that answers named: the exact boundaries.
	waits []time.Duration
}

func TestTheScriptAgreesWithTheModel(t *testing.T) {
	mixes := map[string][]snapshot.Algorithm{"mixed": algorithms}
	for i, algorithm := range algorithms {
		mixes[string(algorithm)] = algorithms[i : i+1]
	}
	onEachBackend(t, func(t *testing.T, s *Store) {
		for name, mix := range mixes {
			t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
				limits := drawLimits(t, mix)
				line := timeline{sidecar: onFakeClock(t, s, limits...), sorted: limits, waits: []time.Duration{time.Second, 5 * time.Minute}}
				line.model = model{line.limits, map[counterKey]*keyModel{}}
				t.Repeat(map[string]func(*rapid.T){"batch": line.batch, "another": line.batch, "wait": line.wait, "edit": line.edit})
			}))
		}
	})
}

func drawLimits(t *rapid.T, mix []snapshot.Algorithm) (limits []*snapshot.Limit) {
	for id := range rapid.Uint64Range(1, 3).Draw(t, "limits") {
		limit := limitOf(id, rapid.SampledFrom(mix).Draw(t, "algorithm"), 0, somePeriod.Draw(t, "period"))
		limit.Shadow, limit.PerClient = oneIn(t, 4, "shadow"), oneIn(t, 2, "per client")
		if limit.Algorithm != snapshot.Concurrency && oneIn(t, 2, "provisional") {
			limit.CountOnly = []snapshot.Status{{From: 401, To: 401}}
		}
		if id > 0 && oneIn(t, 4, "shares a counter") {
			*limit = *limits[id-1]
			limit.ID, limit.Ban, limit.MaxDelay = id, snapshot.Ban{}, 0
		}
		if limit.Algorithm != snapshot.Concurrency && oneIn(t, 3, "bans") {
			limit.Ban.Duration = somePeriod.Draw(t, "ban")
			limit.Ban.Max = min(5*limit.Ban.Duration, snapshot.MaxPeriod)
		} else if oneIn(t, 2, "delays") {
			limit.MaxDelay = min(somePeriod.Draw(t, "max delay"), time.Minute)
		}
		limit.Quota, limit.Overrides = drawQuota(t, limit), []snapshot.Override{{Quota: drawQuota(t, limit)}}
		limit.LeasePool = limit.Count / 11
		limits = append(limits, limit)
	}
	return limits
}

func drawQuota(t *rapid.T, limit *snapshot.Limit) snapshot.Quota {
	count := someCount.Draw(t, "count")
	if limit.Algorithm != snapshot.TokenBucket || count == 0 {
		return snapshot.Quota{Count: count, Burst: count}
	}
	// A burst of 1 is a LeakyBucket.
	return snapshot.Quota{Count: count, Burst: rapid.SampledFrom([]int64{count, 1, max(someCount.Draw(t, "size"), 1)}).Draw(t, "burst")}
}

func (l *timeline) edit(t *rapid.T) {
	limit := rapid.SampledFrom(l.sorted).Draw(t, "limit")
	limit.Quota = drawQuota(t, limit)
}

func (l *timeline) wait(t *rapid.T) {
	length := l.waits[len(l.waits)-1-rapid.IntRange(0, len(l.waits)-1).Draw(t, "boundary")]
	length = min(length, snapshot.MaxPeriod)
	l.pass(rapid.SampledFrom([]time.Duration{length, length - time.Microsecond, length / 3}).Draw(t, "length"))
}

func drawAmount(t *rapid.T, burst int64) int64 {
	return rapid.SampledFrom([]int64{1, 1, 2, max(burst/3, 1), max(burst, 1), min(burst+1, snapshot.MaxCount)}).Draw(t, "amount")
}

func (l *timeline) drawRequest(t *rapid.T) (charges []wire.Charge) {
	key := rapid.IntRange(0, 1).Draw(t, "key")
	if limit := l.sorted[0]; limit.Algorithm == snapshot.FixedWindow && !limit.Provisional() && oneIn(t, 3, "leases") {
		lease := costing(drawAmount(t, limit.LeasePool/2), request(limit, key))
		lease.Flags |= wire.Lease
		return []wire.Charge{lease}
	}
	for _, limit := range rapid.SliceOfNDistinct(rapid.SampledFrom(l.sorted), 1, len(l.sorted), rapid.ID).Draw(t, "limits") {
		charge := request(limit, key)
		charge.Tier = uint8(bit(oneIn(t, 5, "override")))
		charge.Amount = drawAmount(t, limit.Tier(charge.Tier).Burst)
		charge.Flags = rapid.SampledFrom([]wire.Flags{0, 0, 0, wire.NoBan, wire.NoDelay}).Draw(t, "flags")
		if slices.ContainsFunc(charges, func(c wire.Charge) bool { return l.limits[c.Limit].Counter == limit.Counter }) {
			charge.Flags |= wire.CheckOnly
		}
		charges = append(charges, charge)
	}
	if oneIn(t, 2, "reversed") {
		slices.Reverse(charges)
	}
	charges[len(charges)-1].Flags |= wire.Last
	return charges
}

func (l *timeline) drawSettlements(t *rapid.T) (settlements []wire.Settlement) {
	for len(l.out) > 0 && oneIn(t, 2, "settles") {
		i := rapid.IntRange(0, len(l.out)-1).Draw(t, "charge")
		s := l.out[i]
		l.out = slices.Delete(l.out, i, i+1)
		quota := l.limits[s.Limit].Tier(s.Tier)
		s.Amount = rapid.SampledFrom([]int64{0, s.Reserved, s.Reserved / 2, drawAmount(t, quota.Burst)}).Draw(t, "settled at")
		// A bucket under a count of 0 has no rate to model.
		if quota.Count > 0 || l.limits[s.Limit].Algorithm != snapshot.TokenBucket {
			settlements = append(settlements, s)
		}
	}
	return settlements
}

func (l *timeline) batch(t *rapid.T) {
	holder := rapid.SampledFrom([]uint64{1, 1<<48 - 1}).Draw(t, "holder")
	batch := wire.Batch{Settlements: l.drawSettlements(t)}
	for _, s := range batch.Settlements {
		l.model.settle(s, holder, l.now)
	}
	var want []wire.Answer
	for range rapid.IntRange(1, 4).Draw(t, "requests") {
		charges := l.drawRequest(t)
		answers, spent := l.model.decide(charges, holder, l.now)
		batch.Charges, want = append(batch.Charges, charges...), append(want, answers...)
		for _, charge := range spent {
			if limit := l.limits[charge.Limit]; limit.Provisional() || limit.Algorithm != snapshot.TokenBucket {
				l.out = append(l.out, settlement(charge, l.now, 0))
			}
		}
	}
	l.session.holder = holder
	reply := l.send(batch)
	if reply.Receipt != l.now {
		t.Fatalf("the receipt is %d at %d", reply.Receipt, l.now)
	}
	for i, got := range reply.Answers {
		// Under a count of 0 nothing is ever whole again.
		if charge := batch.Charges[i]; l.limits[charge.Limit].Tier(charge.Tier).Count == 0 {
			got.Reset, want[i].Reset = 0, 0
		}
		if got != want[i] {
			t.Fatalf("charge %d of %+v\nunder %+v\n got %+v\nwant %+v", i, batch, *l.limits[batch.Charges[i].Limit], got, want[i])
		}
		if got.Wait > 0 {
			l.waits = append(l.waits, got.Wait)
		}
	}
	l.checkExpiry(batch.Charges[len(batch.Charges)-1], want[len(want)-1])
}

// checkExpiry holds that a hash outlives the usage and the ban of a key, and yet expires.
func (l *timeline) checkExpiry(charge wire.Charge, answer wire.Answer) {
	needed := answer.Reset
	if answer.Code == wire.Banned {
		needed = max(needed, answer.Wait)
	}
	hash := hashName(l.store.keyStem("shop"), l.limits[charge.Limit].Counter)
	expires, err := l.store.redis.Load().Do(context.Background(), "PEXPIRETIME", hash).Int64()
	if err != nil || expires == -1 || (needed > 0 && expires < min(l.now+needed.Microseconds(), epoch+longestWait)/1000) {
		l.t.Fatalf("after %+v at %d µs, the hash expires at %d ms (%v)", answer, l.now, expires, err)
	}
}
