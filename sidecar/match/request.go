// Package match finds the routes of a request, and the key under which each limit counts it.
// It is pure: what takes a network or a clock to learn comes in through Facts.
//
// Where apps read the same bytes in different ways, it follows every reading. To count a
// strange request twice costs its sender a little; to miss it would be a way round the limit.
package match

import (
	"net/netip"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Facts is what a request does not say of itself.
type Facts interface {
	// Caller names the pod that has the address, if any.
	Caller(addr netip.Addr) wire.Caller
	// Claims returns the JSON claims of a token, or nothing unless it passes the check.
	Claims(check *snapshot.JWT, token []byte) string
}

// Request is the head of a request. It keeps its working memory over Reset, so that
// matching allocates nothing.
type Request struct {
	Method, Target []byte
	// Fields has HTTP/2's :authority as a Host field.
	Fields []Field
	// Peer and Local are the two ends of the connection.
	Peer, Local netip.Addr
	// Body is the decoded body, if a limit is keyed on it. BodyUnreadable is set if it could not be decoded.
	Body           []byte
	BodyUnreadable bool

	authority, query []byte
	readings         [][][]byte
	routes           []*Route
	keys             []Key
	// Arenas, of which the above hold slices.
	text     []byte
	segments [][]byte
	values   [][]byte
}

// Reset empties the request for the next.
func (r *Request) Reset() {
	r.Method, r.Target, r.Body, r.BodyUnreadable = nil, nil, nil, false
	r.Fields = r.Fields[:0]
}

// Oversized reports whether the request has grown more working memory than is worth keeping.
func (r *Request) Oversized() bool {
	return cap(r.text) > 4<<10 || cap(r.Fields) > 128 || cap(r.segments)+cap(r.values) > 256 || r.Body != nil
}

// WorkingBytes is roughly what the request holds beside its own bytes. A path of many short
// segments takes many times its length.
func (r *Request) WorkingBytes() int {
	const sliceBytes = 24
	return cap(r.text) + sliceBytes*(2*cap(r.Fields)+cap(r.segments)+cap(r.values))
}

// Preflight reports whether the request is a browser's CORS preflight.
func (r *Request) Preflight() bool {
	return string(r.Method) == "OPTIONS" && Value(r.Fields, "origin") != nil && Value(r.Fields, "access-control-request-method") != nil
}

func (r *Request) keep(text string) []byte {
	start := len(r.text)
	r.text = append(r.text, text...)
	return r.text[start:]
}

func (r *Request) folded(text []byte) []byte {
	start := len(r.text)
	r.text = snapshot.AppendFolded(r.text, text)
	return r.text[start:]
}
