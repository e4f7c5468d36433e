// Package socket is a TCP connection with a read buffer that it holds only while bytes are in
// it, so that an idle connection costs no buffer at all.
package socket

import (
	"errors"
	"net"
	"sync"
	"time"

	"weir.dev/weir/internal/nonblock"
	"weir.dev/weir/sidecar/budget"
)

// A small buffer is part of a connection's price. A larger one is an extra.
const smallSize, largeSize = 4 << 10, 64 << 10

const lingerQuiet, lingerMost = 2 * time.Second, 30 * time.Second

// ErrNoMemory says that the budget cannot pay for more unread bytes.
var ErrNoMemory = errors.New("the sidecar's memory budget is spent")

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallSize]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([largeSize]byte) }}
)

// Conn is one end of a relay. One goroutine at a time may read it, and any may write or close it.
type Conn struct {
	tcp    *net.TCPConn
	io     *nonblock.Conn
	budget *budget.Budget

	buffer, unread []byte
	// bulk is set while reads are large enough to earn a large buffer.
	bulk     bool
	readErr  error
	readStep func(fd uintptr) bool
}

// New wraps an open connection.
func New(tcp *net.TCPConn, memory *budget.Budget) *Conn {
	c := &Conn{tcp: tcp, io: nonblock.New(tcp), budget: memory}
	c.readStep = c.readSome
	return c
}

// Unread returns the bytes that have arrived and are not yet consumed. Slices of them stay
// valid, even through Fill, until all are consumed.
func (c *Conn) Unread() []byte { return c.unread }

// Consume drops the first n unread bytes.
func (c *Conn) Consume(n int) { c.unread = c.unread[n:] }

// Fill waits for more bytes.
func (c *Conn) Fill() error {
	if len(c.unread) == 0 {
		c.Release()
	} else if len(c.unread) == cap(c.unread) && !c.grow() {
		return ErrNoMemory
	}
	if err := c.io.Await(c.readStep); err != nil {
		return err
	}
	return c.readErr
}

// Need waits until n bytes are unread.
func (c *Conn) Need(n int) error {
	for len(c.unread) < n {
		if err := c.Fill(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) Read(p []byte) (int, error) {
	if err := c.Need(1); err != nil {
		return 0, err
	}
	n := copy(p, c.unread)
	c.Consume(n)
	return n, nil
}

func (c *Conn) readSome(fd uintptr) bool {
	if c.buffer == nil {
		if !c.bulk || !c.budget.Ample() || !c.acquire(largeSize) {
			c.acquire(smallSize)
		}
	}
	have := len(c.unread)
	n, err := nonblock.TryRead(fd, c.unread[have:cap(c.unread)])
	if n == 0 && err == nil {
		if have == 0 {
			c.Release()
		}
		return false
	}
	c.unread, c.bulk, c.readErr = c.unread[:have+n], have+n >= smallSize, err
	return true
}

func (c *Conn) acquire(size int) bool {
	switch {
	case size <= smallSize:
		c.buffer = smallBuffers.Get().(*[smallSize]byte)[:]
	case !c.budget.Take(max(size, largeSize)):
		return false
	case size <= largeSize:
		c.buffer = largeBuffers.Get().(*[largeSize]byte)[:]
	default:
		c.buffer = make([]byte, size)
	}
	c.unread = c.buffer[:0]
	return true
}

// grow moves the unread bytes to a roomier buffer. The old one is not reused, as slices of it may be alive.
func (c *Conn) grow() bool {
	old, unread := len(c.buffer), c.unread
	if !c.acquire(2 * len(unread)) {
		return false
	}
	if old > smallSize {
		c.budget.Give(old)
	}
	c.unread = append(c.unread, unread...)
	return true
}

// Release gives up the buffer and what is in it. The reader calls it when it is done.
func (c *Conn) Release() {
	switch len(c.buffer) {
	case 0:
	case smallSize:
		smallBuffers.Put((*[smallSize]byte)(c.buffer))
	case largeSize:
		largeBuffers.Put((*[largeSize]byte)(c.buffer))
		fallthrough
	default:
		c.budget.Give(len(c.buffer))
	}
	c.buffer, c.unread = nil, nil
}

// Send writes all of p.
func (c *Conn) Send(p []byte) error {
	_, err := c.io.Write(p)
	return err
}

// ReadWithin makes reads fail after d.
func (c *Conn) ReadWithin(d time.Duration) { _ = c.tcp.SetReadDeadline(time.Now().Add(d)) }

// ReadForever undoes ReadWithin.
func (c *Conn) ReadForever() { _ = c.tcp.SetReadDeadline(time.Time{}) }

// CloseWrite tells the other end that nothing more is coming.
func (c *Conn) CloseWrite() { _ = c.tcp.CloseWrite() }

// Close ends the connection, once what was sent has left.
func (c *Conn) Close() { _ = c.tcp.Close() }

// Reset ends the connection so that the other end sees a failure.
func (c *Conn) Reset() {
	_ = c.tcp.SetLinger(0)
	c.Close()
}

// Drain discards what the other end still sends. To close with unread bytes would send a reset,
// which can destroy a response that it has yet to read.
func (c *Conn) Drain() {
	for start := time.Now(); time.Since(start) < lingerMost; {
		c.Release()
		c.ReadWithin(lingerQuiet)
		if c.Fill() != nil {
			return
		}
	}
}
