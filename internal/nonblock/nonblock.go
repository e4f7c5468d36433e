// Package nonblock reads and writes TCP sockets without telling Go's scheduler. The calls never
// block, so the scheduler has nothing to gain from knowing, and each time it is told it may wake
// its monitor thread and hand the processor to another: on a busy core that costs more than the call.
package nonblock

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

// Conn is a TCP connection. One goroutine at a time may read it, and any may write.
type Conn struct {
	net.Conn
	raw syscall.RawConn

	reading  []byte
	readErr  error
	readStep func(fd uintptr) bool

	writeMu   sync.Mutex
	writing   []byte
	writeErr  error
	writeStep func(fd uintptr) bool
}

// New wraps an open connection.
func New(tcp *net.TCPConn) *Conn {
	raw, _ := tcp.SyscallConn() // It fails only for a connection that was never opened.
	c := &Conn{Conn: tcp, raw: raw}
	c.readStep, c.writeStep = c.readSome, c.writeSome
	return c
}

// Wrap is New for a connection that may be of another kind, which it leaves as it is.
func Wrap(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		return New(tcp)
	}
	return conn
}

// TryRead reads what has arrived into p, which is not empty. It returns 0 and no error if nothing has.
func TryRead(fd uintptr, p []byte) (int, error) {
	n, err := read(fd, p)
	switch {
	case n > 0:
		return n, nil
	case err == nil:
		return 0, io.EOF
	case wouldBlock(err):
		return 0, nil
	default:
		return 0, err
	}
}

func wouldBlock(err error) bool { return errors.Is(err, syscall.EAGAIN) }

// Await calls try, and again each time that the socket is readable, until it returns true.
func (c *Conn) Await(try func(fd uintptr) bool) error { return c.raw.Read(try) }

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.reading = p
	err := c.raw.Read(c.readStep)
	n := len(c.reading)
	c.reading = nil
	if err != nil {
		return 0, err
	}
	return n, c.readErr
}

func (c *Conn) readSome(fd uintptr) bool {
	n, err := TryRead(fd, c.reading)
	if n == 0 && err == nil {
		return false
	}
	c.reading, c.readErr = c.reading[:n], err
	return true
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.writing, c.writeErr = p, nil
	err := c.raw.Write(c.writeStep)
	n := len(p) - len(c.writing)
	c.writing = nil
	if err != nil {
		return n, err
	}
	return n, c.writeErr
}

func (c *Conn) writeSome(fd uintptr) bool {
	for len(c.writing) > 0 {
		n, err := write(fd, c.writing)
		if err != nil {
			if wouldBlock(err) {
				return false
			}
			c.writeErr = err
			break
		}
		c.writing = c.writing[n:]
	}
	return true
}

// Listener wraps each connection that it accepts, for use beneath TLS.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return Wrap(conn), err
}
