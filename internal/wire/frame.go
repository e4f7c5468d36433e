package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"weir.dev/weir/internal/snapshot"
)

// Kind says what a frame holds. A reader skips kinds that it does not know.
type Kind uint8

// The kinds of frame. Their numbers are part of the protocol.
const (
	KindHello      Kind = 1  // up
	KindRejection  Kind = 2  // down
	KindAssignment Kind = 3  // down
	KindReport     Kind = 4  // up
	KindBatch      Kind = 5  // up
	KindReply      Kind = 6  // down
	KindCaller     Kind = 7  // up, and back down
	KindMove       Kind = 8  // down, empty: open another stream, then close this one
	KindJobCall    Kind = 9  // up
	KindJobReply   Kind = 10 // down
	KindJobWake    Kind = 11 // down
	KindSample     Kind = 12 // down, empty, to ask for a Sample, which comes up a second later
	KindKeepAlive  Kind = 13 // up: an empty batch, which limiterd answers from its own last check of the store
)

// The largest frames that each end accepts.
const (
	MaxHello = 32 << 10
	MaxUp    = 2 << 20
	MaxDown  = 32 << 20
)

// A frame starts with its kind and the length of its payload.
const headerSize = 1 + 4

// keptPayload is the largest buffer that a Reader holds on to between frames.
const keptPayload = 64 << 10

var order = binary.LittleEndian

// Message is what travels as JSON.
type Message interface {
	Hello | JobCall | JobReply | JobWake | Sample | Rejection | Report | Caller | snapshot.Assignment | struct{}
}

// Frame encodes a message.
func Frame[M Message](kind Kind, message M) []byte {
	payload, _ := json.Marshal(message) // Plain data always encodes.
	return append(appendHeader(nil, kind, len(payload)), payload...)
}

// Decode reads a message from a frame's payload.
func Decode[M Message](payload []byte) (M, error) {
	var message M
	if err := json.Unmarshal(payload, &message); err != nil {
		return message, fmt.Errorf("malformed %T: %w", message, err)
	}
	return message, nil
}

func appendHeader(dst []byte, kind Kind, size int) []byte {
	return order.AppendUint32(append(dst, byte(kind)), uint32(size))
}

// Reader reads the frames of one stream.
type Reader struct {
	source  *bufio.Reader
	payload []byte
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: bufio.NewReader(source)}
}

// Next returns the next frame, whose payload is valid until the following call.
func (r *Reader) Next(maxSize int) (Kind, []byte, error) {
	if cap(r.payload) > keptPayload {
		r.payload = nil
	}
	header, err := r.source.Peek(headerSize)
	if err != nil {
		return 0, nil, err
	}
	kind, size := Kind(header[0]), int64(order.Uint32(header[1:]))
	if size > int64(maxSize) {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d: is the other end a Weir program, with TLS on both ends or on neither?", size, maxSize)
	}
	_, _ = r.source.Discard(headerSize)
	r.payload = slices.Grow(r.payload[:0], int(size))[:size]
	_, err = io.ReadFull(r.source, r.payload)
	return kind, r.payload, err
}
