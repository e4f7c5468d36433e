package jobs

import (
	"bufio"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// idleFor is shorter than any server's own patience with an idle connection.
const idleFor = 500 * time.Millisecond

// app keeps connections between deliveries.
type app struct {
	dial Dial
	mu   sync.Mutex
	idle []*connection
}

type destination struct {
	from netip.Addr
	port uint16
}

type connection struct {
	*net.TCPConn
	destination
	// limited is beneath reader, and bounds the head of a response.
	limited io.LimitedReader
	reader  *bufio.Reader
	broken  bool
	expiry  *time.Timer
}

func (a *app) connect(to destination) (*connection, error) {
	if conn := a.takeIdle(func(c *connection) bool { return c.destination == to }); conn != nil {
		conn.expiry.Stop()
		return conn, nil
	}
	socket, err := a.dial(to.from, to.port)
	if err != nil {
		return nil, err
	}
	conn := &connection{TCPConn: socket, destination: to, limited: io.LimitedReader{R: socket}}
	conn.reader = bufio.NewReader(&conn.limited)
	return conn, nil
}

func (a *app) takeIdle(wanted func(*connection) bool) *connection {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.idle, wanted)
	if i < 0 {
		return nil
	}
	conn := a.idle[i]
	a.idle = slices.Delete(a.idle, i, i+1)
	return conn
}

func (a *app) release(conn *connection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if conn.broken || len(a.idle) >= mostWindow {
		_ = conn.Close()
		return
	}
	a.idle = append(a.idle, conn)
	conn.expiry = time.AfterFunc(idleFor, func() {
		if a.takeIdle(func(c *connection) bool { return c == conn }) != nil {
			_ = conn.Close()
		}
	})
}
