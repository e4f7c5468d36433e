//go:build integration

package pod

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"weir.dev/weir/internal/certs"
	"weir.dev/weir/internal/redirect"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/files"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/sidecar/pod/stamp"
	"weir.dev/weir/test/podnet"
)

func TestMain(m *testing.M) { podnet.Main(m) }

const (
	appPort, limiterdPort = 8080, 7443
	token                 = "the pod's token"
)

// quiet takes the logs of parts that may still be stopping when a test has ended.
var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// background runs a part until stop is called or the test ends.
func background(t *testing.T, part func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- part(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// testPod is a pod as the webhook leaves it, with an app that answers with its client's address.
type testPod struct {
	Sidecar
	t              *testing.T
	authority      *certs.Authority
	failureTimeout string
}

func newPod(t *testing.T) *testPod {
	t.Cleanup(func() { podnet.ClearRules(t) })
	pair, err := certs.NewAuthority(time.Now())
	must(t, err)
	authority, err := certs.LoadAuthority(pair)
	must(t, err)
	p := &testPod{t: t, authority: authority, failureTimeout: "10ms", Sidecar: Sidecar{GivenDir: t.TempDir(), StateDir: t.TempDir(), Log: quiet, Settings: stamp.Settings{
		Rules:    redirect.Rules{ProxyPort: 15470, AdminPort: 15471, UID: uint32(os.Getuid())},
		Secret:   "secret",
		Limiterd: fmt.Sprint("localhost:", limiterdPort),
	}}}
	p.give(stamp.CABundleFile, string(authority.Bundle))
	p.give(stamp.TokenFile, token)
	p.give(stamp.AssignmentFile, stamp.EncodeAssignment(snapshot.Assignment{}))

	listener, err := net.Listen("tcp", fmt.Sprint(":", appPort))
	must(t, err)
	app := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client := netip.MustParseAddrPort(r.RemoteAddr).Addr()
		if only := r.FormValue("only"); only != "" && only != client.String() {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, client)
	})}
	go func() { _ = app.Serve(listener) }()
	t.Cleanup(func() { _ = errors.Join(app.Close(), listener.Close()) })
	return p
}

func (p *testPod) give(name, content string) {
	must(p.t, os.WriteFile(filepath.Join(p.GivenDir, name), []byte(content), 0o600))
}

// start runs the sidecar and the init step, and returns when the app would start.
func (p *testPod) start() (stop func()) {
	stop = background(p.t, p.Run)
	must(p.t, p.initStep(30*time.Second))
	return stop
}

func (p *testPod) initStep(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	return Init(ctx, p.Settings, quiet)
}

// policy allows two requests an hour on the path, and none while limiterd is down.
func (p *testPod) policy(path string) *files.Directory {
	t := p.t
	file := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `{apiVersion: weir.dev/v1alpha1, kind: RateLimitPolicy, metadata: {name: shop},
  spec: {targetRefs: [{name: shop}], failureMode: Deny, failureTimeout: %s, routes: [{name: one, path: %q, limits: [{count: 2, period: 1h}]}]}}`, p.failureTimeout, path), 0o600))
	directory, err := files.Open([]string{file}, quiet)
	must(t, err)
	return directory
}

func (p *testPod) stampPolicy(path string) {
	service, err := p.policy(path).Service("")
	must(p.t, err)
	p.give(stamp.AssignmentFile, stamp.EncodeAssignment(snapshot.Assignment{Services: []snapshot.Service{service}}))
}

type needsToken struct{ *files.Directory }

func (d needsToken) Identify(ctx context.Context, hello wire.Hello) (limiterd.Peer, error) {
	if hello.Token != token {
		return limiterd.Peer{}, errors.New("wrong token")
	}
	return d.Directory.Identify(ctx, hello)
}

// startLimiterd serves a policy on the path over TLS. Once stopped, it is gone at once.
func (p *testPod) startLimiterd(path string) (server *limiterd.Server, stop func()) {
	pair, err := p.authority.Issue(certs.Identity{Name: "localhost", Usage: x509.ExtKeyUsageServerAuth}, time.Now(), time.Hour)
	must(p.t, err)
	certificate, err := pair.Parse()
	must(p.t, err)
	listener, err := net.Listen("tcp", p.Limiterd)
	must(p.t, err)
	counters, err := store.Open(store.Options{})
	must(p.t, err)
	p.t.Cleanup(func() { counters.Close() })
	server = limiterd.NewServer(needsToken{p.policy(path)}, counters, quiet)
	return server, background(p.t, func(ctx context.Context) error {
		return server.Serve(ctx, tls.NewListener(abrupt{listener, ctx}, &tls.Config{Certificates: []tls.Certificate{*certificate}}))
	})
}

// abrupt closes its connections when ctx ends.
type abrupt struct {
	net.Listener
	ctx context.Context
}

func (l abrupt) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		context.AfterFunc(l.ctx, func() { conn.Close() })
	}
	return conn, err
}

// get calls from outside the pod, with headers as NAME, VALUE. The status is 0 if there is no answer.
func get(to netip.AddrPort, path string, headers ...string) (status int, body string) {
	request, _ := http.NewRequest(http.MethodGet, "http://"+to.String()+path, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return podnet.Dial(to) },
	}}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func expect(t *testing.T, want int, to netip.AddrPort, path string, headers ...string) {
	t.Helper()
	if status, body := get(to, path, headers...); status != want {
		t.Errorf("%s%s: got %d %q, want %d", to, path, status, body, want)
	}
}
