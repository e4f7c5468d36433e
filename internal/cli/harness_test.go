package cli

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const patience = 30 * time.Second

func sample(name string) string { return filepath.Join("..", "..", "config", "samples", name+".yaml") }

// policyFile writes a policy for the Service shop, given the other fields of its spec in flow style.
func policyFile(t *testing.T, spec string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	rewrite(t, path, spec)
	return path
}

func rewrite(t *testing.T, path, spec string) {
	t.Helper()
	text := "apiVersion: weir.dev/v1alpha1\nkind: RateLimitPolicy\nmetadata: {name: test}\nspec: {targetRefs: [{name: shop}], " + spec + "}\n"
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// invoke runs a command line that ends by itself.
func invoke(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var out, errs transcript
	status = Main(ctx, "v1.2.3", args, &out, &errs)
	return status, out.String(), errs.String()
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// instance is a running `weir run`.
type instance struct {
	t        *testing.T
	url      string
	greeting string
	log      transcript
	stop     func()
}

func start(t *testing.T, args ...string) *instance {
	t.Helper()
	w := &instance{t: t}
	ctx, cancel := context.WithCancel(context.Background())
	printed, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		status <- Main(ctx, "", append([]string{"weir", "run", "--listen", listenHost + ":0"}, args...), stdout, &w.log)
		stdout.Close()
	}()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if got := <-status; got != 0 || t.Failed() {
			t.Errorf("weir run exited with %d, having logged:\n%s", got, &w.log)
		}
	})
	t.Cleanup(w.stop)
	for lines := bufio.NewScanner(printed); !strings.Contains(w.greeting, "Ctrl-C"); w.greeting += lines.Text() + "\n" {
		if !lines.Scan() {
			t.FailNow()
		}
	}
	w.url = regexp.MustCompile(`http://[^,]+`).FindString(w.greeting)
	return w
}

// client calls an instance from one address.
type client struct {
	*instance
	transport *http.Transport
}

// Two addresses to call from, and where to listen for both. Only Linux has all of
// 127.0.0.0/8, and only Linux is often without IPv6.
var firstAddress, secondAddress, listenHost = func() (string, string, string) {
	if runtime.GOOS == "linux" {
		return "127.0.0.1", "127.0.0.2", "127.0.0.1"
	}
	return "127.0.0.1", "::1", ""
}()

func (w *instance) from(address string) client {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
	transport := &http.Transport{DialContext: func(ctx context.Context, network, target string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(target)
		return dialer.DialContext(ctx, network, net.JoinHostPort(cmp.Or(listenHost, address), port))
	}}
	w.t.Cleanup(transport.CloseIdleConnections)
	return client{w, transport}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send makes a request written as "METHOD /path".
func (c client) send(request string) reply {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	return reply{response.StatusCode, response.Header, string(body)}
}

// expect repeats a request until passed of them have got 200, and then refused of them 429.
func (c client) expect(request string, passed, refused int) (last reply) {
	c.t.Helper()
	want := append(slices.Repeat([]int{http.StatusOK}, passed), slices.Repeat([]int{http.StatusTooManyRequests}, refused)...)
	var got []int
	for range want {
		last = c.send(request)
		got = append(got, last.status)
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("%s got %v, want %v", request, got, want)
	}
	return last
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
