// Package h1 relays HTTP/1, and whatever else a client sends, over one app connection for each
// client connection. The original bytes go on; the relay only finds where messages end.
//
// One goroutine carries requests and another responses, so that either can flow while the other
// does. On a port with no policy every byte goes on at once, and the framing is followed all
// the same, so that a policy that comes later finds the connection between two requests.
package h1

import (
	"sync"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/h2"
	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
)

type conn struct {
	*link.Link
	responders sync.WaitGroup
	tap        h2.Tap
	requestSide

	// mu guards what the two goroutines share, which is all that follows.
	mu sync.Mutex
	// shortened wakes the goroutine of the requests when the queue has shrunk.
	shortened sync.Cond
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

// Serve relays the connection until it ends, and closes it.
func Serve(l *link.Link) {
	c := &conn{Link: l, requestSide: requestSide{atStart: true}}
	c.shortened.L = &c.mu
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
