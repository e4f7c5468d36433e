package h1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"
)

// feed gives a parser its input in pieces, as a socket would.
func feed(data []byte, piece int, parse func([]byte) error) error {
	err := errIncomplete
	for end := 0; end < len(data) && errors.Is(err, errIncomplete); {
		end = min(end+piece, len(data))
		err = parse(data[:end])
	}
	return err
}

// scanAll returns the content of a whole body and its length on the wire.
func scanAll(b body, data []byte, piece int) (content []byte, size int, whole bool) {
	var held heldBody
	for size < len(data) && !b.ended() {
		n, err := b.scan(data[size:min(size+piece, len(data))], &held)
		if size += n; err != nil {
			return nil, 0, false
		}
	}
	return held.joined, size, b.ended()
}

// agree checks that net/http, if it reads the body at all, finds the same content and the same end.
func agree(t *testing.T, theirs io.Reader, rest *bufio.Reader, content, ourRest []byte) {
	t.Helper()
	theirContent, err := io.ReadAll(theirs)
	theirRest, _ := io.ReadAll(rest)
	if err == nil && (!bytes.Equal(theirContent, content) || !bytes.Equal(theirRest, ourRest)) {
		t.Errorf("net/http reads %q and leaves %q; we read %q and leave %q", theirContent, theirRest, content, ourRest)
	}
}

func FuzzRequestEndsWhereNetHTTPEndsIt(f *testing.F) {
	f.Add([]byte("POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nabGET"), uint8(0))
	f.Add([]byte("POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nA: b\r\n\r\nGET"), uint8(4))
	f.Add([]byte("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET"), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		var h head
		if feed(data, int(piece)+1, h.parseRequest) != nil {
			return
		}
		m, err := h.describeRequest()
		content, size, whole := scanAll(m.body, data[h.size:], int(piece)+1)
		reader := bufio.NewReader(bytes.NewReader(data))
		theirs, theirErr := http.ReadRequest(reader)
		if err != nil || !whole || theirErr != nil {
			return
		}
		if theirs.Method != string(h.method) || theirs.RequestURI != string(h.target) {
			t.Errorf("net/http reads %s %s; we read %s %s", theirs.Method, theirs.RequestURI, h.method, h.target)
		}
		agree(t, theirs.Body, reader, content, data[h.size+size:])
	})
}

func FuzzResponseEndsWhereNetHTTPEndsIt(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nabHTTP"), uint8(0))
	f.Add([]byte("HTTP/1.1 200\nTransfer-Encoding: chunked\n\n1\r\na\r\n0\r\nA: b\r\n\r\nHTTP"), uint8(4))
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		var h head
		// Neither folded lines nor chunks in HTTP/1.0 have one right reading.
		if feed(data, int(piece)+1, h.parseResponse) != nil || h.oldVersion || bytes.Contains(data, []byte("\n ")) || bytes.Contains(data, []byte("\n\t")) {
			return
		}
		content, size, whole := scanAll(h.describeResponse(false).body, data[h.size:], int(piece)+1)
		reader := bufio.NewReader(bytes.NewReader(data))
		if theirs, err := http.ReadResponse(reader, nil); err == nil && whole {
			defer theirs.Body.Close()
			agree(t, theirs.Body, reader, content, data[h.size+size:])
		}
	})
}
