package store

import (
	"encoding/binary"
	"time"
)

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

func micros(d time.Duration) uint64 { return uint64(d / time.Microsecond) }
