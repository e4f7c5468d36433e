package h1

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"time"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/socket"
)

const (
	headTimeout = 60 * time.Second
	// idleTimeout is for a client whose last request, if any, never reached the app. Otherwise the
	// app's own applies. It outlasts the 10 minutes for which some load balancers keep a connection.
	idleTimeout = 15 * time.Minute
)

// requestSide is what only the goroutine of the requests uses.
type requestSide struct {
	head    head
	message message
	// sent is how much of the unread bytes has gone on already.
	sent int
	// atStart is set where another protocol may begin.
	atStart bool
	// maySwitch says that the last response decides what the next bytes are.
	maySwitch bool
	// idlesAlone says that the app will not time the client out.
	idlesAlone bool
	// timed is set while the client's reads have a deadline, so that most requests need not clear one.
	timed bool
	held  heldBody
}

func (c *conn) relayRequests() {
	c.idlesAlone = c.Limited()
	for {
		if c.idlesAlone {
			c.timeReads(idleTimeout)
		}
		if err := c.Client.Need(1); err != nil {
			c.clientEnded(err)
			return
		}
		if c.maySwitch && c.tunnels() {
			c.relayTunnel()
			return
		}
		if !c.relayRequest() {
			return
		}
	}
}

// relayRequest reports whether another request may follow.
func (c *conn) relayRequest() bool {
	// Some clients end a body with an extra empty line.
	if unread := c.Client.Unread(); unread[0] == '\r' || unread[0] == '\n' {
		blank := len(unread) - len(bytes.TrimLeft(unread, "\r\n"))
		if !c.Limited() {
			return c.passOn(blank)
		}
		c.Client.Consume(blank)
		return true
	}
	e := c.Begin()
	limited, err := c.readHead(e)
	if err != nil {
		e.Release()
		c.relayOther(err, limited)
		return false
	}
	c.atStart = false
	if limited {
		return c.admit(e)
	}
	return c.forward(e)
}

// readHead reports whether the request is to be decided: not if a part of it went on before the policy came.
func (c *conn) readHead(e *decide.Exchange) (limited bool, err error) {
	c.head, c.held = head{fields: e.Fields}, heldBody{}
	for first := true; ; first = false {
		limited = c.sent == 0 && c.Limited()
		if err = c.head.parseRequest(c.Client.Unread()); err == nil {
			break
		} else if !errors.Is(err, errIncomplete) {
			return limited, err
		}
		if !limited && !c.sendUpTo(len(c.Client.Unread())) {
			return limited, errAppGone
		} else if limited && first {
			c.timeReads(headTimeout)
		}
		if err = c.Client.Fill(); err != nil {
			return limited, err
		}
	}
	e.Method, e.Target, e.Fields = c.head.method, c.head.target, c.head.fields
	if c.message, err = c.head.describeRequest(); err == nil && c.message.body.state == sizeStart {
		// A fault that is already here need not reach the app.
		trial := c.message.body
		_, err = trial.scan(c.Client.Unread()[c.head.size:], nil)
	}
	return limited, err
}

func (c *conn) admit(e *decide.Exchange) bool {
	if !c.beginDeciding() {
		e.Release()
		c.hangUp()
		return false
	}
	passes := e.Admit(c.Port, c)
	c.held.free(c.Budget)
	if !passes {
		return c.refuse(e)
	}
	if c.message.upgrade != nil {
		// Without the offer the app stays with HTTP/1.1, where each request can be counted.
		before := len(e.Fields)
		e.Fields = slices.DeleteFunc(e.Fields, func(field match.Field) bool { return field.Is("upgrade") && carriesRequests(field.Value) })
		e.Edited = e.Edited || len(e.Fields) < before
		c.message.upgrade = match.Value(e.Fields, "upgrade")
	}
	return c.forward(e)
}

// forward sends the request on, and gives the exchange to the goroutine of the responses.
func (c *conn) forward(e *decide.Exchange) bool {
	p := pending{exchange: e, toHead: string(e.Method) == http.MethodHead, connect: string(e.Method) == http.MethodConnect, continued: c.held.continued}
	if len(c.message.upgrade) > 0 {
		p.upgrades = toTunnel
		if carriesRequests(c.message.upgrade) {
			p.upgrades = toUnknown
		}
	}
	c.maySwitch, c.idlesAlone = p.connect || p.upgrades != notSwitched, false
	var edited []byte
	if e.Edited {
		edited = match.AppendFields(slices.Clone(c.Client.Unread()[:c.head.fieldsStart]), e.Fields)
		c.sent = c.head.size
	}
	c.untime()
	app := c.push(p)
	if app == nil || (edited != nil && app.Send(edited) != nil) {
		c.Client.Drain()
		return false
	}
	return c.relayBody(app)
}

func (c *conn) timeReads(d time.Duration) {
	c.timed = true
	c.Client.ReadWithin(d)
}

func (c *conn) untime() {
	if c.timed {
		c.timed = false
		c.Client.ReadForever()
	}
}

// relayBody sends what is left of the head, and the body. With no app it discards them.
func (c *conn) relayBody(app *socket.Conn) bool {
	for at := c.head.size; ; at = 0 {
		unread := c.Client.Unread()
		n, fault := c.message.body.scan(unread[at:], nil)
		if app != nil && app.Send(unread[c.sent:at+n]) != nil {
			// The app may have answered early, and the client must get to read that.
			c.Client.Drain()
			return false
		}
		c.Client.Consume(at + n)
		c.sent = 0
		switch {
		case fault != nil && app != nil && !c.Limited():
			c.relayOpaque(false)
			return false
		case fault != nil:
			c.hangUp()
			return false
		case c.message.body.ended():
			return true
		}
		if err := c.Client.Fill(); err != nil {
			c.clientEnded(err)
			return false
		}
	}
}

// sendUpTo sends the first n unread bytes, but for those that have gone already. They stay unread.
func (c *conn) sendUpTo(n int) bool {
	c.idlesAlone = false
	c.untime()
	app := c.connect()
	unsent := c.Client.Unread()[c.sent:n]
	c.sent = n
	return app != nil && app.Send(unsent) == nil
}

// passOn is sendUpTo for bytes that need not be read again.
func (c *conn) passOn(n int) bool {
	sent := c.sendUpTo(n)
	c.Client.Consume(n)
	c.sent = 0
	return sent
}
