package store

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/lua"
)

// call builds the arguments of one call of lua.Batch, and reads its result.
type call struct {
	stem    string
	maxKeys uint32

	parts lua.Parts
	// hashes are the names of the counters, and fields the keys that are wanted of each.
	hashes      []string
	fields      [][]byte
	hashIndex   map[uint64]int
	keyIndex    map[counterKey]uint64
	ruleIndex   map[ruleKey]uint64
	rules       []byte
	settlements []byte
	charges     []byte
	asked       int
}

type counterKey struct {
	counter uint64
	key     wire.Key
}

type ruleKey struct {
	limit  *snapshot.Limit
	holder uint64
	tier   uint8
}

const (
	clockSize  = 7
	answerSize = 1 + 5 + 7 + 7
)

var algorithmParts = map[snapshot.Algorithm]lua.Parts{
	snapshot.FixedWindow: lua.FixedWindow, snapshot.SlidingWindow: lua.SlidingWindow,
	snapshot.TokenBucket: lua.TokenBucket, snapshot.Concurrency: lua.Concurrency,
}

func newCall(stem string, maxKeys uint32) call {
	return call{stem: stem, maxKeys: maxKeys, hashIndex: map[uint64]int{}, keyIndex: map[counterKey]uint64{}, ruleIndex: map[ruleKey]uint64{}}
}

func (c *call) reset() {
	c.parts, c.hashes, c.fields, c.asked = 0, c.hashes[:0], c.fields[:0], 0
	c.rules, c.settlements, c.charges = c.rules[:0], c.settlements[:0], c.charges[:0]
	clear(c.hashIndex)
	clear(c.keyIndex)
	clear(c.ruleIndex)
}

func (c *call) arguments() [][]byte {
	return append([][]byte{c.rules, c.settlements, c.charges}, c.fields...)
}

// add appends a session's batch, and makes room for the answers in its reply.
func (c *call) add(s *Session) {
	for i := range s.batch.Settlements {
		settlement := &s.batch.Settlements[i]
		if limit := s.limits[settlement.Limit]; Counts(limit, settlement.Tier) {
			c.parts |= lua.Settlements
			c.settlements = c.appendCharge(c.settlements, s, limit, &settlement.Charge)
			c.settlements = pack(pack(c.settlements, 5, uint64(settlement.Reserved)), 7, uint64(settlement.Receipt))
		}
	}
	first := 0
	for i := range s.batch.Charges {
		if s.batch.Charges[i].Flags&wire.Last != 0 {
			c.addRequest(s, s.batch.Charges[first:i+1])
			first = i + 1
		}
	}
}

// addRequest appends all of a request's charges or, if one names no limit, none.
func (c *call) addRequest(s *Session, charges []wire.Charge) {
	mark, code := len(c.charges), wire.Fits
	for i := range charges {
		limit := s.limits[charges[i].Limit]
		if !Counts(limit, charges[i].Tier) {
			c.charges, code = c.charges[:mark], wire.Unknown
			break
		}
		if flags := charges[i].Flags; flags == wire.Last|wire.Lease && i == 0 {
			c.parts |= lua.Leases
		} else if flags != wire.Last {
			c.parts |= lua.Requests
		}
		c.charges = append(c.appendCharge(c.charges, s, limit, &charges[i]), byte(charges[i].Flags))
	}
	if code == wire.Fits {
		c.asked += len(charges)
	}
	for range charges {
		s.reply.Answers = append(s.reply.Answers, wire.Answer{Code: code})
	}
}

// Counts reports whether the store has counters for this tier of a limit, which may be nil.
func Counts(limit *snapshot.Limit, tier uint8) bool {
	return limit != nil && !limit.PerPod && int(tier) <= len(limit.Overrides)
}

func (c *call) appendCharge(dst []byte, s *Session, limit *snapshot.Limit, charge *wire.Charge) []byte {
	dst = pack(dst, 2, c.key(counterKey{counter: limit.Counter, key: charge.Key}))
	dst = pack(dst, 2, c.rule(ruleKey{limit, s.holder, charge.Tier}))
	return pack(dst, 5, uint64(charge.Amount))
}

// hashName names a counter's hash in Redis.
func hashName(stem string, counter uint64) string {
	var digits [8]byte
	binary.BigEndian.PutUint64(digits[:], counter)
	return stem + base64.RawURLEncoding.EncodeToString(digits[:])
}

// hash returns the index of a counter in hashes and fields.
func (c *call) hash(counter uint64) int {
	index, known := c.hashIndex[counter]
	if !known {
		index = len(c.hashes)
		c.hashIndex[counter], c.hashes = index, append(c.hashes, hashName(c.stem, counter))
		// The last call's list at this place has memory to use again.
		c.fields = slices.Grow(c.fields, 1)[:index+1]
		c.fields[index] = c.fields[index][:0]
	}
	return index
}

// key returns the place of a key among those of its counter, from 1.
func (c *call) key(k counterKey) uint64 {
	place, known := c.keyIndex[k]
	if !known {
		hash := c.hash(k.counter)
		c.fields[hash] = append(c.fields[hash], k.key[:]...)
		place = uint64(len(c.fields[hash]) / len(k.key))
		c.keyIndex[k] = place
	}
	return place
}

// rule returns the place of a limit's tier among the rules, from 1.
func (c *call) rule(k ruleKey) uint64 {
	if place, known := c.ruleIndex[k]; known {
		return place
	}
	limit, quota := k.limit, k.limit.Tier(k.tier)
	algorithm := algorithmParts[limit.Algorithm]
	c.parts |= algorithm
	if limit.Ban.Duration > 0 {
		c.parts |= lua.Bans
	}
	// Only a bucket can promise a later turn. For the others the sidecar waits and asks again.
	var maxDelay time.Duration
	if limit.Algorithm == snapshot.TokenBucket {
		maxDelay = limit.MaxDelay
	}
	// Callers choose the keys only of a limit that is split. Each of Concurrency's is a request in flight.
	maxKeys := uint64(math.MaxUint32)
	if limit.Split() && limit.Algorithm != snapshot.Concurrency {
		maxKeys = uint64(c.maxKeys)
	}
	// An algorithm's number in the script is the place of its bit.
	algorithmNumber := uint64(bits.Len16(uint16(algorithm)))
	// load.lua reads these fields, in this order.
	for _, field := range [...]struct{ size, value uint64 }{
		{2, uint64(c.hash(limit.Counter) + 1)}, {1, algorithmNumber}, {1, bit(limit.Shadow)}, {1, bit(limit.Provisional())},
		{5, uint64(quota.Count)}, {5, uint64(quota.Burst)}, {6, micros(limit.Period)}, {4, micros(maxDelay)},
		{6, micros(limit.Ban.Duration)}, {6, micros(limit.Ban.Max)}, {6, k.holder}, {4, maxKeys}, {5, uint64(limit.LeasePool)},
	} {
		c.rules = pack(c.rules, field.size, field.value)
	}
	c.ruleIndex[k] = uint64(len(c.ruleIndex) + 1)
	return uint64(len(c.ruleIndex))
}

// answer spreads the script's result over the replies of the sessions that were added.
func (c *call) answer(result string, sessions []*Session) error {
	if want := clockSize + c.asked*answerSize; len(result) != want {
		return fmt.Errorf("the script returned %d bytes instead of %d", len(result), want)
	}
	receipt, result := unpack(result[:clockSize]), result[clockSize:]
	for _, s := range sessions {
		s.reply.Receipt = receipt
		for i := range s.reply.Answers {
			if answer := &s.reply.Answers[i]; answer.Code != wire.Unknown {
				answer.Code, answer.Remaining = wire.Code(result[0]), unpack(result[1:6])
				answer.Reset = time.Duration(unpack(result[6:13])) * time.Microsecond
				answer.Wait = time.Duration(unpack(result[13:answerSize])) * time.Microsecond
				result = result[answerSize:]
			}
		}
	}
	return nil
}
