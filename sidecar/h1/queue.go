package h1

import (
	"slices"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/socket"
)

const maxPipelined = 64

// pending is a request that the app has yet to answer in full.
type pending struct {
	exchange *decide.Exchange
	toHead   bool
	// continued says that the sidecar has sent 100 Continue itself.
	continued bool
	connect   bool
	// upgrades is what a 101 would lead to.
	upgrades switchKind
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
		c.shortened.Wait()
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
		c.shortened.Wait()
	}
	return !c.appEnded && !c.lost
}

// pop ends the first exchange of the queue.
func (c *conn) pop(closes bool, switched switchKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.switched = switched
	if switched == toTunnel {
		c.tunnelled = c.queue[0].exchange
	} else {
		c.queue[0].exchange.Release()
	}
	c.queue = slices.Delete(c.queue, 0, 1)
	c.lastApp = c.lastApp || closes || switched != notSwitched
	c.spokeHTTP = c.spokeHTTP && switched == notSwitched
	c.shortened.Signal()
}

func (c *conn) dropQueue() {
	for _, p := range c.queue {
		p.exchange.Release()
	}
	c.queue = nil
	c.shortened.Signal()
}

// front returns the request that the app's next bytes answer, if any.
//
// While requests are decided, held or refused, the app takes a busy connection for an idle one. If it
// gives that up, it is retired without a word to the client, and the next request to pass gets another.
func (c *conn) front(next []byte) (p pending, retired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(c.queue) > 0:
		return c.queue[0], false
	case c.unseen && !c.lastApp:
		c.app = nil
		return p, true
	case c.tls == tlsOffered && len(next) > 0:
		c.noteTLSAnswer(next[0])
	}
	return p, false
}

// lose stops following the app's bytes, which from now on pass as they are.
func (c *conn) lose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost, c.lastApp, c.spokeHTTP = true, true, false
	c.dropQueue()
}
