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
