// Package rig runs real daemons and sidecars in a test's own process, on loopback sockets. Only
// the cluster is played: the rig says which policies exist, and which pod has which address.
package rig

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"weir.dev/weir/internal/policyfile"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/store"
)

// Patience bounds every wait. It is long, as tests run side by side on few cores.
const Patience = 30 * time.Second

// Rig is a namespace with its policies.
type Rig struct {
	t   testing.TB
	Log *slog.Logger

	mu        sync.Mutex
	services  []snapshot.Service
	readyPods int
	callers   map[netip.Addr]wire.Caller
	changed   chan struct{}
	sidecars  []*Sidecar
}

// New returns a rig with no policy.
func New(t testing.TB) *Rig {
	return &Rig{t: t, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), callers: map[netip.Addr]wire.Caller{}, changed: make(chan struct{})}
}

// Policy returns a policy on the Service "app", given the rest of its spec in YAML's flow style.
// Unless the spec says otherwise, it waits long for the store, so that a busy machine is no outage.
func Policy(name, spec string) string {
	if !strings.Contains(spec, "failureTimeout") {
		spec += ", failureTimeout: 10s"
	}
	return fmt.Sprintf("{apiVersion: weir.dev/v1alpha1, kind: RateLimitPolicy, metadata: {name: %s}, spec: {targetRefs: [{name: app}], %s}}", name, spec)
}

// Compile returns the snapshots of some policies.
func Compile(t testing.TB, policies ...string) []snapshot.Service {
	t.Helper()
	if len(policies) == 0 {
		return nil
	}
	set, err := policyfile.Parse(policyfile.File{Name: "policies", Text: []byte("---\n" + strings.Join(policies, "\n---\n"))})
	if err != nil {
		t.Fatal(err)
	}
	return set.Services
}

// Apply replaces all policies, and waits until every running sidecar enforces them.
func (r *Rig) Apply(policies ...string) {
	r.t.Helper()
	services := Compile(r.t, policies...)
	r.update(func() { r.services = services })
}

// SetReadyPods says how many pods share each limit in the Local failure mode.
func (r *Rig) SetReadyPods(n int) { r.update(func() { r.readyPods = n }) }

func (r *Rig) update(change func()) {
	r.t.Helper()
	r.mu.Lock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
	sidecars := slices.Clone(r.sidecars)
	r.mu.Unlock()
	for _, s := range sidecars {
		want, _ := r.assignment(s.service)
		Eventually(r.t, "the sidecar has the assignment", func() bool {
			got := s.assigned.Load()
			return s.stopped.Load() || (got != nil && maps.Equal(got.Digests(), want.Digests()) && maps.Equal(got.ReadyPods, want.ReadyPods))
		})
	}
}

// AddPod gives an address, such as 127.0.0.2, to a pod.
func (r *Rig) AddPod(address, namespace, serviceAccount string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.callers[netip.MustParseAddr(address)] = wire.Caller{Namespace: namespace, ServiceAccount: serviceAccount}
}

func (r *Rig) assignment(service string) (snapshot.Assignment, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, name := splitService(service)
	assignment := snapshot.Assignment{ReadyPods: map[string]int{name: r.readyPods}}
	for _, s := range r.services {
		if s.Namespace+"/"+s.Name == service {
			assignment.Services = append(assignment.Services, s)
		}
	}
	return assignment, r.changed
}

func splitService(service string) (namespace, name string) {
	namespace, name, _ = strings.Cut(service, "/")
	return namespace, name
}

// directory is the rig as a daemon sees it.
type directory struct{ *Rig }

func (directory) Identify(_ context.Context, hello wire.Hello) (limiterd.Peer, error) {
	namespace, name := splitService(hello.Service)
	return limiterd.Peer{Namespace: namespace, Service: name}, nil
}

func (d directory) Follow(ctx context.Context, peer limiterd.Peer, send func(snapshot.Assignment) error) error {
	for {
		assignment, changed := d.assignment(peer.Namespace + "/" + peer.Service)
		if err := send(assignment); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d directory) Caller(addr netip.Addr) wire.Caller {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.callers[addr]
}

// Daemon is a running limiterd.
type Daemon struct {
	*limiterd.Server
	Addr string
	// Stop asks the sidecars to move, and returns once they have.
	Stop     func()
	listener *trackingListener
}

// Kill closes the daemon's port and streams with no warning.
func (d *Daemon) Kill() {
	d.listener.closeAll()
	d.Stop()
}

type trackingListener struct {
	net.Listener
	mu     sync.Mutex
	conns  []net.Conn
	killed bool
}

func (l *trackingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.killed {
		_ = conn.Close()
	} else if err == nil {
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

func (l *trackingListener) closeAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.killed = true
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

// Daemon starts a limiterd. With no URL in the options it has an embedded store of its own.
func (r *Rig) Daemon(options store.Options) *Daemon {
	r.t.Helper()
	counters, err := store.Open(options)
	if err != nil {
		r.t.Fatal(err)
	}
	listener, server := &trackingListener{Listener: Listen(r.t)}, limiterd.NewServer(directory{r}, counters, r.Log)
	stop := r.background(func(ctx context.Context) {
		defer counters.Close()
		if err := server.Serve(ctx, listener); err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(listener.closeAll) // At the end no sidecar has anywhere to move to.
	return &Daemon{Server: server, Addr: listener.Addr().String(), Stop: stop, listener: listener}
}

// background runs work until the test ends, or the function that it returns is called.
func (r *Rig) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

// Listen opens a port on loopback.
func Listen(t testing.TB) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
