// Package h2 relays HTTP/2 in the clear, frame by frame, over one app connection for each client
// connection. A server and a client of net/http back to back would reorder and add headers,
// hide resets and pings, and pool the connections that give the app its client's address.
//
// Streams are numbered anew, as they reach the app in the order in which they are admitted. Each
// side may send only what the other has room for, so that bodies are not buffered.
package h2

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
)

const (
	maxStreamID = 1<<31 - 1
	// connectionPrice is what HTTP/2 adds to a connection: three goroutines, frame buffers and header tables.
	connectionPrice = 48 << 10
	prefaceTimeout  = 60 * time.Second
	// farewell is how long a connection that is ending may take to flush.
	farewell = 5 * time.Second
)

type relay struct {
	*link.Link

	// mu guards the peers and their streams. Nothing reads or writes a socket while it is held.
	mu sync.Mutex
	// flushed is signalled when a peer's output has shrunk.
	flushed     sync.Cond
	client, app peer
	// newestID is the client's newest stream, and nextID the app's next.
	newestID, nextID uint32
	// leaving is set once the app takes no more streams, and appEnded once it sends no more.
	leaving, appEnded bool
	ended             bool
}

// Relay serves a connection whose unread bytes start with FirstLine, until it ends.
func Relay(l *link.Link) {
	l.Client.ReadWithin(prefaceTimeout)
	if l.Client.Need(len(http2.ClientPreface)) != nil || !bytes.HasPrefix(l.Client.Unread(), []byte(http2.ClientPreface)) || !l.Budget.Open(connectionPrice) {
		return
	}
	defer l.Budget.Close(connectionPrice)
	l.Client.Consume(len(http2.ClientPreface))
	l.Client.ReadForever()
	app, err := l.Dial()
	if err != nil {
		l.Client.Reset()
		return
	}
	defer app.Close()
	defer app.Release()

	r := &relay{Link: l, nextID: 1}
	r.flushed.L = &r.mu
	r.client.init(l.Client, &r.app, link.MaxRequestHead)
	r.app.init(app, &r.client, link.MaxResponseHead)
	if r.greet(app) {
		r.run()
	}
}

// greet reports whether the app answers the preface with settings.
func (r *relay) greet(app *socket.Conn) bool {
	_, _ = r.app.Write([]byte(http2.ClientPreface))
	_ = r.app.framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush, Val: 0})
	app.ReadWithin(prefaceTimeout)
	if app.Send(r.app.takeOutput().Bytes()) != nil || app.Need(frameHeaderSize) != nil || http2.FrameType(app.Unread()[3]) != http2.FrameSettings {
		// The app speaks only HTTP/1, and may have said so.
		_ = r.Client.Send(app.Unread())
		r.Client.CloseWrite()
		r.Client.Drain()
		return false
	}
	return true
}

func (r *relay) run() {
	var writers, appReader sync.WaitGroup
	// The writers come first, as a reader may wait for them after any frame.
	writers.Go(func() { r.write(&r.client) })
	writers.Go(func() { r.write(&r.app) })
	// The app's settings are the first thing that the client must hear.
	if r.readFrame(&r.app) {
		r.app.conn.ReadForever()
		appReader.Go(func() {
			for r.readFrame(&r.app) {
			}
		})
	}
	for r.readFrame(&r.client) {
	}
	r.Client.Drain()
	writers.Wait()
	r.app.conn.Close()
	appReader.Wait()
}

// readFrame handles the peer's next frame, and reports whether there may be another.
func (r *relay) readFrame(from *peer) bool {
	frame, err := from.framer.ReadFrame()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return false
	}
	if err == nil {
		err = r.handle(from, frame)
	}
	if err != nil && !r.survive(from, err) {
		return false
	}
	for r.backedUp(from) {
		r.flushed.Wait()
	}
	return true
}

// survive deals with a fault, and reports whether it was one stream's alone.
func (r *relay) survive(from *peer, err error) bool {
	var ofStream http2.StreamError
	var ofConnection http2.ConnectionError
	switch {
	case errors.As(err, &ofStream):
		if s := from.streams[ofStream.StreamID]; s != nil {
			r.reset(s, ofStream.Code, nil)
		} else {
			_ = from.framer.WriteRSTStream(ofStream.StreamID, ofStream.Code)
		}
		return true
	case errors.Is(err, http2.ErrFrameTooLarge):
		ofConnection = http2.ConnectionError(http2.ErrCodeFrameSize)
		fallthrough
	case errors.As(err, &ofConnection):
		_ = r.client.framer.WriteGoAway(r.newestID, http2.ErrCode(ofConnection), nil)
		r.end()
	case from == &r.app:
		r.leave()
		r.appEnded = true
		r.endIfSpent()
	default:
		r.end()
	}
	return false
}

// endIfSpent ends the connection once the client has all that the departed app completed.
func (r *relay) endIfSpent() {
	if !r.appEnded {
		return
	}
	for s := range r.client.blocked {
		if s.toClient.last {
			return
		}
	}
	for _, s := range r.client.streams {
		if s.partingTimer != nil {
			r.part(s)
		}
	}
	r.end()
}

func (r *relay) end() {
	if r.ended {
		return
	}
	r.ended = true
	for _, s := range r.client.streams {
		r.remove(s)
	}
	r.client.wakeWriter()
	r.app.wakeWriter()
	r.flushed.Broadcast()
	// The timer must not keep the relay in memory, which is soon no longer paid for.
	client, app := r.client.conn, r.app.conn
	time.AfterFunc(farewell, func() {
		client.Close()
		app.Close()
	})
}
