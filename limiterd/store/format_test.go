package store

import (
	"encoding/hex"
	"maps"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

const (
	headerField = "header, whose name is long so that Redis keeps the hash as a table"
	seventhKey  = "\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x00"
)

// storedFormat is what users have in Redis. A change to it needs a new keyFormat, and a migration.
//
// A header is when the hash expires, when the sweep goes on and its cursor, then the new keys and the
// bans, each with the end of its tally. A record starts with when it stops mattering, and 1 if it has notes.
var storedFormat = map[string]map[string]string{
	"weir:1:{shop}:AAAAAAAAAAE": {
		headerField: "0d742d2c404b80" + "0d742d2c21c700" + "00000000000000" + "00000001" + "0d742d2c21c700" + "00000000" + "00000000000000",
		// 2 used; the window's end.
		seventhKey: "0d742d2c21c700" + "00" + "000000000002" + "0d742d2c21c700",
	},
	"weir:1:{shop}:AAAAAAAAAAI": {
		headerField: "0d742d2c404b80" + "0d742d2c21c700" + "00000000000000" + "00000001" + "0d742d2c21c700" + "00000000" + "00000000000000",
		// 2 used; 1 at each of two times.
		seventhKey: "0d742d2c310940" + "00" + "000000000002" + "0d742d288e4000" + "000000000001" + "0d742d289d8240" + "000000000001",
	},
	"weir:1:{shop}:AAAAAAAAAAM": {
		headerField: "0d742d2c404b80" + "0d742d2c21c700" + "00000000000000" + "00000001" + "0d742d2c21c700" + "00000000" + "00000000000000",
		// Kept to the tally's end: 2 owed, of which 3,000,000 parts have drained; the time; a rate of 3.
		seventhKey: "0d742d2c21c700" + "00" + "000000000002" + "0000002dc6c0" + "0d742d289d8240" + "0000000003",
	},
	"weir:1:{shop}:AAAAAAAAAAQ": {
		headerField: "0d742d29455b00" + "0d742d289d8240" + "00000000000000" + "00000000" + "0d742d289d8240" + "00000000" + "00000000000000",
		// Holder 1 has 2 slots, until then.
		seventhKey: "0d742d293618c0" + "00" + "000000000001" + "000000000002" + "0d742d293618c0",
	},
	"weir:1:{shop}:AAAAAAAAAAU": {
		headerField: "0d742ed5e34ec0" + "0d742d2c21c700" + "00000000000000" + "00000001" + "0d742d2c21c700" + "00000001" + "0d742dff312640",
		// Notes: the era, with 1 and 0 unsettled; a ban's end, its length and when it is forgotten. Then a window.
		seventhKey: "0d742ed5c4ca40" + "01" + "00c09cc0" + "000000000001" + "000000000000" +
			"0d742dff312640" + "0000d693a400" + "0d742ed5c4ca40" + "000000000004" + "0d742d2c21c700",
	},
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
		got := map[string]map[string]string{}
		for _, hash := range c.hashes() {
			got[hash] = s.redis.Load().HGetAll(t.Context(), hash).Val()
			for field, value := range got[hash] {
				got[hash][field] = hex.EncodeToString([]byte(value))
			}
		}
		if !maps.EqualFunc(got, storedFormat, maps.Equal) {
			t.Errorf("stored %#v", got)
		}

		c = onFakeClock(t, s, limits...)
		for hash, fields := range storedFormat {
			for field, value := range fields {
				raw, _ := hex.DecodeString(value)
				s.redis.Load().HSet(t.Context(), hash, field, raw)
			}
		}
		c.pass(2 * time.Second)
		for _, limit := range limits[:4] {
			c.expect(request(limit, 7), wire.Fits, 0)
		}
		c.expect(request(noted, 7), wire.Banned, 0)
	})
}
