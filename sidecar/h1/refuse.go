package h1

import (
	"net/http"
	"strconv"

	"weir.dev/weir/sidecar/decide"
)

// maxDiscarded is the longest body that is read and dropped to keep a refused client's connection.
const maxDiscarded = 256 << 10

// refuse sends the exchange's own response, and reports whether another request may follow.
func (c *conn) refuse(e *decide.Exchange) bool {
	m := &c.message
	if !c.respond(e, c.canSkipBody() && !m.closes) {
		return false
	}
	c.idlesAlone = true
	if !m.body.ended() {
		c.timeReads(headTimeout)
	}
	return c.relayBody(nil)
}

func (c *conn) canSkipBody() bool {
	if c.held.started {
		return c.held.scan.ended()
	}
	// After Expect there is no telling whether the body will come, and so where the next request starts.
	m := &c.message
	return m.body.ended() || (m.body.state == counted && m.body.left <= maxDiscarded && !m.expectsContinue)
}

// reject answers what cannot be read as a request, and ends the connection.
func (c *conn) reject(status int, detail string) {
	e := c.Begin()
	e.Fail(status, detail)
	c.respond(e, false)
}

// respond sends the exchange's own response in its turn, and releases the exchange. It reports whether the connection stays.
func (c *conn) respond(e *decide.Exchange, keepAlive bool) bool {
	out := strconv.AppendInt(append(e.Scratch[:0], "HTTP/1.1 "...), int64(e.Status), 10)
	out = append(out, ' ')
	out = append(out, http.StatusText(e.Status)...)
	out = append(out, "\r\n"...)
	out = append(out, e.Lines...)
	if !keepAlive {
		out = append(out, "Connection: close\r\n"...)
	} else if c.head.oldVersion {
		out = append(out, "Connection: keep-alive\r\n"...)
	}
	e.Scratch = append(append(out, "\r\n"...), e.Content...)
	sent := c.awaitTurn() && c.Client.Send(e.Scratch) == nil
	e.Release()
	if sent && keepAlive {
		return true
	}
	if sent {
		c.Client.CloseWrite()
	}
	c.hangUp()
	return false
}
