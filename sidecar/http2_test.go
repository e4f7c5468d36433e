package sidecar_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"weir.dev/weir/test/rig"
)

func noise(size int) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{byte(size)}), int64(size))
}

func digest(content io.Reader) string {
	sum := sha256.New()
	n, err := io.Copy(sum, content)
	return fmt.Sprintf("%d %x %v", n, sum.Sum(nil), err)
}

func TestBodiesOfAnySizeStreamBothWaysOnManyRequestsAtOnce(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		_, sidecar := rig.Front(t, rig.App(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Received", digest(r.Body))
			size, _ := strconv.Atoi(r.URL.RawQuery)
			_, _ = io.Copy(w, noise(size))
		}), roomy)
		client := rig.NewClient(t, protocol, sidecar.Addr)
		var requests sync.WaitGroup
		for _, size := range []int{0, 1, 4096, 16384, 16385, 65535, 65536, 1 << 20, 5 << 20} {
			for range 4 {
				requests.Go(func() {
					want := digest(noise(size))
					response := client.Do(http.MethodPost, "/?"+strconv.Itoa(size), noise(size))
					if received, sent := response.Header.Get("Received"), digest(strings.NewReader(response.Text)); received != want || sent != want {
						t.Errorf("the app got %s and the client %s, want %s", received, sent, want)
					}
				})
				// Refused uploads must not use up the connection's window.
				requests.Go(func() {
					if response := client.Do(http.MethodPost, "/blocked", noise(min(size, 200<<10))); response.StatusCode != http.StatusTooManyRequests {
						t.Errorf("got %d, want 429", response.StatusCode)
					}
				})
			}
		}
		requests.Wait()
		client.HTTP.CloseIdleConnections()
		rig.Eventually(t, "all memory is given back", func() bool { return sidecar.Metric(budgetUsed) <= oneConnection })
	})
}

func TestStalledDownloadHoldsNoMemoryAndBlocksNoOther(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		const size = 256 << 20
		_, sidecar := rig.Front(t, rig.App(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/large" {
				_, _ = io.Copy(w, noise(size))
			}
		}), roomy)
		client := rig.NewClient(t, protocol, sidecar.Addr)
		// Each part has its own deadline: under the race detector the whole can outlast the client's.
		ctx, giveUp := context.WithCancel(t.Context())
		watchdog := time.AfterFunc(rig.Patience, giveUp)
		defer watchdog.Stop()
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, client.URL+"/large", nil)
		response, err := client.HTTP.Transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		for read := 0; read < size; read += 16 << 20 {
			watchdog.Reset(rig.Patience)
			if status := client.Get("/").StatusCode; status != http.StatusOK {
				t.Fatalf("got %d beside the download", status)
			}
			if used := sidecar.Metric(budgetUsed); used > 1<<20 {
				t.Fatalf("the sidecar holds %.0f bytes", used)
			}
			if _, err := io.CopyN(io.Discard, response.Body, 16<<20); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestClientThatGivesUpCancelsTheAppsWork(t *testing.T) {
	rig.EachProtocol(t, func(t *testing.T, protocol rig.Protocol) {
		ctx, giveUp := context.WithCancel(t.Context())
		cancelled := make(chan struct{})
		_, sidecar := rig.Front(t, rig.App(t, func(_ http.ResponseWriter, r *http.Request) {
			giveUp()
			<-r.Context().Done()
			close(cancelled)
		}), roomy)
		client := rig.NewClient(t, protocol, sidecar.Addr)
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, client.URL, nil)
		if response, err := client.HTTP.Do(request); err == nil {
			_ = response.Body.Close()
		}
		select {
		case <-cancelled:
		case <-time.After(rig.Patience):
			t.Fatal("the app is still at work")
		}
	})
}

// frameConn speaks HTTP/2 a frame at a time.
type frameConn struct {
	*rawConn
	*http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
}

func newFrameConn(conn *rawConn, settings ...http2.Setting) *frameConn {
	c := &frameConn{rawConn: conn, Framer: http2.NewFramer(conn.TCPConn, conn.reader)}
	c.encoder, c.ReadMetaHeaders = hpack.NewEncoder(&c.block), hpack.NewDecoder(4096, nil)
	_ = c.WriteSettings(settings...)
	return c
}

func (c *frameConn) head(id uint32, last bool, fields ...string) {
	c.block.Reset()
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		_ = c.encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.block.Bytes(), EndHeaders: true, EndStream: last})
}

func (c *frameConn) request(id uint32, last bool, path string, fields ...string) {
	c.head(id, last, append([]string{":method=POST", ":scheme=http", ":path=" + path}, fields...)...)
}

// expect reads up to the next frame that is not housekeeping, whose description must start with want.
func (c *frameConn) expect(want string) {
	c.t.Helper()
	for {
		frame, err := c.ReadFrame()
		var got string
		switch frame := frame.(type) {
		case *http2.SettingsFrame, *http2.WindowUpdateFrame:
			continue
		case *http2.MetaHeadersFrame:
			got = fmt.Sprintf("HEADERS %d", frame.StreamID)
			for _, field := range frame.Fields {
				got += " " + field.Name + "=" + field.Value
			}
		case *http2.DataFrame:
			got = fmt.Sprintf("DATA %d last=%t %s", frame.StreamID, frame.StreamEnded(), frame.Data())
		case *http2.RSTStreamFrame:
			got = fmt.Sprintf("RESET %d %v", frame.StreamID, frame.ErrCode)
		case *http2.GoAwayFrame:
			got = fmt.Sprintf("GOAWAY %d %v %s", frame.LastStreamID, frame.ErrCode, frame.DebugData())
		case *http2.PingFrame:
			got = fmt.Sprintf("PING %s", frame.Data[:])
		default:
			got = fmt.Sprint(err)
		}
		if !strings.HasPrefix(got, want) {
			c.t.Fatalf("got %q, want %q", got, want)
		}
		return
	}
}

func frameRig(t *testing.T, policies []string, clientSettings ...http2.Setting) (r *rig.Rig, client, server *frameConn) {
	t.Helper()
	app := newRawApp(t)
	r, sidecar := rig.Front(t, app.Addr().String(), policies...)
	raw := dial(t, sidecar.Addr)
	raw.say(http2.ClientPreface)
	client = newFrameConn(raw, clientSettings...)
	raw = app.accept()
	raw.hear(http2.ClientPreface)
	return r, client, newFrameConn(raw)
}

func TestFramesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	_, client, server := frameRig(t, []string{roomy})
	client.request(1, true, "/blocked")
	client.expect("HEADERS 1 :status=429")
	client.expect("DATA 1 last=true {")

	client.request(3, false, "/a?b=%zz", "z=1", "cookie=a", "cookie=b", "a=")
	_ = client.WriteDataPadded(3, false, []byte("body"), []byte{0, 0})
	client.head(3, true, "sum=1")
	server.expect("HEADERS 1 :method=POST :scheme=http :path=/a?b=%zz z=1 cookie=a cookie=b a=")
	server.expect("DATA 1 last=false body")
	server.expect("HEADERS 1 sum=1")
	server.head(1, false, ":status=103")
	server.head(1, false, ":status=200", "z=1", "x-ratelimit-remaining=99999999999")
	_ = server.WriteRSTStream(1, http2.ErrCodeEnhanceYourCalm)
	client.expect("HEADERS 3 :status=103")
	client.expect("HEADERS 3 :status=200 z=1 x-ratelimit-limit=1000000000 x-ratelimit-remaining=999999999")
	client.expect("RESET 3 ENHANCE_YOUR_CALM")

	client.request(5, true, "/", "Upper=case")
	client.expect("RESET 5 PROTOCOL_ERROR")
	_ = client.WritePing(false, [8]byte([]byte("end2end!")))
	server.expect("PING end2end!")

	client.request(7, true, "/taken")
	server.expect("HEADERS 3")
	client.request(9, true, "/left")
	server.expect("HEADERS 5")
	_ = server.WriteGoAway(3, http2.ErrCodeNo, []byte("bye"))
	client.expect("RESET 9 REFUSED_STREAM")
	client.expect("GOAWAY 9 NO_ERROR bye")
	server.head(3, true, ":status=204")
	client.expect("HEADERS 7 :status=204")
}

// curl 7.88 drops a response that comes together with its stream's reset.
func TestEarlyAnswerComesWellBeforeTheUploadIsStopped(t *testing.T) {
	t.Parallel()
	_, client, server := frameRig(t, []string{roomy})
	expectLateReset := func(want string, since time.Time) {
		t.Helper()
		if client.expect(want); time.Since(since) < 100*time.Millisecond {
			t.Errorf("%s came after only %v", want, time.Since(since))
		}
	}
	start := time.Now()
	client.request(1, false, "/blocked")
	client.expect("HEADERS 1 :status=429")
	client.expect("DATA 1 last=true")
	_ = client.WriteData(1, false, []byte("unread"))
	expectLateReset("RESET 1 NO_ERROR", start)

	client.request(3, false, "/")
	server.expect("HEADERS 1")
	start = time.Now()
	server.head(1, true, ":status=413")
	_ = server.WriteRSTStream(1, http2.ErrCodeNo)
	client.expect("HEADERS 3 :status=413")
	expectLateReset("RESET 3 NO_ERROR", start)
}

func TestWholeResponseOutlivesTheAppThatSentIt(t *testing.T) {
	t.Parallel()
	_, client, server := frameRig(t, []string{roomy}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 2})
	client.request(1, false, "/")
	server.expect("HEADERS 1")
	server.head(1, false, ":status=413")
	_ = server.WriteData(1, true, []byte("enough"))
	_ = server.WriteRSTStream(1, http2.ErrCodeNo)
	_ = server.CloseWrite()
	client.expect("HEADERS 1 :status=413")
	client.expect("DATA 1 last=false en")
	_ = client.WriteWindowUpdate(1, 10)
	client.expect("DATA 1 last=true ough")
	client.expect("RESET 1 NO_ERROR")
	client.expect("EOF")
}

func TestHeldStreamIsOvertakenAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	_, client, server := frameRig(t, []string{rig.Policy("one", `routes: [{name: one, path: /one, limits: [{algorithm: Concurrency, count: 1, maxDelay: 1m}]}]`)})
	client.request(1, true, "/one")
	server.expect("HEADERS 1")
	client.request(3, true, "/one?cancelled")
	client.request(5, false, "/one?held")
	_ = client.WriteData(5, true, []byte("kept"))
	_ = client.WriteRSTStream(3, http2.ErrCodeCancel)
	client.request(7, true, "/other")
	server.expect("HEADERS 3 :method=POST :scheme=http :path=/other")
	server.head(1, true, ":status=200")
	server.expect("HEADERS 5 :method=POST :scheme=http :path=/one?held")
	server.expect("DATA 5 last=true kept")
}

func TestStreamThatALeavingAppNeverSawCanBeRetried(t *testing.T) {
	t.Parallel()
	for _, saysSo := range []bool{true, false} {
		_, client, server := frameRig(t, []string{rig.Policy("body", `routes: [{name: all, limits: [{by: [body.a], count: 9, period: 1h}]}]`)})
		client.request(1, false, "/", "expect=100-continue")
		client.expect("HEADERS 1 :status=100")
		if saysSo {
			_ = server.WriteGoAway(0, http2.ErrCodeNo, nil)
		}
		_ = server.CloseWrite()
		client.expect("RESET 1 REFUSED_STREAM")
		if saysSo {
			client.expect("GOAWAY 1 NO_ERROR")
		}
		client.expect("EOF")
	}
}

func TestOpenHTTP2ConnectionIsSentAwayByANewPolicy(t *testing.T) {
	t.Parallel()
	r, client, server := frameRig(t, nil)
	client.request(101, false, "/long")
	server.expect("HEADERS 101")
	// The policy comes in the middle of a frame.
	server.say("\x00\x00\x04\x00\x00\x00\x00\x00\x65ab")
	rig.Eventually(t, "half of the frame is here", func() bool {
		seen, _ := client.reader.Peek(9 + 11)
		return bytes.HasSuffix(seen, []byte("ab"))
	})
	r.Apply(roomy)
	server.say("cd")
	client.expect("DATA 101 last=false abcd")
	client.expect("GOAWAY 2147483647 NO_ERROR")
	_ = client.WriteData(101, true, []byte("goes on"))
	server.expect("DATA 101 last=true goes on")

	// A client that stays all the same is cut off.
	id := uint32(101)
	rig.Eventually(t, "new streams end the connection", func() bool {
		id += 2
		client.request(id, true, "/blocked")
		_, err := server.ReadFrame()
		return err != nil
	})
}

func TestHTTP2ToAnAppWithoutItGetsTheAppsAnswer(t *testing.T) {
	t.Parallel()
	app := newRawApp(t)
	_, sidecar := rig.Front(t, app.Addr().String(), roomy)
	const refusal = "HTTP/1.1 505 No\r\n\r\n"
	converse(t, app, sidecar.Addr, []turn{up(http2.ClientPreface), down(refusal)}, false)
}

// FuzzFrames sends any bytes after the preface. No request may escape, and no memory stay paid for.
func FuzzFrames(f *testing.F) {
	for _, path := range []string{"/", "/blocked", "/body"} {
		var seed bytes.Buffer
		c := &frameConn{Framer: http2.NewFramer(&seed, nil)}
		c.encoder = hpack.NewEncoder(&c.block)
		_ = c.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1})
		c.request(1, false, path)
		_ = c.WriteData(1, false, []byte("{}"))
		c.request(3, true, path)
		c.head(1, true, "a=b")
		_, _ = c.WriteWindowUpdate(1, 500), c.WriteRSTStream(3, http2.ErrCodeCancel)
		f.Add(seed.Bytes())
	}
	_, sidecar := rig.Front(f, rig.App(f, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/blocked" {
			f.Error("a blocked request reached the app")
		}
		answerOK(w, r)
	}), roomy, rig.Policy("body", `routes: [{name: body, path: /body, limits: [{by: [body.a], algorithm: Concurrency, count: 1, maxDelay: 1s}]}]`))
	f.Fuzz(func(t *testing.T, frames []byte) {
		client := dial(t, sidecar.Addr)
		_, _ = client.Write(append([]byte(http2.ClientPreface), frames...))
		// Reading a little first lets decisions finish while the connection is open.
		_, _ = client.reader.Peek(1)
		_ = client.CloseWrite()
		_, _ = io.Copy(io.Discard, client.reader)
		rig.Eventually(t, "all memory is given back", func() bool { return sidecar.Metric(budgetUsed) == oneConnection })
	})
}
