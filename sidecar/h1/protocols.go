package h1

import (
	"bytes"
	"errors"
	"net/http"
	"os"

	"weir.dev/weir/sidecar/h2"
	"weir.dev/weir/sidecar/socket"
)

// switchKind is what an Upgrade or a CONNECT leads to.
type switchKind uint8

const (
	notSwitched switchKind = iota
	// toTunnel is one request however long it lasts, such as a WebSocket.
	toTunnel
	// toUnknown may carry further requests, and is treated as a new connection is.
	toUnknown
)

type tlsState uint8

const (
	notTLS tlsState = iota
	tlsOffered
	tlsAnswered
)

// The first bytes of TLS records.
const tlsAlert, tlsHandshake = 21, 22

// maxUnansweredTLS is how much passes a limited port before the app has shown that it speaks TLS.
const maxUnansweredTLS = 64 << 10

var errAppGone = errors.New("the app's connection has ended")

// relayOther deals with the rest of a connection on which no request could be read.
func (c *conn) relayOther(err error, limited bool) {
	var fault malformed
	isFault, unread := errors.As(err, &fault), c.Client.Unread()
	if isFault {
		c.untime()
	}
	switch {
	case errors.Is(err, errAppGone):
	case !isFault && !errors.Is(err, socket.ErrNoMemory):
		if limited && errors.Is(err, os.ErrDeadlineExceeded) {
			c.reject(http.StatusRequestTimeout, "The request's head did not arrive in time.")
		} else {
			c.clientEnded(err)
		}
	case c.atStart && bytes.HasPrefix(unread, []byte(h2.FirstLine)):
		c.relayH2(limited)
	case c.atStart && unread[0] == tlsHandshake:
		c.relayOpaque(true)
	case !limited:
		c.relayOpaque(false)
	case !isFault:
		c.reject(http.StatusServiceUnavailable, "Too many large requests are under way. Try again.")
	case fault == errHeadTooLarge:
		c.reject(http.StatusRequestHeaderFieldsTooLarge, fault.Error())
	default:
		c.reject(http.StatusBadRequest, fault.Error())
	}
}

func (c *conn) relayH2(limited bool) {
	c.mu.Lock()
	untouched := c.app == nil
	c.mu.Unlock()
	if limited && untouched {
		h2.Relay(c.Link)
	} else if app := c.connect(); app != nil {
		c.Client.Consume(c.sent)
		c.clientEnded(c.tap.Up(c.Link, app, c.sent))
	}
}

// relayOpaque passes bytes that cannot be followed, for as long as no policy covers the port
// or they are TLS. Anyone can start with TLS's first byte, so it is the app's answer that counts.
func (c *conn) relayOpaque(offersTLS bool) {
	c.mu.Lock()
	c.spokeHTTP, c.lastApp = false, true
	if offersTLS {
		c.tls = tlsOffered
	}
	c.mu.Unlock()
	total := 0
	passes := func() bool {
		total += len(c.Client.Unread())
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.tls == tlsAnswered || (c.tls == tlsOffered && total <= maxUnansweredTLS) || !c.Limited()
	}
	if !c.pipe(passes) {
		c.reject(http.StatusBadRequest, errRequestLine.Error())
	}
}

// noteTLSAnswer takes the app's first byte after an offer of TLS. The caller holds mu.
func (c *conn) noteTLSAnswer(first byte) {
	if first != tlsHandshake && first != tlsAlert {
		c.tls = notTLS
		return
	}
	c.tls = tlsAnswered
	if c.switched == notSwitched {
		c.Encrypted(c.Port)
	}
}

// tunnels waits for the answer to an Upgrade or a CONNECT, and reports whether it opened a tunnel.
func (c *conn) tunnels() bool {
	c.awaitTurn()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.maySwitch, c.atStart = false, c.switched == toUnknown
	return c.switched == toTunnel
}

func (c *conn) relayTunnel() { c.pipe(func() bool { return true }) }

// pipe sends the client's bytes until they end, or reports false once they may not pass.
func (c *conn) pipe(passes func() bool) bool {
	for passes() {
		if !c.passOn(len(c.Client.Unread())) {
			return true
		}
		if err := c.Client.Fill(); err != nil {
			c.clientEnded(err)
			return true
		}
	}
	return false
}
