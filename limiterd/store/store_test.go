package store

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

func TestConcurrentSidecarsAdmitExactlyTheCount(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		const workers, batches, size, count = 20, 5, 25, 1234
		other := open(t, Options{URL: s.redis.Load().access.url, Password: s.redis.Load().access.password})
		other.compose = s.compose
		for i, algorithm := range timed {
			limit := limitOf(uint64(i), algorithm, count, snapshot.MaxPeriod)
			var passed atomic.Int64
			var running sync.WaitGroup
			for worker := range workers {
				c := newSidecar(t, []*Store{s, other}[worker%2], "shop", limit)
				running.Go(func() {
					defer c.session.Close()
					for range batches {
						reply, err := c.try(wire.Batch{Charges: slices.Repeat([]wire.Charge{request(limit, 0)}, size)})
						if err != nil {
							t.Error(err)
						}
						passed.Add(int64(fitting(reply.Answers)))
					}
				})
			}
			running.Wait()
			if passed.Load() != count {
				t.Errorf("%s passed %d, want %d", algorithm, passed.Load(), count)
			}
		}
		if len(s.lanes) != 0 {
			t.Errorf("%d lanes outlive their sessions", len(s.lanes))
		}
	})
}

func TestEveryKeyHasATTL(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		if err := s.Check(t.Context()); err != nil {
			t.Fatal(err)
		}
		var c *sidecar
		for i, algorithm := range algorithms {
			limit := limitOf(uint64(i), algorithm, 2, time.Hour)
			limit.PerClient = true
			c = newSidecar(t, s, "shop", limit)
			c.expect(request(limit, 0), wire.Fits, 1)
			c.expect(request(limit, 0), wire.Fits, 0)
			c.expect(request(limit, 0), wire.Over, 0)
		}
		keys := c.hashes()
		if want := len(algorithms); len(keys) != want {
			t.Errorf("the keys are %q, want %d", keys, want)
		}
		for _, key := range keys {
			if ttl := s.redis.Load().PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > time.Hour+2*time.Second {
				t.Errorf("%s has a TTL of %v", key, ttl)
			}
		}
	})
}

func TestTheLargestBatch(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit := limitOf(1, snapshot.FixedWindow, 1, time.Hour)
		c := newSidecar(t, s, "shop", limit)
		var first, second wire.Batch
		for n := range wire.MaxCharges {
			first.Charges = append(first.Charges, request(limit, n))
		}
		reply := c.send(first)
		for n := range wire.MaxCharges {
			second.Settlements = append(second.Settlements, settlement(request(limit, 2*n), reply.Receipt, 0))
		}
		second.Charges = first.Charges
		if a, b := fitting(reply.Answers), fitting(c.send(second).Answers); a != wire.MaxCharges || b != wire.MaxCharges/2 {
			t.Errorf("%d passed, and %d after half were refunded", a, b)
		}
	})
}

func TestNamespacesShareNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit := limitOf(1, snapshot.FixedWindow, 1, time.Hour)
		for _, namespace := range []string{"shop", "blog"} {
			newSidecar(t, s, namespace, limit).expect(request(limit, 0), wire.Fits, 0)
		}
	})
}

func TestARequestThatNamesAnUngrantedLimitSpendsNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit, perPod := limitOf(1, snapshot.FixedWindow, 5, time.Hour), limitOf(2, snapshot.TokenBucket, 5, time.Hour)
		perPod.PerPod = true
		c := newSidecar(t, s, "shop", limit, perPod)
		first := request(limit, 0)
		first.Flags = 0
		for i, stray := range []wire.Charge{{Limit: 9}, {Limit: limit.ID, Tier: 1}, {Limit: perPod.ID}} {
			stray.Amount, stray.Flags = 1, wire.Last
			got := c.ask(first, stray, request(limit, 0))
			if got[0].Code != wire.Unknown || got[1].Code != wire.Unknown || got[2].Code != wire.Fits || got[2].Remaining != int64(4-i) {
				t.Errorf("with %+v: %+v", stray, got)
			}
		}
	})
}

func TestABatchPastItsDeadlineSpendsNothing(t *testing.T) {
	limit := limitOf(1, snapshot.FixedWindow, 5, time.Hour)
	c := newSidecar(t, open(t, Options{}), "shop", limit)
	var reply wire.Reply
	if err := c.session.Decide(c.limits, &wire.Batch{Charges: []wire.Charge{request(limit, 0)}}, &reply, -time.Second); err == nil || !reply.Failed {
		t.Errorf("got %+v, %v", reply, err)
	}
	c.expect(request(limit, 0), wire.Fits, 4)
}

func TestTheEmbeddedStoreFreesOnlyExpiredHashes(t *testing.T) {
	t.Parallel()
	short, long := limitOf(1, snapshot.FixedWindow, 5, time.Millisecond), limitOf(2, snapshot.FixedWindow, 5, time.Hour)
	c := newSidecar(t, open(t, Options{}), "shop", short, long)
	c.ask(request(short, 0), request(long, 0))
	for start := time.Now(); len(c.hashes()) > 1; time.Sleep(clockStep) {
		if time.Since(start) > patience {
			t.Fatalf("kept %q, want one hash", c.hashes())
		}
	}
	c.expect(request(long, 0), wire.Fits, 3)
}

func TestAPrefixWithBracesIsRefused(t *testing.T) {
	if _, err := Open(Options{Prefix: "{weir}:"}); err == nil || !strings.Contains(err.Error(), "brace") {
		t.Errorf("got %v", err)
	}
}
