// Package budget is the one account from which a sidecar pays for the memory that clients can
// make it hold. Whatever it refuses is done without or turned away, so the process is never
// killed for its size, which would cut every connection of the pod.
package budget

import "sync/atomic"

// Budget is a number of bytes. Connections may use all of it. Extras, such as large buffers,
// bodies and held requests, may use half, so that they never shut out new connections.
type Budget struct {
	size         int64
	used, extras atomic.Int64
}

// New returns a budget of size bytes.
func New(size int64) *Budget { return &Budget{size: size} }

// Open pays for a connection, and reports whether it could.
func (b *Budget) Open(bytes int64) bool { return take(&b.used, bytes, b.size) }

// Close undoes Open.
func (b *Budget) Close(bytes int64) { b.used.Add(-bytes) }

// Take pays for an extra, and reports whether it could.
func (b *Budget) Take(bytes int) bool {
	if !take(&b.extras, int64(bytes), b.size/2) {
		return false
	}
	if !b.Open(int64(bytes)) {
		b.extras.Add(-int64(bytes))
		return false
	}
	return true
}

// Give undoes Take.
func (b *Budget) Give(bytes int) {
	b.extras.Add(-int64(bytes))
	b.Close(int64(bytes))
}

// Used returns the bytes that are paid for, and the most that can be.
func (b *Budget) Used() (used, size int64) { return b.used.Load(), b.size }

func take(account *atomic.Int64, bytes, most int64) bool {
	if account.Add(bytes) > most {
		account.Add(-bytes)
		return false
	}
	return true
}

// Ample reports whether there is room for extras that only add speed. They get half of the
// extras' share, so that they never shut out those that a request cannot do without.
func (b *Budget) Ample() bool { return b.extras.Load() < b.size/4 }

// Tight reports whether over half of the budget is in use.
func (b *Budget) Tight() bool { return b.used.Load() > b.size/2 }
