package store

import (
	"encoding/hex"
	"maps"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// storedFormat is what users have in Redis. A change to it needs a new keyFormat, and starts all counters afresh.
var storedFormat = map[string]string{
	// No notes; 2 used; the window's end.
	"weir:1:{shop}:AAAAAAAAAAE:AAAAAAAAAAcAAAAAAAAAAA": "00" + "000000000002" + "0d742d2c21c700",
	// 2 used; 1 at each of two times.
	"weir:1:{shop}:AAAAAAAAAAI:AAAAAAAAAAcAAAAAAAAAAA": "00" + "000000000002" + "0d742d288e4000" + "000000000001" + "0d742d289d8240" + "000000000001",
	// 2 owed, of which 3,000,000 parts have drained; the time; a rate of 3.
	"weir:1:{shop}:AAAAAAAAAAM:AAAAAAAAAAcAAAAAAAAAAA": "00" + "000000000002" + "0000002dc6c0" + "0d742d289d8240" + "0000000003",
	// Holder 1 has 2 slots, until then.
	"weir:1:{shop}:AAAAAAAAAAQ:AAAAAAAAAAcAAAAAAAAAAA": "00" + "000000000001" + "000000000002" + "0d742d293618c0",
	// Notes: the era, with 1 and 0 unsettled; a ban's end, its length and when it is forgotten. Then a window.
	"weir:1:{shop}:AAAAAAAAAAU:AAAAAAAAAAcAAAAAAAAAAA": "01" + "00c09cc0" + "000000000001" + "000000000000" +
		"0d742dff312640" + "0000d693a400" + "0d742ed5c4ca40" + "000000000004" + "0d742d2c21c700",
	// The tally of that limit's new keys.
	"weir:1:{shop}:AAAAAAAAAAU:keys": "00" + "000000000001" + "0d742d2c21c700",
	// And of its bans.
	"weir:1:{shop}:AAAAAAAAAAU:bans": "00" + "000000000001" + "0d742dff312640",
}

func TestTheStoredFormat(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		var limits []*snapshot.Limit
		for i, algorithm := range algorithms {
			limits = append(limits, limitOf(uint64(i+1), algorithm, 3, time.Minute))
		}
		noted := countingFailures(limitOf(5, snapshot.FixedWindow, 3, time.Minute))
		noted.PerClient, noted.Ban = true, snapshot.Ban{Duration: time.Hour, Max: time.Hour}
		limits = append(limits, noted)

		c := onFakeClock(t, s, limits...)
		for _, limit := range limits {
			c.ask(request(limit, 7))
		}
		c.pass(time.Second)
		for _, limit := range limits {
			c.ask(request(limit, 7))
		}
		c.settle(request(noted, 7), epoch, 3)
		c.expect(request(noted, 7), wire.Banned, 0)
		got := map[string]string{}
		for _, key := range c.counters() {
			got[key] = hex.EncodeToString([]byte(s.redis.Load().Get(t.Context(), key).Val()))
		}
		if !maps.Equal(got, storedFormat) {
			t.Errorf("stored %#v", got)
		}

		c = onFakeClock(t, s, limits...)
		for key, value := range storedFormat {
			raw, _ := hex.DecodeString(value)
			s.redis.Load().Set(t.Context(), key, raw, time.Hour)
		}
		c.pass(2 * time.Second)
		for _, limit := range limits[:4] {
			c.expect(request(limit, 7), wire.Fits, 0)
		}
		c.expect(request(noted, 7), wire.Banned, 0)
	})
}
