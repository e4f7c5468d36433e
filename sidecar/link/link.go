// Package link describes one client connection to the relays of HTTP/1 and HTTP/2.
package link

import (
	"net/netip"
	"time"

	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/socket"
)

// The longest heads that the relays read.
const (
	MaxRequestHead  = 64 << 10
	MaxResponseHead = 1 << 20
)

// BodyTimeout bounds the wait for a body that a limit is keyed on, as the app's own timeouts cannot.
const BodyTimeout = 60 * time.Second

// Link is a client's connection, and what a relay needs to serve it.
type Link struct {
	Client      *socket.Conn
	Peer, Local netip.Addr
	// Port is the app's port that the client called.
	Port uint16
	// Dial opens a connection to that port.
	Dial func() (*socket.Conn, error)
	// Encrypted tells that the app has answered in TLS.
	Encrypted func(port uint16)

	Decider *decide.Decider
	Budget  *budget.Budget
}

// Limited reports whether a policy covers the port now.
func (l *Link) Limited() bool { return l.Decider.Limited(l.Port) }

// Begin returns the exchange for a request on the connection.
func (l *Link) Begin() *decide.Exchange {
	e := l.Decider.Begin()
	e.Peer, e.Local = l.Peer, l.Local
	return e
}
