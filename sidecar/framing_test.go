package sidecar_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"weir.dev/weir/test/rig"
)

var ambiguous = map[string]string{
	"length beside chunks":    post + "Content-Length: 5\r\n" + chunked + "0\r\n\r\n",
	"two lengths":             post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
	"list of lengths":         post + "Content-Length: 1, 1\r\n\r\nx",
	"signed length":           post + "Content-Length: +1\r\n\r\nx",
	"hex length":              post + "Content-Length: 0x1\r\n\r\nx",
	"empty length":            post + "Content-Length:\r\n\r\n",
	"endless length":          post + "Content-Length: 18446744073709551617\r\n\r\nx",
	"length with underscore":  post + "Content_Length: 1\r\n\r\nx",
	"chunked twice":           post + "Transfer-Encoding: chunked\r\n" + chunked + "0\r\n\r\n",
	"chunked not last":        post + "Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
	"nearly chunked":          post + "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
	"chunked in HTTP/1.0":     "POST / HTTP/1.0\r\n" + chunked + "0\r\n\r\n",
	"space before colon":      post + "Content-Length : 1\r\n\r\nx",
	"folded line":             post + "A: b\r\n Content-Length: 1\r\n\r\nx",
	"bare LF":                 post + "A: b\nContent-Length: 1\r\n\r\nx",
	"bare LF at the end":      post + "\n",
	"bare CR":                 post + "A: b\rContent-Length: 1\r\n\r\nx",
	"zero byte":               post + "A: b\x00\r\n\r\n",
	"no name":                 post + ": b\r\n\r\n",
	"two hosts":               post + "Host: other\r\n\r\n",
	"space in target":         get("/a b"),
	"tab as separator":        "GET\t/ HTTP/1.1\r\n\r\n",
	"HTTP/0.9":                "GET /\r\n",
	"unknown version":         "GET / HTTP/1.2\r\n\r\n",
	"chunk size with prefix":  post + chunked + "0x1\r\nx\r\n0\r\n\r\n",
	"chunk size overflowing":  post + chunked + "10000000000000001\r\nx\r\n0\r\n\r\n",
	"chunk size with a gap":   post + chunked + "1 1\r\nx\r\n0\r\n\r\n",
	"chunk longer than said":  post + chunked + "1\r\nxx\r\n0\r\n\r\n",
	"chunk line in bare LF":   post + chunked + "1;a\nx\r\n0\r\n\r\n",
	"request among trailers":  post + chunked + "0\r\n" + get("/"),
	"binary with no newline":  "\x00\x01\x02",
	"another protocol's text": "*1\r\n$4\r\nPING\r\n",
}

func TestAmbiguousRequestsGet400AndHarmNoOther(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	try := func(request string, status int) {
		client := dial(t, sidecar.Addr)
		client.say(get("/before") + request)
		server := app.accept()
		server.hear(get("/before"))
		server.say(ok)
		client.hearStatus(http.StatusOK)
		client.hearStatus(status)
		client.hearEnd()
		server.hearEnd()
	}
	for name, request := range ambiguous {
		t.Log(name)
		try(request, http.StatusBadRequest)
	}
	try(post+"A: "+strings.Repeat("a", 64<<10)+"\r\n\r\n", http.StatusRequestHeaderFieldsTooLarge)
	try(post+strings.Repeat("A: a\r\n", 1001)+"\r\n", http.StatusRequestHeaderFieldsTooLarge)
}

func TestFaultLateInAChunkedBodyNeverReachesTheApp(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	client, server := converse(t, app, sidecar.Addr, []turn{up(post + chunked + "1\r\nx\r\n")}, false)
	client.say("0\n\n" + get("/blocked"))
	server.hear("0")
	server.hearEnd()
}

func TestRefusedBodyIsNeverReadAsARequest(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	_, sidecar := rig.Front(t, rig.App(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) }), roomy)
	const refused = "POST /blocked HTTP/1.1\r\nHost: app\r\n"
	hidden := get("/smuggled")

	client := dial(t, sidecar.Addr)
	client.say(refused + "Content-Length: 37\r\n\r\n")
	client.hearStatus(http.StatusTooManyRequests)
	client.say(hidden + get("/blocked"))
	client.hearStatus(http.StatusTooManyRequests)

	// These cannot be skipped, so the connection ends, but not before a client that writes all first can read.
	for _, request := range []string{
		refused + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n" + hidden,
		refused + chunked + "25\r\n" + hidden,
		refused + "Content-Length: 37000000\r\n\r\n" + strings.Repeat(hidden, 1_000_000),
	} {
		client := dial(t, sidecar.Addr)
		client.say(request)
		if !client.hearStatus(http.StatusTooManyRequests).Close {
			t.Error("the refusal does not say that the connection ends")
		}
		client.hearEnd()
	}
	if n := reached.Load(); n != 0 {
		t.Errorf("%d requests reached the app", n)
	}
}

func TestEarlyAnswerSurvivesTheAppsReset(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	client, server := converse(t, app, sidecar.Addr, []turn{up(post + "Content-Length: 50000000\r\n\r\n")}, false)
	client.say("unread")
	server.say("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
	_ = server.SetLinger(0)
	_ = server.Close()
	client.say(strings.Repeat("x", 20<<20))
	client.hearStatus(http.StatusRequestEntityTooLarge)
}

func TestNoUpgradeLeadsRoundTheLimit(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)

	client := dial(t, sidecar.Addr)
	client.say("GET / HTTP/1.1\r\nHost: app\r\nUpgrade: websocket, H2C\r\nA: b\r\n\r\n")
	app.accept().hear("GET / HTTP/1.1\r\nHost: app\r\nA: b\r\n\r\n")

	// What follows an offer waits for the answer, and is a request unless that is 101.
	client = dial(t, sidecar.Addr)
	client.say(webSocket + get("/blocked"))
	server := app.accept()
	server.hear(webSocket)
	server.say(ok)
	client.hearStatus(http.StatusOK)
	client.hearStatus(http.StatusTooManyRequests)

	for _, turns := range [][]turn{
		{up(get("/")), down("HTTP/1.1 101 Unasked\r\n\r\n")},
		{up("\x16junk\r\n\r\n"), down("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")},
	} {
		client, server = converse(t, app, sidecar.Addr, turns, false)
		client.say(get("/blocked"))
		server.hearEnd()
	}
}

func TestAppThatClosesDuringAHoldGetsTheRequestOnce(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), rig.Policy("body", `routes: [{name: all, limits: [{by: [body.a], count: 9, period: 1h}]}]`))
	client, server := converse(t, app, sidecar.Addr, []turn{up(get("/")), down(ok)}, false)
	const head = post + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"
	client.say(head)
	client.hear("HTTP/1.1 100 Continue\r\n\r\n")
	server.say("HTTP/1.1 408 Idle\r\n\r\n")
	server.hearEnd()

	client.say("{}")
	server = app.accept()
	server.hear(head + "{}")
	server.say("HTTP/1.1 100 Continue\r\n\r\n" + ok)
	client.hear(ok)
}

// The app takes the connection for idle while the sidecar answers on it, but the client does not.
func TestRefusedClientOutlastsTheAppsIdleTimeout(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	client, server := converse(t, app, sidecar.Addr, []turn{up(get("/")), down(ok)}, false)
	client.say(get("/blocked"))
	client.hearStatus(http.StatusTooManyRequests)
	_ = server.CloseWrite()
	server.hearEnd()

	client.say(get("/blocked") + get("/"))
	client.hearStatus(http.StatusTooManyRequests)
	server = app.accept()
	server.hear(get("/"))
	server.say(ok)
	client.hear(ok)
	_ = server.Close()
	client.hearEnd()
}

func TestPathOfManySegmentsIsPaidForWhileItsRequestLasts(t *testing.T) {
	t.Parallel()
	const segments, bytesEach = 30_000, 24
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	client, server := converse(t, app, sidecar.Addr, []turn{up(get(strings.Repeat("/a", segments)))}, false)
	if used := sidecar.Metric(budgetUsed); used < segments*bytesEach {
		t.Errorf("only %.0f bytes are paid for", used)
	}
	server.say(ok)
	client.hear(ok)
	rig.Eventually(t, "the memory is given back", func() bool { return sidecar.Metric(budgetUsed) <= 2*oneConnection })
}

func TestAppThatIsDownResetsTheClient(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	_ = app.Close()
	client := dial(t, sidecar.Addr)
	client.say(get("/"))
	client.hearReset()
}

// FuzzNoRequestGoesUncounted sends any bytes to net/http's server, by way of the sidecar.
func FuzzNoRequestGoesUncounted(f *testing.F) {
	for _, request := range ambiguous {
		f.Add([]byte(request + get("/blocked")))
	}
	for _, conversation := range conversations {
		var all string
		for _, turn := range conversation.turns {
			if !turn.fromApp && len(turn.text) < 1000 {
				all += turn.text
			}
		}
		f.Add([]byte(all + get("/a/../%62locked")))
	}
	var seen, escaped atomic.Int64
	_, sidecar := rig.Front(f, rig.App(f, func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1); path.Clean(r.URL.Path) == "/blocked" {
			escaped.Add(1)
		}
		answerOK(w, r)
	}), strings.ReplaceAll(roomy, "period: 1h", "period: 1h, scope: Pod")) // The embedded store would slow the search.
	f.Fuzz(func(t *testing.T, sent []byte) {
		client := dial(t, sidecar.Addr)
		go func() {
			_, _ = io.Copy(client.TCPConn, bytes.NewReader(sent))
			_ = client.CloseWrite()
		}()
		if _, err := io.Copy(io.Discard, client.reader); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the connection hangs")
		}
		if counted := int64(sidecar.Metric(passedByRoomy)); seen.Load() > counted || escaped.Load() > 0 {
			t.Fatalf("the app read %d requests, %d of them blocked ones, and the sidecar passed %d", seen.Load(), escaped.Load(), counted)
		}
	})
}
