// Package pod runs the sidecar in an injected pod: behind the redirect, with the
// credentials and policies that the webhook stamped, and probing for the kubelet.
package pod

import (
	"context"
	"log/slog"
	"runtime"
	"time"

	"weir.dev/weir/internal/redirect"
	"weir.dev/weir/sidecar"
	"weir.dev/weir/sidecar/operations"
	"weir.dev/weir/sidecar/pod/stamp"
)

// pollEvery is short because the app's start waits on it.
const pollEvery = 20 * time.Millisecond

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
	proxy := sidecar.New(sidecar.Options{Dial: s.dialLimiterd, Hello: s.hello, Initial: initial, Assigned: s.startSaving(behind), DialApp: dialDeferred, Log: s.Log})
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

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pollEvery):
		return nil
	}
}
