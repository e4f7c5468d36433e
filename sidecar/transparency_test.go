package sidecar_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/test/rig"
)

// A turn is bytes that one side sends and the other must get before the next turn, or one of these.
type turn struct {
	fromApp bool
	text    string
}

const finishes, resets = "<FIN>", "<RST>"

func up(text string) turn   { return turn{false, text} }
func down(text string) turn { return turn{true, text} }

const (
	post      = "POST /p HTTP/1.1\r\nHost: app\r\n"
	chunked   = "Transfer-Encoding: chunked\r\n\r\n"
	status200 = "HTTP/1.1 200 OK\r\n"
	webSocket = "GET /ws HTTP/1.1\r\nHost: app\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

var conversations = map[string]struct {
	turns []turn
	// ends is set if no further request can follow.
	ends bool
}{
	"plain": {turns: []turn{up(get("/")), down(ok)}},
	"odd query, case, order and spacing": {turns: []turn{
		up("GET /echo?b=1;c=2&a=%zz HTTP/1.1\r\nz-last:1\r\nhOsT:  app \r\nEmpty:\r\nZ-LAST:\t2\r\nLatin: caf\xe9\r\n\r\n"),
		down("HTTP/1.1 299 Whatever It Is\r\nb: 1\r\nA:2\r\ncontent-length: 0\r\n\r\n"),
	}},
	"absolute form":  {turns: []turn{up(get("http://app:80/a?b")), down(ok)}},
	"asterisk form":  {turns: []turn{up("OPTIONS * HTTP/1.1\r\nHost: app\r\n\r\n"), down(ok)}},
	"unknown method": {turns: []turn{up("BREW /pot HTTP/1.1\r\nHost: app\r\n\r\n"), down(ok)}},
	"large head":     {turns: []turn{up(post + "Cookie: " + strings.Repeat("c", 60<<10) + "\r\n\r\n"), down(status200 + "Big: " + strings.Repeat("b", 200<<10) + "\r\nContent-Length: 0\r\n\r\n")}},
	"counted body that looks like a request": {turns: []turn{
		up(post + "Content-Length: 36\r\n\r\n"), up(get("/blocked")), down(ok),
	}},
	"same length twice": {turns: []turn{up(post + "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx"), down(ok)}},
	"compressed body":   {turns: []turn{up(post + "Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\n\x1f\x8b\x00"), down(status200 + "Content-Encoding: br\r\nContent-Length: 2\r\n\r\n\x00\xff")}},
	"chunks with extensions and trailers": {turns: []turn{
		up(post + chunked), up("3;a=\"b;c\"\r\nabc\r\n"), up("00A \r\n0123456789\r\n0\r\nSum: 1\r\nMore: 2\r\n\r\n"),
		down(status200 + "Trailer: Sum\r\n" + chunked + "2;x\r\nok\r\n"), down("0\r\nSum: 2\r\n\r\n"),
	}},
	"coded and chunked":     {turns: []turn{up(post + "Transfer-Encoding: gzip, Chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"), down(status200 + "Transfer-Encoding: gzip, chunked\r\n\r\n1\r\ny\r\n0\r\n\r\n")}},
	"chunks beat a length":  {turns: []turn{up(get("/")), down(status200 + "Content-Length: 100\r\n" + chunked + "0\r\n\r\n")}},
	"response in bare LFs":  {turns: []turn{up(get("/")), down("HTTP/1.1 200\nFolded: a\n b\nTransfer-Encoding: chunked\n\n2\nok\n0\n\n")}},
	"HEAD":                  {turns: []turn{up("HEAD / HTTP/1.1\r\nHost: app\r\n\r\n"), down(status200 + "Content-Length: 100\r\n\r\n")}},
	"204":                   {turns: []turn{up(get("/")), down("HTTP/1.1 204 No Content\r\n\r\n")}},
	"304":                   {turns: []turn{up(get("/")), down("HTTP/1.1 304 Not Modified\r\n" + chunked)}},
	"100 Continue":          {turns: []turn{up(post + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n"), down("HTTP/1.1 100 Continue\r\n\r\n"), up("x"), down(ok)}},
	"102 and 103":           {turns: []turn{up(get("/")), down("HTTP/1.1 102 Processing\r\n\r\n"), down("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok)}},
	"answer during upload":  {turns: []turn{up(post + "Content-Length: 4\r\n\r\nab"), down("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"), up("cd")}},
	"both ways at once":     {turns: []turn{up(post + chunked), down(status200 + chunked), up("1\r\na\r\n"), down("1\r\nb\r\n"), up("0\r\n\r\n"), down("0\r\n\r\n")}},
	"event stream":          {turns: []turn{up(get("/")), down(status200 + "Content-Type: text/event-stream\r\n" + chunked), down("9\r\ndata: 1\n\n\r\n"), down("9\r\ndata: 2\n\n\r\n"), down("0\r\n\r\n")}},
	"pipelined":             {turns: []turn{up(get("/1") + "HEAD /2 HTTP/1.1\r\n\r\n" + post + "Content-Length: 1\r\n\r\nx"), down(ok + status200 + "Content-Length: 9\r\n\r\n" + ok)}},
	"stray line after body": {turns: []turn{up(get("/")), down(ok + "\r\n")}},
	"HTTP/1.0 kept alive":   {turns: []turn{up("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"), down("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n")}},
	"upgrade declined":      {turns: []turn{up(webSocket), down(ok)}},
	"CONNECT as any method": {turns: []turn{up("CONNECT app:80 HTTP/1.1\r\nHost: app\r\n\r\n"), down(status200 + "\r\n")}},

	"HTTP/1.0":            {ends: true, turns: []turn{up("GET / HTTP/1.0\r\n\r\n"), down("HTTP/1.0 200 OK\r\n\r\nuntil"), down(" the end"), down(finishes), up(finishes)}},
	"coded until the end": {ends: true, turns: []turn{up(get("/")), down(status200 + "Transfer-Encoding: gzip\r\n\r\nxyz"), down(finishes)}},
	"half-close":          {ends: true, turns: []turn{up(get("/")), up(finishes), down(ok), down(finishes)}},
	"idle close":          {ends: true, turns: []turn{up(get("/")), down(ok), down("HTTP/1.1 408 Timeout\r\n\r\n"), down(finishes)}},
	"no answer":           {ends: true, turns: []turn{up(post + "\r\n"), down(finishes)}},
	"response cut short":  {ends: true, turns: []turn{up(get("/")), down(status200 + "Content-Length: 9\r\n\r\nab"), down(finishes)}},
	"request cut short":   {ends: true, turns: []turn{up(post + "Content-Length: 9\r\n\r\nab"), up(finishes), down(finishes)}},
	"app crashes":         {ends: true, turns: []turn{up(get("/")), down(status200 + "\r\nab"), down(resets)}},
	"client crashes":      {ends: true, turns: []turn{up(get("/")), up(resets)}},
	"not a response":      {ends: true, turns: []turn{up(get("/")), down("<html>"), down("more"), down(finishes)}},
	"WebSocket": {ends: true, turns: []turn{
		up(webSocket), down("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n\x81\x00"),
		up("\x81\x80abcd"), up(get("/blocked")), down("\x88\x00"), down(finishes), up("\x88"), up(finishes),
	}},
	"TLS": {ends: true, turns: []turn{up("\x16\x03\x01\x00\x01a"), down("\x16\x03\x03\x00\x01b"), up(strings.Repeat("\x17", 100<<10)), down("\x17"), up(finishes), down(finishes)}},
}

func converse(t *testing.T, app rawApp, address string, turns []turn, drip bool) (client, server *rawConn) {
	t.Helper()
	client = dial(t, address)
	for _, turn := range turns {
		from, to := &client, &server
		if turn.fromApp {
			from, to = to, from
		}
		switch turn.text {
		case finishes:
			_ = (*from).CloseWrite()
			(*to).hearEnd()
		case resets:
			_ = (*from).SetLinger(0)
			_ = (*from).Close()
			(*to).hearReset()
		default:
			rest := turn.text
			for ; drip && len(rest) < 300 && len(rest) > 1; rest = rest[1:] {
				(*from).say(rest[:1])
				time.Sleep(50 * time.Microsecond)
			}
			// A long text may not fit in the kernel's buffers. If the write fails, so does hear.
			go func(sender *rawConn) { _, _ = sender.Write([]byte(rest)) }(*from)
			if server == nil {
				server = app.accept()
			}
			(*to).hear(turn.text)
		}
	}
	return client, server
}

func TestEveryConversationIsTheSameThroughTheSidecar(t *testing.T) {
	t.Parallel()
	for name, conversation := range conversations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := newRawApp(t)
			converse(t, app, app.Addr().String(), conversation.turns, false)
			r, sidecar := rig.Front(t, app.Addr().String())
			var open [][2]*rawConn
			// The first two begin with no policy, and must obey the one that comes later.
			for _, policies := range [][]string{nil, {roomy}} {
				r.Apply(policies...)
				for _, drip := range []bool{false, true} {
					client, server := converse(t, app, sidecar.Addr, conversation.turns, drip)
					open = append(open, [2]*rawConn{client, server})
				}
			}
			for _, ends := range open {
				client, server := ends[0], ends[1]
				if !conversation.ends {
					client.say(get("/blocked") + get("/next"))
					client.hearStatus(http.StatusTooManyRequests)
					server.hear(get("/next"))
				}
				_, _ = client.Close(), server.Close()
			}
			rig.Eventually(t, "all memory is given back", func() bool {
				return sidecar.Metric("weir_sidecar_connections") == 0 && sidecar.Metric(budgetUsed) <= oneConnection
			})
		})
	}
}

func TestPortWithNoPolicyPassesAnything(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String())
	for _, turns := range [][]turn{
		{up("*1\r\n$4\r\nPING\r\n"), down("+PONG\r\n")},
		{up("GET"), down("?"), up(" key"), down("?"), up("\r\n"), down("$-1\r\n"), up("x")},
		{up("\r\n"), down("\x00"), up("\x00\x00")},
		{up("GET / HTTP/1.1\nHost: app\n\n"), down(ok), up(get("/")), down(ok)},
		{up(post + "Content-Length: 1\r\n" + chunked + "junk"), down(ok)},
		{up(post + chunked), up("junk"), down(ok), up("more")},
		{up(strings.Repeat("A", 200<<10)), down("fine")},
		{up("GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\n"), down("HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n"), up("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")},
	} {
		converse(t, app, sidecar.Addr, turns, false)
		converse(t, app, sidecar.Addr, turns, true)
	}

	client := dial(t, sidecar.Addr)
	server := app.accept()
	server.say("220 the server speaks first\r\n")
	client.hear("220 the server speaks first\r\n")
	_ = server.CloseWrite()
	client.hearEnd()
	client.say("still heard")
	server.hear("still heard")
}
