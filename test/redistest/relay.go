package redistest

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// Relay stands in front of a server, like a network or a DNS name.
type Relay struct {
	Addr string

	target atomic.Pointer[string]
	lose   atomic.Bool
	delay  atomic.Int64
	cut    atomic.Bool
}

// StartRelay relays connections to target until the test ends.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Addr: listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		r.Cut(false)
	})
	r.Point(target)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.relay(client)
		}
	}()
	return r
}

// Point sends new connections to target, and leaves the open ones.
func (r *Relay) Point(target string) { r.target.Store(&target) }

// LoseNextReply lets the next script run, and closes its connection instead of passing on the reply.
func (r *Relay) LoseNextReply() { r.lose.Store(true) }

// Delay holds back all that the server sends, each piece for this long.
func (r *Relay) Delay(d time.Duration) { r.delay.Store(int64(d)) }

// Cut lets nothing through in either direction, and closes nothing, until it is called with false.
func (r *Relay) Cut(cut bool) { r.cut.Store(cut) }

func (r *Relay) awaitWire() {
	for r.cut.Load() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (r *Relay) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *r.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	var doomed atomic.Bool
	go func() {
		defer server.Close()
		pump(server, client, func(request []byte) bool {
			r.awaitWire()
			if bytes.Contains(request, []byte("evalsha")) && r.lose.Swap(false) {
				doomed.Store(true)
			}
			return true
		})
	}()
	pump(client, server, func([]byte) bool {
		time.Sleep(time.Duration(r.delay.Load()))
		r.awaitWire()
		return !doomed.Load()
	})
}

func pump(to io.Writer, from io.Reader, passes func([]byte) bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
