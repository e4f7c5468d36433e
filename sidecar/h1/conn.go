// Package h1 relays HTTP/1, and whatever else a client sends, over one app connection for each
// client connection. The original bytes go on; the relay only finds where messages end.
//
// One goroutine carries requests and another responses, so that either can flow while the other
// does. On a port with no policy every byte goes on at once, and the framing is followed all
// the same, so that a policy that comes later finds the connection between two requests.
package h1

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/h2"
	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
)

const (
	maxPipelined = 64
	headTimeout  = 60 * time.Second
	// idleTimeout is for a client whose last request, if any, never reached the app. Otherwise the
	// app's own applies. It outlasts the 10 minutes for which some load balancers keep a connection.
	idleTimeout = 15 * time.Minute
	// farewell is how long a client may go on sending after the app has closed.
	farewell = 5 * time.Second
)

type conn struct {
	*link.Link
	responders sync.WaitGroup
	tap        h2.Tap
	requestSide

	mu      sync.Mutex
	changed sync.Cond
	// app is dialled for the first request that passes, so that refused clients never reach the app.
	app *socket.Conn
	// queue has the requests whose responses have not ended, in order.
	queue []pending
	// unseen says that the app knows nothing of the client's latest request: it is being decided, or the sidecar answered it.
	unseen bool
	// lastApp says that the client's connection ends with the app's, even after an unseen request.
	lastApp bool
	// spokeHTTP is set while all that has passed was HTTP/1.
	spokeHTTP bool
	// appEnded says that the client has been told of the end of the app's connection.
	appEnded bool
	// lost says that the app's bytes could not be followed.
	lost bool
	// switched is how the last exchange changed the protocol, and tunnelled the exchange of a tunnel.
	switched  switchKind
	tunnelled *decide.Exchange
	tls       tlsState
}

type pending struct {
	exchange *decide.Exchange
	toHead   bool
	// continued says that the sidecar has sent 100 Continue itself.
	continued bool
	connect   bool
	// upgrades is what a 101 would lead to.
	upgrades switchKind
}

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

// Serve relays the connection until it ends, and closes it.
func Serve(l *link.Link) {
	c := &conn{Link: l}
	c.changed.L, c.atStart = &c.mu, true
	// With no policy the app may be the first to speak.
	if c.Limited() || c.connect() != nil {
		c.relayRequests()
	}
	c.Client.Release()
	c.responders.Wait()
	c.Client.Close()
	if c.app != nil {
		c.app.Close()
	}
	c.dropQueue()
	if c.tunnelled != nil {
		c.tunnelled.Release()
	}
}

// connect returns the app's connection, or nil if the app is down.
func (c *conn) connect() *socket.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unseen = false
	return c.connectLocked()
}

func (c *conn) connectLocked() *socket.Conn {
	if c.app != nil {
		return c.app
	}
	app, err := c.Dial()
	if err != nil {
		// It is too late to refuse the connection, and this is the nearest thing.
		c.Client.Reset()
		return nil
	}
	c.app = app
	c.responders.Go(func() { c.relayResponses(app) })
	return app
}

// beginDeciding reports whether the request could still be passed on.
func (c *conn) beginDeciding() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unseen = !c.appEnded && !c.lost
	return c.unseen
}

// push queues a request, and returns the connection to send it on. The exchange is no longer the caller's.
func (c *conn) push(p pending) *socket.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) >= maxPipelined {
		c.changed.Wait()
	}
	c.unseen, c.spokeHTTP = false, true
	if c.appEnded || c.connectLocked() == nil {
		p.exchange.Release()
		return nil
	}
	if c.lost {
		p.exchange.Release()
	} else {
		c.queue = append(c.queue, p)
	}
	return c.app
}

// awaitTurn waits for the responses that are due, and reports whether the sidecar can send one of its own.
func (c *conn) awaitTurn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 {
		c.changed.Wait()
	}
	c.idlesAlone = c.unseen || c.app == nil
	return !c.appEnded && !c.lost
}

// pop ends the first exchange of the queue.
func (c *conn) pop(closes bool, switched switchKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.switched = switched; switched == toTunnel {
		c.tunnelled = c.queue[0].exchange
	} else {
		c.queue[0].exchange.Release()
	}
	c.queue = slices.Delete(c.queue, 0, 1)
	c.lastApp = c.lastApp || closes || switched != notSwitched
	c.spokeHTTP = c.spokeHTTP && switched == notSwitched
	c.changed.Signal()
}

func (c *conn) dropQueue() {
	for _, p := range c.queue {
		p.exchange.Release()
	}
	c.queue = nil
	c.changed.Signal()
}

// clientEnded passes on the end of the client's bytes, as it came: an orderly close or a failure.
func (c *conn) clientEnded(err error) {
	c.mu.Lock()
	app, appEnded := c.app, c.appEnded
	c.lastApp = true
	c.mu.Unlock()
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case app == nil:
	case timedOut || errors.Is(err, io.EOF):
		app.CloseWrite()
	default:
		app.Reset()
	}
	if timedOut && appEnded {
		c.Client.Drain()
	}
}

// endApp passes on the end of the app's bytes.
func (c *conn) endApp(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A reset that follows whole responses is not passed on, as it could destroy the last of them.
	if errors.Is(err, io.EOF) || (c.spokeHTTP && len(c.queue) == 0) {
		c.Client.CloseWrite()
	} else {
		c.Client.Reset()
		c.app.Reset()
	}
	if c.spokeHTTP {
		c.Client.ReadWithin(farewell)
	}
	c.appEnded = true
	c.dropQueue()
}
