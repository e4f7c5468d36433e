package store

import (
	"slices"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

func countingFailures(limit *snapshot.Limit) *snapshot.Limit {
	limit.CountOnly = []snapshot.Status{{From: 401, To: 401}}
	return limit
}

func TestAnEditOfTheCountKeepsUsage(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		for _, algorithm := range algorithms {
			limit := limitOf(1, algorithm, 100, time.Minute)
			c := onFakeClock(t, s, limit)
			c.expect(costing(20, request(limit, 0)), wire.Fits, 80)
			limit.Quota = snapshot.Quota{Count: 10, Burst: 10}
			c.expect(request(limit, 0), wire.Over, 0)
			limit.Quota = snapshot.Quota{Count: 25, Burst: 25}
			if passed := fitting(c.ask(slices.Repeat([]wire.Charge{request(limit, 0)}, 9)...)); passed != 5 {
				t.Errorf("%s: %d passed, want 5", algorithm, passed)
			}
		}
	})
}

func TestARetryPassesExactlyWhenTheWaitEnds(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		for _, algorithm := range timed {
			limit := limitOf(1, algorithm, 1, 2*time.Second)
			c := onFakeClock(t, s, limit)
			c.expect(request(limit, 0), wire.Fits, 0)
			c.pass(600 * time.Millisecond)
			if wait := c.expect(request(limit, 0), wire.Over, 0).Wait; wait != 1400*time.Millisecond {
				t.Errorf("%s: the wait is %v", algorithm, wait)
			}
			c.pass(1400*time.Millisecond - time.Microsecond)
			c.expect(request(limit, 0), wire.Over, 0)
			c.pass(time.Microsecond)
			c.expect(request(limit, 0), wire.Fits, 0)
		}
	})
}

func TestAClockThatStepsBackEarnsNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		for _, algorithm := range timed {
			limit := limitOf(1, algorithm, 2, time.Minute)
			c := onFakeClock(t, s, limit)
			c.expect(request(limit, 0), wire.Fits, 1)
			c.pass(-time.Hour)
			c.expect(request(limit, 0), wire.Fits, 0)
			c.pass(time.Hour)
			c.expect(request(limit, 0), wire.Over, 0)
		}
	})
}

func TestARefundNeverFeedsTheNextWindow(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		for _, algorithm := range timed[:2] {
			limit := limitOf(1, algorithm, 10, time.Minute)
			c := onFakeClock(t, s, limit)
			lease := costing(10, request(limit, 0))
			c.expect(lease, wire.Fits, 0)
			c.pass(time.Minute)
			c.expect(lease, wire.Fits, 0)
			c.settle(lease, epoch, 0)
			c.expect(request(limit, 0), wire.Over, 0)
		}
	})
}

func TestParallelSuccessfulLoginsBanNobody(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		for _, algorithm := range timed {
			limit := countingFailures(limitOf(1, algorithm, 5, time.Hour))
			limit.Ban = snapshot.Ban{Duration: time.Hour, Max: time.Hour}
			c, login := onFakeClock(t, s, limit), request(limit, 0)
			if sixth := c.ask(slices.Repeat([]wire.Charge{login}, 6)...)[5]; sixth.Code != wire.OverForNow || sixth.Wait > time.Second {
				t.Errorf("%s: the sixth got %+v", algorithm, sixth)
			}
			for range 5 {
				c.settle(login, c.now, 0)
			}
			for failures := range int64(5) {
				c.expect(login, wire.Fits, 4-failures)
				c.settle(login, c.now, 1)
			}
			c.expect(login, wire.Banned, 0)
		}
	})
}

func TestBansDoubleUntilTheKeyIsQuiet(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit := limitOf(1, snapshot.FixedWindow, 1, time.Second)
		limit.Ban = snapshot.Ban{Duration: time.Minute, Max: 5 * time.Minute}
		c := onFakeClock(t, s, limit)
		for i, minutes := range []int{1, 2, 4, 5, 5, 1} {
			length := time.Duration(minutes) * time.Minute
			if i == 5 {
				c.pass(limit.Ban.Max)
			}
			c.expect(request(limit, 0), wire.Fits, 0)
			if got := c.expect(request(limit, 0), wire.Banned, 0).Wait; got != length {
				t.Errorf("ban %d lasts %v, want %d minutes", i, got, minutes)
			}
			c.pass(length)
		}
	})
}

func TestABucketDrainsTheChargesOfADeadSidecar(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit := countingFailures(limitOf(1, snapshot.TokenBucket, 1, time.Minute))
		c := onFakeClock(t, s, limit)
		c.expect(request(limit, 0), wire.Fits, 0)
		c.pass(10 * time.Minute)
		if wait := c.expect(request(limit, 0), wire.Over, 0).Wait; wait != time.Minute {
			t.Errorf("as the charge lapses, the wait is %v", wait)
		}
		c.pass(time.Minute)
		c.expect(request(limit, 0), wire.Fits, 0)

		// It drains from when it lapses, whether or not the key is used then.
		c.pass(9*time.Minute + 40*time.Second)
		if wait := c.expect(request(limit, 0), wire.Over, 0).Wait; wait != 20*time.Second {
			t.Errorf("40 s after the charge lapsed, the wait is %v", wait)
		}
	})
}

func TestALeakyBucketSpacesRequestsEvenly(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit := limitOf(1, snapshot.TokenBucket, 10, time.Second)
		limit.Burst, limit.MaxDelay = 1, 300*time.Millisecond
		for i, got := range onFakeClock(t, s, limit).ask(slices.Repeat([]wire.Charge{request(limit, 0)}, 5)...) {
			if got.Wait != time.Duration(i)*100*time.Millisecond || (got.Code == wire.Fits) != (i < 4) {
				t.Errorf("request %d got %+v", i, got)
			}
		}
	})
}

func TestHugeAmountsNeverWrapAround(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		const times = 282 // of the largest amount are just over what a stored field holds
		for _, algorithm := range timed {
			limit := limitOf(1, algorithm, snapshot.MaxCount, time.Millisecond)
			c := onFakeClock(t, s, limit)
			c.send(wire.Batch{Settlements: slices.Repeat([]wire.Settlement{settlement(request(limit, 0), c.now, snapshot.MaxCount)}, times)})
			c.expect(request(limit, 0), wire.Over, 0)
		}
		limit := limitOf(1, snapshot.TokenBucket, snapshot.MaxCount, time.Millisecond)
		limit.MaxDelay = time.Minute
		c, largest := onFakeClock(t, s, limit), costing(snapshot.MaxCount, request(limit, 0))
		c.ask(slices.Repeat([]wire.Charge{largest}, times)...)
		c.expect(largest, wire.Over, 0)
	})
}

func TestNewKeysAreCappedForEachLimit(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		s.maxKeys = 3
		for _, algorithm := range timed {
			flooded, other := limitOf(1, algorithm, 5, time.Minute), limitOf(2, algorithm, 5, time.Minute)
			flooded.PerClient, other.PerClient = true, true
			c := onFakeClock(t, s, flooded, other)
			c.ask(request(flooded, 0), request(flooded, 0), request(flooded, 1))
			c.expect(request(flooded, 2), wire.Fits, 4)
			for n := 3; n < 10; n++ {
				c.expect(request(flooded, n), wire.Crowded, 5)
			}
			if keys := c.records(flooded); len(keys) != 3 {
				t.Errorf("%s: stored %q, want three keys", algorithm, keys)
			}
			c.expect(request(flooded, 0), wire.Fits, 2)
			c.expect(request(other, 9), wire.Fits, 4)
			c.pass(time.Minute)
			c.expect(request(flooded, 9), wire.Fits, 4)
		}
	})
}

func TestAKeyIsNewOnlyOnceInAPeriod(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		s.maxKeys = 2
		for _, algorithm := range timed {
			// A bucket of the one refills between requests, and each charge of the other is handed back.
			generous, refunded := limitOf(1, algorithm, 1000, time.Minute), countingFailures(limitOf(2, algorithm, 1, time.Minute))
			generous.PerClient, refunded.PerClient = true, true
			c := onFakeClock(t, s, generous, refunded)
			for second := range 150 {
				if passed := fitting(c.ask(request(generous, 0), request(refunded, 0))); passed != 2 {
					t.Fatalf("%s: after %d s one key has used up a cap of two", algorithm, second)
				}
				c.settle(request(refunded, 0), c.now, 0)
				c.pass(time.Second)
			}
		}
	})
}

// Past 256 entries the log merges them, which the model does not. This holds what remains promised.
func TestABusySlidingWindowStaysSmallAndNeverGoesOver(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		const count, period = 1500, time.Minute
		limit := limitOf(1, snapshot.SlidingWindow, count, period)
		c := onFakeClock(t, s, limit)
		var passed []int64
		within := func(span time.Duration) int {
			first, _ := slices.BinarySearch(passed, c.now-span.Microseconds()+1)
			return len(passed) - first
		}
		largest := 0
		for step := range 1200 {
			// A rush that fills the log with exact entries, then a pace that opens a new one in each slice.
			if step < 300 {
				c.pass(time.Microsecond)
			} else {
				c.pass(period / 600)
			}
			for _, answer := range c.ask(slices.Repeat([]wire.Charge{request(limit, 0)}, 1+step%3+step/600)...) {
				if answer.Code == wire.Fits {
					passed = append(passed, c.now)
				} else if n := within(period + period/256); n < count {
					t.Fatalf("step %d was refused with only %d spent", step, n)
				}
			}
			if n := within(period); n > count {
				t.Fatalf("%d passed within one period, by step %d", n, step)
			}
			largest = max(largest, len(c.records(limit)[string(make([]byte, len(wire.Key{})))]))
		}
		// The most is 256 exact entries and one for each slice that a period touches, at 13 bytes each.
		if largest < 400*13 || largest > 14+513*13 {
			t.Errorf("the key grew to %d bytes", largest)
		}
	})
}

func TestBansAreCappedAndAKeyPastTheCapIsStillRefused(t *testing.T) {
	limit := limitOf(1, snapshot.FixedWindow, 1, time.Second)
	limit.PerClient, limit.Ban = true, snapshot.Ban{Duration: time.Hour, Max: time.Hour}
	c := onFakeClock(t, open(t, Options{MaxKeys: 2}), limit)
	for key, want := range []wire.Code{wire.Banned, wire.Banned, wire.Over} {
		c.expect(request(limit, key), wire.Fits, 0)
		c.expect(request(limit, key), want, 0)
		c.pass(time.Minute)
	}
}
