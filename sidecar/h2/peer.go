package h2

import (
	"bytes"
	"runtime"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"weir.dev/weir/sidecar/socket"
)

// These are the protocol's defaults, which the relay never changes for itself.
const (
	initialWindow   = 65535
	maxFrameSize    = 16384
	headerTableSize = 4096
)

// maxOutput is how much may wait for a peer before the other is no longer read.
const maxOutput = 64 << 10

var outputs = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// peer is the client or the app. Its framer writes to memory, and so cannot fail or block.
type peer struct {
	conn    *socket.Conn
	other   *peer
	framer  *http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer
	output  *bytes.Buffer
	wake    chan struct{}

	streams map[uint32]*stream
	// blocked has the streams with bytes that wait for this peer's windows.
	blocked map[*stream]struct{}
	// window is what we may send on the connection, and streamWindow on a new stream.
	window, streamWindow int
	// granted is what the peer may send on the connection.
	granted int
}

func (p *peer) init(conn *socket.Conn, other *peer, maxHead uint32) {
	*p = peer{
		conn: conn, other: other, wake: make(chan struct{}, 1),
		streams: map[uint32]*stream{}, blocked: map[*stream]struct{}{},
		window: initialWindow, streamWindow: initialWindow, granted: initialWindow,
	}
	p.encoder = hpack.NewEncoder(&p.block)
	p.framer = http2.NewFramer(p, conn)
	p.framer.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	p.framer.MaxHeaderListSize = maxHead
	p.framer.SetMaxReadFrameSize(maxFrameSize)
	p.framer.SetReuseFrames()
}

func (p *peer) Write(frame []byte) (int, error) {
	if p.output == nil {
		p.output = outputs.Get().(*bytes.Buffer)
		p.wakeWriter()
	}
	return p.output.Write(frame)
}

func (p *peer) wakeWriter() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *peer) takeOutput() *bytes.Buffer {
	output := p.output
	p.output = nil
	return output
}

func (p *peer) waiting() int {
	if p.output == nil {
		return 0
	}
	return p.output.Len()
}

func (p *peer) writeHeaders(id uint32, fields []hpack.HeaderField, last bool) {
	p.block.Reset()
	for _, field := range fields {
		_ = p.encoder.WriteField(field)
	}
	fragment := p.block.Next(maxFrameSize)
	_ = p.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: fragment, EndStream: last, EndHeaders: p.block.Len() == 0})
	for p.block.Len() > 0 {
		fragment = p.block.Next(maxFrameSize)
		_ = p.framer.WriteContinuation(id, p.block.Len() == 0, fragment)
	}
}

// backedUp reports whether to stop reading a peer: the other is slow, or it does not read our answers to it.
func (r *relay) backedUp(from *peer) bool {
	most := maxOutput
	if r.Budget.Tight() {
		most = 0
	}
	return !r.ended && (from.other.waiting() > most || from.waiting() > most+2*maxOutput)
}

// write sends the peer's output until the connection ends. After a failed write it only discards, and the reader ends the rest.
func (r *relay) write(to *peer) {
	for range to.wake {
		// Other streams that are ready get to join the same write.
		runtime.Gosched()
		r.mu.Lock()
		output, ended := to.takeOutput(), r.ended
		r.flushed.Broadcast()
		r.mu.Unlock()
		if output != nil {
			_ = to.conn.Send(output.Bytes())
			output.Reset()
			if output.Cap() <= 4*maxOutput {
				outputs.Put(output)
			}
		}
		if ended {
			to.conn.CloseWrite()
			return
		}
	}
}
