package h1

import (
	"bytes"
	"net/http"
	"slices"

	"weir.dev/weir/sidecar/match"
)

const (
	errLength = malformed("Send one Content-Length, in digits, and no Transfer-Encoding beside it.")
	errCoding = malformed("Send one Transfer-Encoding that ends in chunked, and only with HTTP/1.1.")
	errHosts  = malformed("Send one Host.")
)

// message is what a head says of its body and of the connection.
type message struct {
	body body
	// closes says that the connection ends after this exchange.
	closes          bool
	expectsContinue bool
	upgrade         []byte
}

func (h *head) describeRequest() (message, error) {
	m := message{closes: h.oldVersion}
	var length, coding *match.Field
	hosts := 0
	for i := range h.fields {
		switch field := &h.fields[i]; {
		case field.Is("host"):
			hosts++
		case field.Is("content-length"):
			if length != nil && !bytes.Equal(length.Value, field.Value) {
				return m, errLength
			}
			length = field
		case field.Is("transfer-encoding"):
			if coding != nil {
				return m, errCoding
			}
			coding = field
		// Servers that pass headers as CGI variables read these as the two above.
		case field.Is("content_length"), field.Is("transfer_encoding"):
			return m, errLength
		case field.Is("expect"):
			m.expectsContinue = !h.oldVersion
		default:
			m.noteConnection(field)
		}
	}
	switch {
	case hosts > 1:
		return m, errHosts
	case length != nil:
		var valid bool
		if m.body.left, valid = parseNumber(length.Value); !valid || coding != nil {
			return m, errLength
		}
	case coding != nil:
		m.body.state = sizeStart
		if h.oldVersion || !plainlyChunked(coding.Value) {
			return m, errCoding
		}
	}
	return m, nil
}

// plainlyChunked reports whether the codings are chunked, after nothing but known compressions.
func plainlyChunked(codings []byte) bool {
	chunked := false
	for coding := range match.Tokens(codings) {
		if chunked {
			return false
		}
		chunked = match.EqualFold(coding, "chunked")
		if !chunked && !slices.ContainsFunc([]string{"gzip", "deflate", "compress"}, func(known string) bool { return match.EqualFold(coding, known) }) {
			return false
		}
	}
	return chunked
}

func (m *message) noteConnection(field *match.Field) {
	if field.Is("upgrade") && m.upgrade == nil {
		m.upgrade = field.Value
	} else if field.Is("connection") {
		for option := range match.Tokens(field.Value) {
			if match.EqualFold(option, "close") {
				m.closes = true
				return
			} else if match.EqualFold(option, "keep-alive") {
				m.closes = false
			}
		}
	}
}

// describeResponse follows section 6.3 of RFC 9112.
func (h *head) describeResponse(toHead bool) message {
	m := message{closes: h.oldVersion, body: body{state: untilClose, lenient: true}}
	coded := false
	for i := range h.fields {
		switch field := &h.fields[i]; {
		case field.Is("content-length"):
			first, _, _ := bytes.Cut(field.Value, []byte(","))
			if length, valid := parseNumber(first); valid && !coded {
				m.body.state, m.body.left = counted, length
			}
		case field.Is("transfer-encoding") && !match.EqualFold(field.Value, "identity"):
			coded, m.body.state, m.body.left = true, untilClose, 0
			if match.EqualFold(trimSpace(field.Value[bytes.LastIndexByte(field.Value, ',')+1:]), "chunked") {
				m.body.state = sizeStart
			}
		default:
			m.noteConnection(field)
		}
	}
	if toHead || h.status < http.StatusOK || h.status == http.StatusNoContent || h.status == http.StatusNotModified {
		m.body = body{}
	}
	return m
}

// carriesRequests reports whether an Upgrade names a protocol in which more requests would follow.
func carriesRequests(upgrade []byte) bool {
	for protocol := range match.Tokens(upgrade) {
		if match.HasPrefixFold(protocol, "h2") || match.HasPrefixFold(protocol, "http") || match.HasPrefixFold(protocol, "tls") {
			return true
		}
	}
	return false
}
