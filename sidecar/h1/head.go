package h1

import (
	"bytes"
	"errors"

	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/match"
)

const maxFields = 1000

// errIncomplete says that the bytes so far could start a head.
var errIncomplete = errors.New("the head is incomplete")

// malformed is a fault in a message, in the words that its sender is told.
type malformed string

func (m malformed) Error() string { return string(m) }

const (
	errHeadTooLarge = malformed("The request's head is over 64 KiB or 1000 fields.")
	errRequestLine  = malformed("This port takes HTTP, and the first line is not a request line: METHOD TARGET HTTP/1.1.")
	errLineEnding   = malformed("End each line with CR LF.")
	errField        = malformed("A header line is not NAME: VALUE, is folded, or holds a control character.")
	errStatusLine   = malformed("The first line is not a status line.")
)

// tokenBytes are those of methods and field names.
var tokenBytes = func() (set [256]bool) {
	for _, c := range "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" {
		set[c] = true
	}
	return set
}()

func tokenLength(text []byte) int {
	for i, c := range text {
		if !tokenBytes[c] {
			return i
		}
	}
	return len(text)
}

func hasControl(text []byte) bool {
	for _, c := range text {
		if c < ' ' && c != '\t' {
			return true
		}
	}
	return false
}

func trimSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	return text
}

// head is the start line and fields of a message, as slices of the bytes that it came in.
// Its parse methods are called again as more arrive, and go on from the last whole line.
type head struct {
	// size is the length of the lines read so far, and in the end of the whole head.
	size int
	// fieldsStart and fieldsEnd enclose the field lines.
	fieldsStart, fieldsEnd int
	fields                 []match.Field
	oldVersion             bool

	method, target []byte
	status         int
}

// nextLine returns the next line without its LF.
func (h *head) nextLine(data []byte) ([]byte, bool) {
	end := bytes.IndexByte(data[h.size:], '\n')
	if end < 0 {
		return nil, false
	}
	line := data[h.size : h.size+end]
	h.fieldsEnd, h.size = h.size, h.size+end+1
	return line, true
}

// parseRequest is strict, because the original bytes go on: whatever two servers could read
// differently is refused. No library parser both does that and keeps the bytes in place.
func (h *head) parseRequest(data []byte) error {
	for {
		line, whole := h.nextLine(data)
		if h.size > link.MaxRequestHead || (!whole && len(data) >= link.MaxRequestHead) || len(h.fields) > maxFields {
			return errHeadTooLarge
		}
		if !whole {
			if n := tokenLength(data); h.size == 0 && n < len(data) && (n == 0 || data[n] != ' ') {
				return errRequestLine
			}
			return errIncomplete
		}
		line, proper := bytes.CutSuffix(line, []byte("\r"))
		switch {
		case h.fieldsStart == 0:
			h.fieldsStart = h.size
			if !h.parseRequestLine(line) {
				return errRequestLine
			}
		case len(line) > 0:
			colon := tokenLength(line)
			if colon == 0 || colon == len(line) || line[colon] != ':' || hasControl(line[colon:]) {
				return errField
			}
			h.fields = append(h.fields, match.Field{Name: line[:colon], Value: trimSpace(line[colon+1:])})
		case proper:
			return nil
		}
		if !proper {
			return errLineEnding
		}
	}
}

func (h *head) parseRequestLine(line []byte) bool {
	const version = len(" HTTP/1.1")
	n := tokenLength(line)
	if n == 0 || len(line) < n+2+version || line[n] != ' ' || line[len(line)-version] != ' ' {
		return false
	}
	h.method, h.target = line[:n], line[n+1:len(line)-version]
	for _, c := range h.target {
		if c <= ' ' || c == 0x7f {
			return false
		}
	}
	return h.parseVersion(line[len(line)-version+1:])
}

func (h *head) parseVersion(version []byte) bool {
	h.oldVersion = string(version) == "HTTP/1.0"
	return h.oldVersion || string(version) == "HTTP/1.1"
}

// parseResponse is lenient, because the app is trusted and its client may be too.
func (h *head) parseResponse(data []byte) error {
	if n := min(len(data), len("HTTP/1.")); string(data[:n]) != "HTTP/1."[:n] {
		return errStatusLine
	}
	for {
		line, whole := h.nextLine(data)
		if !whole && len(data) >= link.MaxResponseHead {
			return errHeadTooLarge
		} else if !whole {
			return errIncomplete
		}
		line = bytes.TrimSuffix(line, []byte("\r"))
		switch {
		case h.fieldsStart == 0:
			h.fieldsStart = h.size
			if !h.parseStatusLine(line) {
				return errStatusLine
			}
		case len(line) == 0:
			return nil
		default:
			h.fields = append(h.fields, looseField(line))
		}
	}
}

func looseField(line []byte) match.Field {
	name, value, _ := bytes.Cut(line, []byte(":"))
	return match.Field{Name: name, Value: trimSpace(value)}
}

func (h *head) parseStatusLine(line []byte) bool {
	version, rest, _ := bytes.Cut(line, []byte(" "))
	rest = trimSpace(rest)
	status, valid := parseNumber(rest[:min(len(rest), 3)])
	h.status = int(status)
	return valid && status >= 100 && h.parseVersion(version)
}

// parseNumber reads decimal digits and nothing else.
func parseNumber(digits []byte) (n int64, valid bool) {
	for _, c := range digits {
		if c < '0' || c > '9' || n >= 1e17 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(digits) > 0
}
