package store

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// call builds the arguments of one script call, and reads its result. The layouts are
// RULE, SETTLEMENT, CHARGE and ANSWER in lua/batch.lua.
type call struct {
	stem    string
	maxKeys uint32

	keyText     []byte
	keyEnds     []int
	keyNames    []string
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
	// census, if set, names a tally of the whole limit in the place of a key.
	census string
}

type ruleKey struct {
	limit  *snapshot.Limit
	holder uint64
	tier   uint64
}

const (
	clockSize  = 7
	answerSize = 1 + 5 + 7 + 7
)

var algorithmNumbers = map[snapshot.Algorithm]uint64{
	snapshot.FixedWindow: 1, snapshot.SlidingWindow: 2, snapshot.TokenBucket: 3, snapshot.Concurrency: 4,
}

func newCall(stem string, maxKeys uint32) call {
	return call{stem: stem, maxKeys: maxKeys, keyIndex: map[counterKey]uint64{}, ruleIndex: map[ruleKey]uint64{}}
}

func (c *call) reset() {
	c.keyText, c.keyEnds, c.asked = c.keyText[:0], c.keyEnds[:0], 0
	c.rules, c.settlements, c.charges = c.rules[:0], c.settlements[:0], c.charges[:0]
	clear(c.keyIndex)
	clear(c.ruleIndex)
}

// add appends a session's batch, and makes room for the answers in its reply.
func (c *call) add(s *Session) {
	for i := range s.batch.Settlements {
		settlement := &s.batch.Settlements[i]
		if limit := s.limitOf(&settlement.Charge); limit != nil {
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
		limit := s.limitOf(&charges[i])
		if limit == nil {
			c.charges, code = c.charges[:mark], wire.Unknown
			break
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

func (s *Session) limitOf(charge *wire.Charge) *snapshot.Limit {
	limit := s.limits[charge.Limit]
	if limit == nil || limit.PerPod || int(charge.Tier) > len(limit.Overrides) {
		return nil
	}
	return limit
}

func (c *call) appendCharge(dst []byte, s *Session, limit *snapshot.Limit, charge *wire.Charge) []byte {
	dst = pack(dst, 2, c.key(counterKey{counter: limit.Counter, key: charge.Key}))
	dst = pack(dst, 2, c.rule(ruleKey{limit, s.holder, uint64(charge.Tier)}))
	return pack(dst, 5, uint64(charge.Amount))
}

// key returns the place of a counter in KEYS. Its name is STEM COUNTER : VALUES, both in
// base64, so nothing that a client chose stands in it as text.
func (c *call) key(k counterKey) uint64 {
	if index, known := c.keyIndex[k]; known {
		return index
	}
	var counter [8]byte
	binary.BigEndian.PutUint64(counter[:], k.counter)
	c.keyText = append(base64.RawURLEncoding.AppendEncode(append(c.keyText, c.stem...), counter[:]), ':')
	if k.census != "" {
		c.keyText = append(c.keyText, k.census...)
	} else {
		c.keyText = base64.RawURLEncoding.AppendEncode(c.keyText, k.key[:])
	}
	c.keyEnds = append(c.keyEnds, len(c.keyText))
	c.keyIndex[k] = uint64(len(c.keyEnds))
	return uint64(len(c.keyEnds))
}

// rule returns the place of a limit's tier in the script's rules.
func (c *call) rule(k ruleKey) uint64 {
	if index, known := c.ruleIndex[k]; known {
		return index
	}
	limit, quota := k.limit, k.limit.Tier(uint8(k.tier))
	// Only a bucket can promise a later turn. For the others the sidecar waits and asks again.
	var maxDelay time.Duration
	if limit.Algorithm == snapshot.TokenBucket {
		maxDelay = limit.MaxDelay
	}
	// Concurrency needs no census: each of its keys is a request in flight.
	var census, banCensus uint64
	if (limit.PerClient || len(limit.By) > 0) && limit.Algorithm != snapshot.Concurrency {
		census = c.key(counterKey{counter: limit.Counter, census: "keys"})
		if limit.Ban.Duration > 0 {
			banCensus = c.key(counterKey{counter: limit.Counter, census: "bans"})
		}
	}
	for _, field := range [...]struct{ size, value uint64 }{
		{1, algorithmNumbers[limit.Algorithm]}, {1, bit(limit.Shadow)}, {1, bit(limit.Provisional())},
		{5, uint64(quota.Count)}, {5, uint64(quota.Burst)}, {6, micros(limit.Period)}, {4, micros(maxDelay)},
		{6, micros(limit.Ban.Duration)}, {6, micros(limit.Ban.Max)}, {6, k.holder}, {2, census}, {2, banCensus},
		{4, uint64(c.maxKeys)}, {5, uint64(limit.LeasePool)},
	} {
		c.rules = pack(c.rules, field.size, field.value)
	}
	c.ruleIndex[k] = uint64(len(c.ruleIndex) + 1)
	return uint64(len(c.ruleIndex))
}

func (c *call) keys() []string {
	text, start := string(c.keyText), 0
	c.keyNames = c.keyNames[:0]
	for _, end := range c.keyEnds {
		c.keyNames, start = append(c.keyNames, text[start:end]), end
	}
	return c.keyNames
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

// pack appends the low size bytes of value, high byte first.
func pack(dst []byte, size, value uint64) []byte {
	return binary.BigEndian.AppendUint64(dst, value<<(64-8*size))[:len(dst)+int(size)]
}

func unpack(field string) (value int64) {
	for i := range len(field) {
		value = value<<8 | int64(field[i])
	}
	return value
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
