package quota

import (
	"encoding/binary"
	"flag"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir.dev/weir/internal/snapshot"
)

func bucketAsk(count, burst, pods int64, period time.Duration) *Ask {
	limit := &snapshot.Limit{Algorithm: snapshot.TokenBucket, Period: period, Quota: snapshot.Quota{Count: count, Burst: burst}}
	return &Ask{Limit: &Limit{Limit: limit, Pods: pods}, cost: 1}
}

// The model keeps the debt as an exact fraction.
func TestBucketAgreesWithAModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		amounts := rapid.SampledFrom([]int64{1, 2, 3, 7, 1000, snapshot.MaxCount})
		period := rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, time.Hour, snapshot.MaxPeriod}).Draw(t, "period")
		ask := bucketAsk(amounts.Draw(t, "count"), amounts.Draw(t, "burst"), rapid.SampledFrom([]int64{1, 3, 100_000}).Draw(t, "pods"), period)
		perMicrosecond := big.NewRat(ask.Limit.Count, period.Microseconds()*ask.Limit.Pods)
		all, debt, now := buckets{}, new(big.Rat), time.Duration(0)
		for range 30 {
			// The answer's own wait is the most telling step: a microsecond less must not do.
			step := rapid.SampledFrom([]time.Duration{0, time.Microsecond, period / 3, ask.Wait - time.Microsecond, ask.Wait}).Draw(t, "step")
			step = min(max(step, 0), snapshot.MaxPeriod).Truncate(time.Microsecond)
			now += step
			if debt.Sub(debt, new(big.Rat).Mul(perMicrosecond, big.NewRat(step.Microseconds(), 1))); debt.Sign() < 0 {
				debt.SetInt64(0)
			}
			ask.cost = min(amounts.Draw(t, "cost"), ask.Limit.Burst)
			excess := new(big.Rat).Add(debt, big.NewRat(ask.cost-ask.share(), 1))
			if all.check(ask, now, false); ask.Over() != (excess.Sign() > 0) {
				t.Fatalf("over is %t with an excess of %v", ask.Over(), excess)
			}
			if !ask.Over() {
				all.spend(ask, now)
				debt.Add(debt, big.NewRat(ask.cost, 1))
				continue
			}
			early := new(big.Rat).Sub(big.NewRat(ask.Wait.Microseconds(), 1), excess.Quo(excess, perMicrosecond))
			if ask.Wait < longestWait && (early.Sign() < 0 || early.Cmp(big.NewRat(1, 1)) >= 0) {
				t.Fatalf("the wait of %v is off by %v µs", ask.Wait, early)
			}
		}
	})
}

func TestFloodOfKeysIsBoundedAndFreesNoSpentKey(t *testing.T) {
	all, spent, other := buckets{}, bucketAsk(10, 10, 1, time.Hour), bucketAsk(10, 10, 1, time.Hour)
	for range 10 {
		all.spend(spent, 0)
	}
	for key := range uint64(4 * maxBuckets) {
		binary.BigEndian.PutUint64(other.Key[:], key+1)
		all.spend(other, 0)
	}
	if all.check(spent, 0, false); len(all) > maxBuckets || !spent.Over() {
		t.Errorf("%d buckets are kept, and the spent key is over: %t", len(all), spent.Over())
	}
	if all.sweep(time.Hour); len(all) != 0 {
		t.Errorf("%d buckets outlive their debt", len(all))
	}
}
