package h1

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/socket"
)

// maxJoined is the most of a body that is copied so as to leave in one write with its head.
const maxJoined = 8 << 10

func (c *conn) relayResponses(app *socket.Conn) {
	defer app.Release()
	for {
		err := app.Need(1)
		p, retired := c.front(app.Unread())
		switch {
		case retired:
			app.Close()
			return
		case err != nil:
		case p.exchange == nil:
			err = c.tap.Down(c.Client, app.Unread())
			app.Consume(len(app.Unread()))
		default:
			err = c.relayResponse(app, p)
		}
		if err != nil {
			c.endApp(err)
			return
		}
	}
}

// relayResponse passes on the next response to a request, which may be an interim one.
func (c *conn) relayResponse(app *socket.Conn, p pending) error {
	if first := app.Unread()[0]; first == '\r' || first == '\n' {
		return c.pass(app, 1)
	}
	e := p.exchange
	h := head{fields: e.Fields[:0]}
	err := h.parseResponse(app.Unread())
	for ; errors.Is(err, errIncomplete); err = h.parseResponse(app.Unread()) {
		if err := app.Fill(); errors.Is(err, socket.ErrNoMemory) {
			break
		} else if err != nil {
			_ = c.pass(app, len(app.Unread())) // The connection ends either way.
			return err
		}
	}
	e.Fields = h.fields
	switch {
	case err != nil || (h.status == http.StatusSwitchingProtocols && p.upgrades == notSwitched):
		c.lose()
		return nil
	case h.status == http.StatusContinue && p.continued:
		app.Consume(h.size)
		return nil
	case h.status < http.StatusOK && h.status != http.StatusSwitchingProtocols:
		return c.pass(app, h.size)
	}
	m, switched := h.describeResponse(p.toHead), notSwitched
	if h.status == http.StatusSwitchingProtocols {
		switched = p.upgrades
		if carriesRequests(m.upgrade) {
			switched = toUnknown
		}
	} else if p.connect && h.status < http.StatusMultipleChoices {
		// Many apps answer CONNECT as any other method, and go on reading requests.
		switched, m.body = toUnknown, body{}
	}
	e.Respond(h.status, h.fields)
	if err := c.relayContent(app, e, &h, &m.body, switched != toTunnel); err != nil {
		return err
	}
	c.pop(m.closes, switched)
	return nil
}

func (c *conn) pass(app *socket.Conn, n int) error {
	defer app.Consume(n)
	return c.Client.Send(app.Unread()[:n])
}

// relayContent sends the head, with the exchange's lines in it, and then the body.
func (c *conn) relayContent(app *socket.Conn, e *decide.Exchange, h *head, b *body, endsExchange bool) error {
	var watch *watcher
	var sink bodySink
	if e.Watches() {
		watch = &watcher{exchange: e}
		sink = watch
	}
	for at := h.size; ; at = 0 {
		unread := app.Unread()
		n, fault := b.scan(unread[at:], sink)
		if fault != nil {
			// The client may make more of it than we can, but this response is the last.
			*b, n = body{state: untilClose}, len(unread)-at
			app.CloseWrite()
		}
		if b.ended() && watch != nil && endsExchange {
			watch.finish()
		}
		var err error
		if at > 0 && len(e.Lines) > 0 {
			err = c.sendAmended(e, h, unread[:at+n])
		} else {
			err = c.Client.Send(unread[:at+n])
		}
		app.Consume(at + n)
		if err != nil || b.ended() {
			return err
		}
		if err := app.Fill(); err != nil {
			if errors.Is(err, io.EOF) {
				e.Done()
			}
			return err
		}
	}
}

func (c *conn) sendAmended(e *decide.Exchange, h *head, response []byte) error {
	out := e.Scratch[:0]
	out = append(out, response[:h.fieldsEnd]...)
	superseded := func(field match.Field) bool { return e.Supersedes(&field) }
	if slices.ContainsFunc(h.fields, superseded) {
		out = out[:h.fieldsStart]
		for line := range bytes.Lines(response[h.fieldsStart:h.fieldsEnd]) {
			if !superseded(looseField(line)) {
				out = append(out, line...)
			}
		}
	}
	joined := min(len(response), h.size+maxJoined)
	e.Scratch = append(append(out, e.Lines...), response[h.fieldsEnd:joined]...)
	if err := c.Client.Send(e.Scratch); err != nil || joined == len(response) {
		return err
	}
	return c.Client.Send(response[joined:])
}
