package cli

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
)

func hourly(count string) string {
	return "routes: [{name: all, limits: [{period: 1h, count: " + count + "}]}]"
}

func TestRunReloadsEditsAndKeepsUsage(t *testing.T) {
	t.Parallel()
	path := policyFile(t, hourly("2"))
	c := start(t, path).from(firstAddress)
	c.expect("GET /", 2, 1)

	rewrite(t, path, hourly("many"))
	eventually(t, "the mistake in the log", func() bool { return strings.Contains(c.log.String(), "policy.yaml:4: spec.routes[0].limits[0].count") })
	c.expect("GET /", 0, 1)

	rewrite(t, path, hourly("5"))
	eventually(t, "the new count", func() bool { return c.send("GET /").status == http.StatusOK })
	c.expect("GET /", 2, 1)
}

func TestEchoAppSpeaksBothProtocols(t *testing.T) {
	t.Parallel()
	w := start(t, policyFile(t, hourly("3")))
	plain, h2c := w.from(firstAddress), w.from(firstAddress)
	h2c.transport.Protocols = new(http.Protocols)
	h2c.transport.Protocols.SetUnencryptedHTTP2(true)
	if got := plain.send("PUT /a?status=401"); got.status != http.StatusUnauthorized || !strings.HasPrefix(got.body, "PUT /a?status=401 HTTP/1.1\r\n") {
		t.Errorf("over HTTP/1 got %+v", got)
	}
	if got := h2c.send("GET /b"); !strings.HasPrefix(got.body, "GET /b HTTP/2.0\r\n") {
		t.Errorf("over HTTP/2 got %+v", got)
	}
	h2c.expect("GET /", 1, 1)
}

func TestRunFinishesRequestsInFlightWhenStopped(t *testing.T) {
	t.Parallel()
	var w *instance
	ready := make(chan struct{})
	app := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		<-ready
		go w.stop()
		eventually(t, "the listener to close", func() bool {
			conn, err := net.Dial("tcp", strings.TrimPrefix(w.url, "http://"))
			if err == nil {
				conn.Close()
			}
			return err != nil
		})
		reply.WriteHeader(http.StatusAccepted)
	}))
	defer app.Close()
	w = start(t, policyFile(t, hourly("1")), "--upstream", app.Listener.Addr().String())
	close(ready)
	if got := w.from(firstAddress).send("GET /"); got.status != http.StatusAccepted {
		t.Errorf("got %+v, want the app's 202", got)
	}
}

func TestRedisPrefixKeepsInstancesApart(t *testing.T) {
	t.Parallel()
	redis, _ := stillRedis(t)
	args := []string{policyFile(t, hourly("2")), "--redis", redis}
	start(t, args...).from(firstAddress).expect("GET /", 1, 0)
	start(t, args...).from(firstAddress).expect("GET /", 1, 1)
	start(t, append(args, "--redis-prefix", "staging:")...).from(firstAddress).expect("GET /", 2, 1)
}

func TestRunSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	taken := httptest.NewServer(nil)
	defer taken.Close()
	locked, stopped := miniredis.RunT(t), miniredis.RunT(t)
	locked.RequireAuth("right")
	vacant := stopped.Addr()
	stopped.Close()
	for flags, want := range map[string]string{
		"--listen " + taken.Listener.Addr().String(): "another program is listening on " + taken.Listener.Addr().String(),
		"--listen 8080":                                 "--listen takes a HOST:PORT",
		"--upstream http://localhost:3000":              "with no scheme or path",
		"--upstream 3000":                               "is not HOST:PORT",
		"--listen :8080 --upstream localhost:8080":      "leads back to --listen",
		"--service cart":                                "set --service to one of default/shop",
		"-f " + sample("shared-key"):                    "target several Services",
		"--redis " + vacant:                             "redis://",
		"--redis redis://:hunter2@" + vacant:            vacant + ": connect: connection refused",
		"--redis redis://:hunter2@" + locked.Addr():     "WRONGPASS",
		"--redis redis://:hunter2@" + vacant + "/%zero": "write a number such as /0",
	} {
		status, _, stderr := invoke(t, append([]string{"weir", "run", "--listen", "127.0.0.1:0", sample("login")}, strings.Fields(flags)...)...)
		if status != 1 || !strings.Contains(stderr, want) || strings.Contains(stderr, "hunter2") || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%s gave %d and %q, want 1 and one line with %q and no password", flags, status, stderr, want)
		}
	}
}

func TestNoRefusalIsPromisedOnARouteThatDefers(t *testing.T) {
	t.Parallel()
	if greeting := start(t, sample("absorb-bursts")).greeting; strings.Contains(greeting, "To get a 429") {
		t.Errorf("a request over this limit gets 202, but the greeting is:\n%s", greeting)
	}
}
