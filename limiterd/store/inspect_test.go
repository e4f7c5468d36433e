package store

import (
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

func TestInspectSpendsNothingAndClearLiftsOneBan(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		for _, algorithm := range timed {
			limit := limitOf(1, algorithm, 2, time.Hour)
			limit.Cost, limit.PerClient, limit.Ban = 1, true, snapshot.Ban{Duration: time.Hour, Max: time.Hour}
			c, own, neighbour := onFakeClock(t, s, limit), request(limit, 0), request(limit, 1)
			counters := []Counter{{Limit: limit, Key: own.Key, Cost: 1}}
			expect := func(code wire.Code, remaining int64) {
				t.Helper()
				for range 2 {
					got, err := s.Inspect(t.Context(), "shop", counters)
					if err != nil || got[0].Code != code || got[0].Remaining != remaining {
						t.Fatalf("%s: got %+v, %v; want code %d with %d left", algorithm, got, err, code, remaining)
					}
				}
			}
			for _, want := range []wire.Answer{{Code: wire.Fits, Remaining: 1}, {Code: wire.Over}, {Code: wire.Banned}} {
				c.ask(own, neighbour)
				expect(want.Code, want.Remaining)
			}
			if err := s.Clear(t.Context(), "shop", counters); err != nil {
				t.Fatal(err)
			}
			expect(wire.Fits, 2)
			c.expect(neighbour, wire.Banned, 0)
		}
	})
}
