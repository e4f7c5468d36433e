package wire

import (
	"errors"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
)

// MaxCharges bounds the charges of a batch, and separately its settlements.
const MaxCharges = 4096

// Key is the hash of the values that split a limit's counter.
type Key [16]byte

// Flags qualify a charge.
type Flags uint8

// The flags. The script reads the same bits.
const (
	// Last ends the charges of one request, which pass or fail together.
	Last Flags = 1 << iota
	// CheckOnly marks a limit whose counter another charge of the request already spends.
	CheckOnly
	// NoBan marks the counter of missing values, which strangers share.
	NoBan
	// NoDelay says that the sidecar cannot hold the request.
	NoDelay
	// Lease asks, as a request of its own, for Amount permits in advance. A settlement returns the unused ones.
	Lease
)

// Charge asks to spend Amount from one counter, under one tier of one limit.
type Charge struct {
	Limit  uint64
	Key    Key
	Amount int64
	Tier   uint8
	Flags  Flags
}

// Settlement corrects a charge of Reserved, made at Receipt, to Amount. For
// Concurrency, Amount is all the slots that the sidecar now holds.
type Settlement struct {
	Charge
	Reserved int64
	Receipt  int64
}

// Batch is all that a sidecar has to ask at one time. Settlements apply first.
// An empty batch asks only whether the store works.
type Batch struct {
	Seq         uint32
	Settlements []Settlement
	Charges     []Charge
}

// Code is the result of one charge.
type Code uint8

// The codes. The script writes the same numbers.
const (
	// Fits means that the limit has room. It was spent if the request's other limits had room too.
	Fits Code = iota
	// Over means that the limit has no room before Wait has passed.
	Over
	// OverForNow is Over while charges are out that may yet be handed back.
	OverForNow
	// Banned means that the key is shut out for Wait.
	Banned
	// Crowded means that the limit takes no more new keys this period. Nothing was spent.
	Crowded
	// Unknown means that the limit is no longer in the sidecar's assignment. Nothing was spent.
	Unknown
)

// Answer is the state of a counter after a charge.
type Answer struct {
	Code      Code
	Remaining int64
	// Reset is when the quota is whole again.
	Reset time.Duration
	// Wait is when to retry or, with Fits, how long to hold the request.
	Wait time.Duration
}

// Reply answers each charge of a batch, in order, unless the store Failed.
type Reply struct {
	Seq    uint32
	Failed bool
	// Receipt is the store's time, which a settlement quotes to name its window.
	Receipt int64
	Answers []Answer
}

const (
	batchHeaderSize = 4 + 4
	chargeSize      = 8 + 16 + 8 + 1 + 1
	settlementSize  = chargeSize + 8 + 8
	replyHeaderSize = 4 + 1 + 8
	answerSize      = 1 + 8 + 8 + 8
	// A Receipt is in microseconds, and must be exact in a double.
	maxReceipt = 1 << 53
)

var errMalformed = errors.New("malformed batch or reply")

// AppendFrame encodes the batch.
func (b *Batch) AppendFrame(dst []byte) []byte {
	dst = appendHeader(dst, KindBatch, batchHeaderSize+len(b.Settlements)*settlementSize+len(b.Charges)*chargeSize)
	dst = order.AppendUint32(order.AppendUint32(dst, b.Seq), uint32(len(b.Settlements)))
	for i := range b.Settlements {
		s := &b.Settlements[i]
		dst = appendInt(appendInt(s.appendTo(dst), s.Reserved), s.Receipt)
	}
	for i := range b.Charges {
		dst = b.Charges[i].appendTo(dst)
	}
	return dst
}

// AppendKeepAlive encodes an empty batch that costs the store nothing.
func AppendKeepAlive(dst []byte, seq uint32) []byte {
	return order.AppendUint32(order.AppendUint32(appendHeader(dst, KindKeepAlive, batchHeaderSize), seq), 0)
}

// Decode reads a batch, reusing b's memory. It refuses numbers that the script could not count exactly.
func (b *Batch) Decode(payload []byte) error {
	if len(payload) < batchHeaderSize {
		return errMalformed
	}
	settlements := int(min(order.Uint32(payload[4:]), MaxCharges+1))
	rest := len(payload) - batchHeaderSize - settlements*settlementSize
	if settlements > MaxCharges || rest < 0 || rest%chargeSize != 0 || rest/chargeSize > MaxCharges {
		return errMalformed
	}
	b.Seq, payload = order.Uint32(payload), payload[batchHeaderSize:]
	b.Settlements = slices.Grow(b.Settlements[:0], settlements)[:settlements]
	b.Charges = slices.Grow(b.Charges[:0], rest/chargeSize)[:rest/chargeSize]
	for i := range b.Settlements {
		s := Settlement{decodeCharge(payload), readInt(payload[chargeSize:]), readInt(payload[chargeSize+8:])}
		if !countable(s.Amount) || !countable(s.Reserved) || s.Receipt < 0 || s.Receipt > maxReceipt {
			return errMalformed
		}
		b.Settlements[i], payload = s, payload[settlementSize:]
	}
	for i := range b.Charges {
		c := decodeCharge(payload)
		if c.Amount == 0 || !countable(c.Amount) || (i == len(b.Charges)-1 && c.Flags&Last == 0) {
			return errMalformed
		}
		b.Charges[i], payload = c, payload[chargeSize:]
	}
	return nil
}

// AppendFrame encodes the reply.
func (r *Reply) AppendFrame(dst []byte) []byte {
	dst = appendHeader(dst, KindReply, replyHeaderSize+len(r.Answers)*answerSize)
	var failed byte
	if r.Failed {
		failed = 1
	}
	dst = appendInt(append(order.AppendUint32(dst, r.Seq), failed), r.Receipt)
	for _, a := range r.Answers {
		dst = appendInt(appendInt(appendInt(append(dst, byte(a.Code)), a.Remaining), int64(a.Reset)), int64(a.Wait))
	}
	return dst
}

// Decode reads a reply, reusing r's memory.
func (r *Reply) Decode(payload []byte) error {
	if len(payload) < replyHeaderSize || (len(payload)-replyHeaderSize)%answerSize != 0 {
		return errMalformed
	}
	r.Seq, r.Failed, r.Receipt = order.Uint32(payload), payload[4] != 0, readInt(payload[5:])
	r.Answers = r.Answers[:0]
	for a := range slices.Chunk(payload[replyHeaderSize:], answerSize) {
		r.Answers = append(r.Answers, Answer{Code(a[0]), readInt(a[1:]), time.Duration(readInt(a[9:])), time.Duration(readInt(a[17:]))})
	}
	return nil
}

func (c *Charge) appendTo(dst []byte) []byte {
	dst = append(order.AppendUint64(dst, c.Limit), c.Key[:]...)
	return append(appendInt(dst, c.Amount), c.Tier, byte(c.Flags))
}

func decodeCharge(b []byte) Charge {
	return Charge{Limit: order.Uint64(b), Key: Key(b[8:]), Amount: readInt(b[24:]), Tier: b[32], Flags: Flags(b[33])}
}

func countable(amount int64) bool { return amount >= 0 && amount <= snapshot.MaxCount }

func appendInt(dst []byte, n int64) []byte { return order.AppendUint64(dst, uint64(n)) }

func readInt(b []byte) int64 { return int64(order.Uint64(b)) }
