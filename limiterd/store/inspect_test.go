package store

import (
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

func TestInspectSpendsNothingAndClearLiftsABan(t *testing.T) {
	for _, algorithm := range []snapshot.Algorithm{snapshot.FixedWindow, snapshot.SlidingWindow, snapshot.TokenBucket} {
		s, err := Open(Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Close() })
		limit := &snapshot.Limit{
			ID: 1, Algorithm: algorithm, Period: time.Hour, Quota: snapshot.Quota{Count: 2, Burst: 2}, Cost: 1,
			PerClient: true, Ban: snapshot.Ban{Duration: time.Hour, Max: time.Hour},
		}
		counters, session := []Counter{{Limit: limit}}, s.Session("prod", 1)
		t.Cleanup(session.Close)
		expect := func(code wire.Code, remaining int64) {
			t.Helper()
			for range 2 {
				got, err := s.Inspect(t.Context(), "prod", counters)
				if err != nil || got[0].Code != code || got[0].Remaining != remaining {
					t.Fatalf("%s: got %+v, %v; want code %d with %d left", algorithm, got, err, code, remaining)
				}
			}
		}
		for _, want := range []wire.Answer{{Code: wire.Fits, Remaining: 1}, {Code: wire.Over}, {Code: wire.Banned}} {
			batch := &wire.Batch{Charges: []wire.Charge{{Limit: 1, Amount: 1, Flags: wire.Last}}}
			if err := session.Decide(map[uint64]*snapshot.Limit{1: limit}, batch, &wire.Reply{}, time.Minute); err != nil {
				t.Fatal(err)
			}
			expect(want.Code, want.Remaining)
		}
		if err := s.Clear(t.Context(), "prod", counters); err != nil {
			t.Fatal(err)
		}
		expect(wire.Fits, 2)
	}
}
