// Package match finds the routes of a request, and the key under which each limit counts it.
// It is pure: what takes a network or a clock to learn comes in through Facts.
//
// Where apps read the same bytes in different ways, it follows every reading. To count a
// strange request twice costs its sender a little; to miss it would be a way round the limit.
package match

import (
	"bytes"
	"iter"
	"net/netip"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Field is a header, as it was sent but for the space around its value.
type Field struct{ Name, Value []byte }

// Is reports whether the field has the name, which is given in lower case.
func (f *Field) Is(name string) bool { return EqualFold(f.Name, name) }

// resembles is Is for the servers that read - and _ alike.
func (f *Field) resembles(name string) bool {
	if len(f.Name) != len(name) {
		return false
	}
	for i, c := range f.Name {
		if want := name[i]; lower(c) != want && (c != '_' || want != '-') && (c != '-' || want != '_') {
			return false
		}
	}
	return true
}

// EqualFold reports whether two ASCII texts differ only in letter case.
func EqualFold(text []byte, other string) bool {
	if len(text) != len(other) {
		return false
	}
	for i, c := range text {
		if lower(c) != lower(other[i]) {
			return false
		}
	}
	return true
}

// HasPrefixFold is EqualFold for the start of text.
func HasPrefixFold(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && EqualFold(text[:len(prefix)], prefix)
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// Value returns the value of the first field of that name that has one.
func Value(fields []Field, name string) []byte {
	for i := range fields {
		if fields[i].Is(name) && len(fields[i].Value) > 0 {
			return fields[i].Value
		}
	}
	return nil
}

// AppendFields writes the fields as HTTP/1 does, with the empty line that ends a head.
func AppendFields(dst []byte, fields []Field) []byte {
	for _, field := range fields {
		dst = append(append(append(append(dst, field.Name...), ": "...), field.Value...), "\r\n"...)
	}
	return append(dst, "\r\n"...)
}

// Tokens yields the items of a comma-separated value.
func Tokens(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest, more := value, true; more; {
			var token []byte
			token, rest, more = bytes.Cut(rest, []byte(","))
			if !yield(bytes.Trim(token, " \t")) {
				return
			}
		}
	}
}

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

// unescaped decodes %XX, and + if it stands for a space. Like most servers it leaves a stray % as it is.
func (r *Request) unescaped(text []byte, plusIsSpace bool) []byte {
	if bytes.IndexByte(text, '%') < 0 && (!plusIsSpace || bytes.IndexByte(text, '+') < 0) {
		return text
	}
	start := len(r.text)
	for i := 0; i < len(text); i++ {
		c := text[i]
		if escaped, ok := escapeAt(text, i); ok {
			c, i = escaped, i+2
		} else if c == '+' && plusIsSpace {
			c = ' '
		}
		r.text = append(r.text, c)
	}
	return r.text[start:]
}

func escapeAt(text []byte, i int) (byte, bool) {
	if text[i] != '%' || i+2 >= len(text) {
		return 0, false
	}
	high, low := HexDigit(text[i+1]), HexDigit(text[i+2])
	return byte(high<<4 | low), high >= 0 && low >= 0
}

// HexDigit returns the value of a hexadecimal digit, or -1.
func HexDigit(c byte) int {
	switch c = lower(c); {
	case '0' <= c && c <= '9':
		return int(c - '0')
	case 'a' <= c && c <= 'f':
		return int(c-'a') + 10
	default:
		return -1
	}
}
