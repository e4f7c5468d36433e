package wire

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"

	"weir.dev/weir/internal/snapshot"
)

func sampleBatch() Batch {
	return Batch{
		Seq:         1,
		Settlements: []Settlement{{Charge{Limit: 2, Key: Key{3}, Tier: 4}, 5, 6}},
		Charges:     []Charge{{Limit: 7, Key: Key{15: 8}, Amount: snapshot.MaxCount, Flags: Last | NoDelay}},
	}
}

var sampleReply = Reply{Seq: 1, Receipt: 2, Answers: []Answer{{Banned, 4, 5, 6}}}

// Sidecars outlive upgrades, so these bytes change only with Version.
func TestTheFramesOfThisVersion(t *testing.T) {
	batch := sampleBatch()
	for want, frame := range map[string][]byte{
		"05" + "5c000000" + "01000000" + "01000000" +
			"0200000000000000" + "03000000000000000000000000000000" + "0000000000000000" + "0400" + "0500000000000000" + "0600000000000000" +
			"0700000000000000" + "00000000000000000000000000000008" + "0010a5d4e8000000" + "0009": batch.AppendFrame(nil),
		"06" + "26000000" + "01000000" + "00" + "0200000000000000" +
			"03" + "0400000000000000" + "0500000000000000" + "0600000000000000": sampleReply.AppendFrame(nil),
		"01" + "18000000" + hex.EncodeToString([]byte(`{"version":1,"holder":2}`)): Frame(KindHello, Hello{Version: Version, Holder: 2}),
	} {
		if got := hex.EncodeToString(frame); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestBatchesThatCannotBeCountedAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*Batch){
		"a free charge":        func(b *Batch) { b.Charges[0].Amount = 0 },
		"a negative charge":    func(b *Batch) { b.Charges[0].Amount = -1 },
		"a huge charge":        func(b *Batch) { b.Charges[0].Amount++ },
		"an unended request":   func(b *Batch) { b.Charges[0].Flags = 0 },
		"a negative amount":    func(b *Batch) { b.Settlements[0].Amount = -1 },
		"a huge reservation":   func(b *Batch) { b.Settlements[0].Reserved = snapshot.MaxCount + 1 },
		"an inexact receipt":   func(b *Batch) { b.Settlements[0].Receipt = 1<<53 + 1 },
		"too many charges":     func(b *Batch) { b.Charges = slices.Repeat(b.Charges, MaxCharges+1) },
		"too many settlements": func(b *Batch) { b.Settlements = slices.Repeat(b.Settlements, MaxCharges+1) },
	} {
		batch := sampleBatch()
		spoil(&batch)
		if new(Batch).Decode(batch.AppendFrame(nil)[headerSize:]) == nil {
			t.Errorf("a batch with %s was accepted", name)
		}
	}
}

func TestTheLargestBatchFitsAFrame(t *testing.T) {
	sent := sampleBatch()
	sent.Charges, sent.Settlements = slices.Repeat(sent.Charges, MaxCharges), slices.Repeat(sent.Settlements, MaxCharges)
	_, payload, err := NewReader(bytes.NewReader(sent.AppendFrame(nil))).Next(MaxUp)
	var got Batch
	if err != nil || got.Decode(payload) != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("it did not arrive as sent (%v)", err)
	}
}

func FuzzBatch(f *testing.F) {
	seed := sampleBatch()
	f.Add(seed.AppendFrame(nil)[headerSize:])
	f.Add(make([]byte, batchHeaderSize))
	f.Fuzz(func(t *testing.T, payload []byte) {
		reused := sampleBatch()
		if reused.Decode(payload) == nil && !bytes.Equal(reused.AppendFrame(nil)[headerSize:], payload) {
			t.Errorf("%x was read as %+v", payload, reused)
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add(sampleReply.AppendFrame(nil)[headerSize:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		var first, second Reply
		if first.Decode(payload) != nil {
			return
		}
		again := first.AppendFrame(nil)[headerSize:]
		if err := second.Decode(again); err != nil || len(again) != len(payload) || !reflect.DeepEqual(first, second) {
			t.Errorf("%x was read as %+v, and then as %+v (%v)", payload, first, second, err)
		}
	})
}

func FuzzReader(f *testing.F) {
	const limit = 64
	f.Add(sampleReply.AppendFrame(Frame(KindMove, struct{}{})))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var read []byte
		for frames := NewReader(iotest.OneByteReader(bytes.NewReader(stream))); ; {
			kind, payload, err := frames.Next(limit)
			if err != nil {
				break
			}
			read = append(appendHeader(read, kind, len(payload)), payload...)
			if len(payload) > limit {
				t.Errorf("took a frame of %d bytes", len(payload))
			}
		}
		rest, isPrefix := bytes.CutPrefix(stream, read)
		if !isPrefix || (len(rest) >= headerSize && int64(order.Uint32(rest[1:])) <= int64(min(len(rest)-headerSize, limit))) {
			t.Errorf("%x was read as %x", stream, read)
		}
	})
}

func FuzzMessages(f *testing.F) {
	f.Add([]byte(`{"version": 1, "token": "a", "holder": 2, "addedLater": true}`))
	f.Add([]byte(`{"addr": "::1", "digests": {"shop": "a"}, "encryptedPorts": [443]}`))
	f.Add([]byte(`{"services": [{"name": "shop", "policies": [{"routes": [{"limits": [{"id": "1", "count": 2}]}]}]}]}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		survives[Hello](t, payload)
		survives[Report](t, payload)
		survives[Caller](t, payload)
		survives[snapshot.Assignment](t, payload)
	})
}

// survives holds that a message keeps its encoding from hop to hop, on which digests rely.
func survives[M Message](t *testing.T, payload []byte) {
	message, err := Decode[M](payload)
	if err != nil {
		return
	}
	frame := Frame(0, message)
	if again, err := Decode[M](frame[headerSize:]); err != nil || !bytes.Equal(Frame(0, again), frame) {
		t.Errorf("%s was passed on as %s (%v)", payload, frame[headerSize:], err)
	}
}
