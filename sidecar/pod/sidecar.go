// Package pod runs the sidecar in an injected pod: behind the redirect, with the
// credentials and policies that the webhook stamped, and probing for the kubelet.
package pod

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"time"

	"weir.dev/weir/internal/redirect"
	"weir.dev/weir/sidecar"
	"weir.dev/weir/sidecar/operations"
	"weir.dev/weir/sidecar/pod/stamp"
)

const (
	// pollEvery is short because the app's start waits on it.
	pollEvery = 20 * time.Millisecond
	// dialTimeout matters only while the app's accept queue is full.
	dialTimeout = 30 * time.Second
)

// Sidecar is the long-running container.
type Sidecar struct {
	stamp.Settings
	// GivenDir and StateDir are where the volumes are mounted.
	GivenDir, StateDir string
	Log                *slog.Logger
}

// Run serves until ctx ends and the open connections have drained.
func (s Sidecar) Run(ctx context.Context) error {
	if s.MaxThreads > 0 && runtime.GOMAXPROCS(0) > s.MaxThreads {
		runtime.GOMAXPROCS(s.MaxThreads)
	}
	// The stream and the admin port outlive ctx, for the requests in flight.
	behind, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()

	initial := s.lastAssignment()
	proxy := sidecar.New(sidecar.Options{Dial: s.dialLimiterd, Hello: s.hello, Initial: initial, Assigned: s.startSaving(behind), DialApp: dialApp, Log: s.Log})
	admin := newAdmin(s.Settings, s.Log)
	adminListener, err := redirect.Listen(ctx, s.AdminPort)
	if err != nil {
		return err
	}
	defer operations.Serve(adminListener, admin.routes(proxy)).Close()

	// The stream comes second, so that no policy is acknowledged while traffic goes round the sidecar.
	for redirect.Check(ctx) != nil {
		if pause(ctx) != nil {
			return nil
		}
	}
	go proxy.Run(behind)
	if initial == nil {
		admin.reach(awaitingLimiterd)
		select {
		case <-proxy.Connected():
		case <-ctx.Done():
			return nil
		}
	}
	listener, err := redirect.Listen(ctx, s.ProxyPort)
	if err != nil {
		return err
	}
	admin.reach(serving)
	s.Log.Info("serving", "proxyPort", s.ProxyPort, "adminPort", s.AdminPort)
	return proxy.Serve(ctx, listener, s.route)
}

var errOwnPort = errors.New("the connection is for the sidecar's own port")

// route sends a connection on to the port that its client dialled, from the client's address.
func (s Sidecar) route(client *net.TCPConn) (sidecar.Destination, error) {
	app, err := redirect.OriginalDestination(client)
	if err != nil {
		return sidecar.Destination{}, err
	}
	if app.Port() == s.ProxyPort {
		return sidecar.Destination{}, errOwnPort // Passed on, it would come back for ever.
	}
	from := redirect.Endpoint(client.RemoteAddr()).Addr()
	return sidecar.Destination{Port: app.Port(), Dial: func() (*net.TCPConn, error) {
		ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
		defer cancel()
		return redirect.Dial(ctx, from, app)
	}}, nil
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollEvery):
		return nil
	}
}
