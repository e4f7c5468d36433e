package h2

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
)

// FirstLine starts a connection of HTTP/2.
const FirstLine = "PRI * HTTP/2.0\r\n"

// goAwayGrace is how long new streams still pass after the client was told to leave: they may have been on their way.
const goAwayGrace = 500 * time.Millisecond

const frameHeaderSize = 9

var errStayed = errors.New("the client opened a stream after it was told to go away")

// Tap passes HTTP/2 untouched on a port with no policy, and only follows where frames end. Header
// compression cannot be joined halfway, so when a policy comes the client is told to go away: it
// finishes its streams here, and opens further ones on a new connection, which is relayed.
type Tap struct {
	mu   sync.Mutex
	down frames
	// foreign is set once the app's bytes have shown themselves to be something else.
	foreign bool
	// due is set while a GOAWAY waits for the end of a frame, and told once one has gone.
	due, told bool
}

// frames follows the frames of one direction.
type frames struct {
	header [frameHeaderSize]byte
	// have counts the bytes of the header, and left those of the payload to come.
	have, left int
	seen       bool
	inBlock    bool
}

// next returns how much of p there is up to the end of a header or a payload, and whether it ended a header.
func (f *frames) next(p []byte) (n int, endsHeader bool) {
	if f.left > 0 {
		n = min(f.left, len(p))
		f.left -= n
		return n, false
	}
	n = copy(f.header[f.have:], p)
	f.have += n
	if f.have < frameHeaderSize {
		return n, false
	}
	f.have, f.left, f.seen = 0, int(binary.BigEndian.Uint32(f.header[:])>>8), true
	kind := f.kind()
	f.inBlock = (kind == http2.FrameHeaders || kind == http2.FramePushPromise || kind == http2.FrameContinuation) &&
		!http2.Flags(f.header[4]).Has(http2.FlagHeadersEndHeaders)
	return n, true
}

func (f *frames) kind() http2.FrameType { return http2.FrameType(f.header[3]) }

func (f *frames) stream() uint32 { return binary.BigEndian.Uint32(f.header[5:]) & maxStreamID }

// between reports whether a frame of ours could go here.
func (f *frames) between() bool { return f.seen && f.have == 0 && f.left == 0 && !f.inBlock }

// Down sends bytes of the app to the client, whatever protocol they are.
func (t *Tap) Down(client *socket.Conn, p []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for at := 0; at < len(p) && !t.foreign; {
		first := !t.down.seen
		n, endsHeader := t.down.next(p[at:])
		at += n
		t.foreign = first && endsHeader && t.down.kind() != http2.FrameSettings
		if endsHeader && t.down.kind() == http2.FrameGoAway {
			// A later one must not name a higher stream than the app's did.
			t.due, t.told = false, true
		}
		if t.due && t.down.between() {
			if err := client.Send(p[:at]); err != nil {
				return err
			}
			t.tell(client)
			p, at = p[at:], 0
		}
	}
	return client.Send(p)
}

func (t *Tap) goAway(client *socket.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.due = !t.told
	if t.due && !t.foreign && t.down.between() {
		t.tell(client)
	}
}

func (t *Tap) tell(client *socket.Conn) {
	var frame bytes.Buffer
	_ = http2.NewFramer(&frame, nil).WriteGoAway(maxStreamID, http2.ErrCodeNo, nil) // A buffer takes anything.
	_ = client.Send(frame.Bytes())                                                  // The next write fails too.
	t.due, t.told = false, true
}

// Up sends the client's bytes to the app until they end. The first `sent` of them have gone already.
func (t *Tap) Up(l *link.Link, app *socket.Conn, sent int) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var overdue atomic.Bool
	l.Decider.WhenLimited(ctx, l.Port, func() {
		time.AfterFunc(goAwayGrace, func() { overdue.Store(true) })
		t.goAway(l.Client)
	})
	up := frames{left: len(http2.ClientPreface) - sent}
	var newest uint32
	for {
		unread := l.Client.Unread()
		for at := 0; at < len(unread); {
			n, endsHeader := up.next(unread[at:])
			at += n
			if endsHeader && up.kind() == http2.FrameHeaders && up.stream() > newest {
				if overdue.Load() {
					return errStayed
				}
				newest = up.stream()
			}
		}
		if err := app.Send(unread); err != nil {
			return err
		}
		l.Client.Consume(len(unread))
		if err := l.Client.Fill(); err != nil {
			return err
		}
	}
}
