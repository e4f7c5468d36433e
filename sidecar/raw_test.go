package sidecar_test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/test/rig"
)

// roomy limits every request but refuses only those for /blocked.
var roomy = rig.Policy("roomy", `routes: [
	{name: all, limits: [{count: 1000000000, period: 1h}]},
	{name: blocked, path: /blocked, limits: [{count: 0, period: 1h}]}]`)

const passedByRoomy = `weir_requests_total{policy="roomy",route="all",limit="all-1h",verdict="passed"}`

const (
	budgetUsed = "weir_sidecar_budget_used_bytes"
	// oneConnection is what a connection pays. An idle sidecar has paid for the next one.
	oneConnection = 20 << 10
)

// rawConn is one end of a connection, spoken byte by byte.
type rawConn struct {
	*net.TCPConn
	t      testing.TB
	reader *bufio.Reader
}

func newRawConn(t testing.TB, conn net.Conn, err error) *rawConn {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	return &rawConn{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
}

func dial(t testing.TB, address string) *rawConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	return newRawConn(t, conn, err)
}

// rawApp is an app whose connections the test itself speaks on.
type rawApp struct {
	*net.TCPListener
	t testing.TB
}

func newRawApp(t testing.TB) rawApp {
	listener := rig.Listen(t)
	t.Cleanup(func() { _ = listener.Close() })
	return rawApp{listener, t}
}

func (a rawApp) accept() *rawConn {
	a.t.Helper()
	_ = a.SetDeadline(time.Now().Add(rig.Patience))
	conn, err := a.Accept()
	return newRawConn(a.t, conn, err)
}

func (c *rawConn) say(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c.TCPConn, text); err != nil {
		c.t.Fatal(err)
	}
}

var quotaLines = regexp.MustCompile(`^X-RateLimit-\w+: \d+\r\n$`)

// hear expects exactly these bytes, but for the sidecar's quota lines.
func (c *rawConn) hear(want string) {
	c.t.Helper()
	for line := range strings.Lines(want) {
		for line == "\r\n" || line == "\n" {
			if next, _ := c.reader.Peek(1); string(next) != "X" {
				break
			}
			if extra, _ := c.reader.ReadString('\n'); !quotaLines.MatchString(extra) {
				c.t.Fatalf("got the extra line %q", extra)
			}
		}
		got := make([]byte, len(line))
		if n, err := io.ReadFull(c.reader, got); err != nil || string(got) != line {
			c.t.Fatalf("got %.200q (%v), want %.200q", got[:n], err, line)
		}
	}
}

func (c *rawConn) hearEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.reader); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %.200q (%v), want an orderly end", rest, err)
	}
}

func (c *rawConn) hearReset() {
	c.t.Helper()
	if _, err := io.ReadAll(c.reader); !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("got %v, want a reset", err)
	}
}

func (c *rawConn) hearStatus(want int) rig.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.t.Fatalf("no response with status %d: %v", want, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != want {
		c.t.Fatalf("got %s %q (%v), want %d", response.Status, text, err, want)
	}
	return rig.Response{Response: response, Text: string(text)}
}

func get(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: app\r\n\r\n" }

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func answerOK(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "ok")
}
