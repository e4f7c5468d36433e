package rig

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/sidecar"
)

// Sidecar is a running sidecar.
type Sidecar struct {
	*sidecar.Proxy
	Addr string
	// Stop drains it and returns once it has ended.
	Stop func()
	// Kill ends its stream first, so that it settles nothing.
	Kill func()

	service  string
	assigned atomic.Pointer[snapshot.Assignment]
	stopped  atomic.Bool
}

// Sidecar starts a sidecar of the Service default/app in front of an app. It tries the daemons' addresses in turn.
func (r *Rig) Sidecar(app string, daemons ...string) *Sidecar {
	r.t.Helper()
	return r.SidecarOf("default/app", app, daemons...)
}

// SidecarOf is Sidecar for the Service NAMESPACE/NAME.
func (r *Rig) SidecarOf(service, app string, daemons ...string) *Sidecar {
	r.t.Helper()
	listener := Listen(r.t)
	s := &Sidecar{Addr: listener.Addr().String(), service: service}
	dials := 0
	s.Proxy = sidecar.New(sidecar.Options{
		Dial: func(ctx context.Context) (net.Conn, error) {
			dials++
			return new(net.Dialer).DialContext(ctx, "tcp", daemons[(dials-1)%len(daemons)])
		},
		Hello:    func() (wire.Hello, error) { return wire.Hello{Service: service}, nil },
		Assigned: func(assignment snapshot.Assignment) { s.assigned.Store(&assignment) },
		Log:      r.Log,
	})
	stopStream := r.background(s.Run)
	Eventually(r.t, "the sidecar is connected", func() bool { return s.assigned.Load() != nil })
	stopServing := r.background(func(ctx context.Context) {
		if err := s.Serve(ctx, listener, sidecar.Upstream(app)); err != nil {
			r.t.Error(err)
		}
	})
	s.Stop = func() {
		s.stopped.Store(true)
		stopServing()
		stopStream()
	}
	s.Kill = func() {
		stopStream()
		s.Stop()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sidecars = append(r.sidecars, s)
	return s
}

// Metric returns the value of a series, written as in the sidecar's metrics, or 0 if there is none.
func (s *Sidecar) Metric(series string) float64 {
	var text strings.Builder
	s.WriteMetrics(&text)
	_, rest, _ := strings.Cut(text.String(), "\n"+series+" ")
	line, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(line, 64)
	return value
}

// Front is the shortest rig: one sidecar and one daemon with an embedded store, in front of an app.
func Front(t testing.TB, app string, policies ...string) (*Rig, *Sidecar) {
	t.Helper()
	r := New(t)
	r.Apply(policies...)
	return r, r.Sidecar(app, r.Daemon(store.Options{}).Addr)
}

// App serves HTTP/1 and HTTP/2 in the clear until the test ends, and returns its address.
func App(t testing.TB, handler http.HandlerFunc) string {
	t.Helper()
	listener := Listen(t)
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ReadHeaderTimeout: Patience}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}
