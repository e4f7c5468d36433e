package rig

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/store"
)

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
