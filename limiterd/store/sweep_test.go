package store

import (
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

func requestsOn(limit *snapshot.Limit, firstKey, keys int) (charges []wire.Charge) {
	for n := range keys {
		charges = append(charges, request(limit, firstKey+n))
	}
	return charges
}

func TestSpentRecordsAreSweptAndLiveOnesAreNot(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		const stepsInPeriod, keysInStep, live = 20, 50, 20 * 50
		for _, algorithm := range timed {
			limit := limitOf(1, algorithm, 1, time.Second)
			limit.PerClient, limit.Ban = true, snapshot.Ban{Duration: time.Hour, Max: time.Hour}
			c, offender := onFakeClock(t, s, limit), request(limit, -1)
			c.ask(offender, offender)
			largest := 0
			for step := range 6 * stepsInPeriod {
				c.pass(limit.Period / stepsInPeriod)
				c.ask(requestsOn(limit, step*keysInStep, keysInStep)...)
				largest = max(largest, len(c.records(limit)))
				oldest := request(limit, max(step-stepsInPeriod+1, 0)*keysInStep)
				oldest.Flags |= wire.NoBan
				c.expect(oldest, wire.Over, 0)
			}
			if largest > 2*live {
				t.Errorf("%s: the hash grew to %d records for %d live keys", algorithm, largest, live)
			}
			c.expect(offender, wire.Banned, 0)

			// With no new key to pay for it, time alone clears what the flood left.
			limit.Ban = snapshot.Ban{}
			for range 10 {
				c.pass(time.Second)
				c.ask(request(limit, 0))
			}
			if left := len(c.records(limit)); left != 2 {
				t.Errorf("%s: %d records are left, want the one in use and the ban", algorithm, left)
			}
		}
	})
}

func TestAKeyThatReturnsAsItIsSweptKeepsItsCharge(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		limit := limitOf(1, snapshot.FixedWindow, 1, time.Second)
		c, all := onFakeClock(t, s, limit), requestsOn(limit, 0, 200)
		for range 3 {
			if first, second := fitting(c.ask(all...)), fitting(c.ask(all...)); first != len(all) || second != 0 {
				t.Errorf("of %d keys, %d passed once and %d twice", len(all), first, second)
			}
			c.pass(2 * time.Second)
		}
	})
}
