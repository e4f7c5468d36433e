// Package standalone runs the sidecar outside a cluster, as a proxy from one address to another.
package standalone

import (
	"context"
	"log/slog"
	"net"

	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar"
	"weir.dev/weir/sidecar/operations"
)

// Options are the flags of the same names.
type Options struct {
	Limiterd, Service, Listen, Upstream, Metrics string
}

// Run serves until ctx ends. It listens only once limiterd has said what to enforce.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	if err := checkPeer("--limiterd", options.Limiterd, "127.0.0.1:7443"); err != nil {
		return err
	}
	if err := CheckUpstream(options.Upstream, options.Listen); err != nil {
		return err
	}
	proxy := sidecar.New(sidecar.Options{
		Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", options.Limiterd)
		},
		Hello: func() (wire.Hello, error) { return wire.Hello{Service: options.Service}, nil },
		Log:   log,
	})
	if options.Metrics != "" {
		listener, err := Listen("--metrics", options.Metrics)
		if err != nil {
			return err
		}
		defer operations.Serve(listener, operations.Metrics(proxy)).Close()
	}
	// The stream outlives ctx, so that the requests in flight can still be decided.
	behind, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go proxy.Run(behind)
	select {
	case <-proxy.Connected():
	case <-ctx.Done():
		return nil
	}
	listener, err := Listen("--listen", options.Listen)
	if err != nil {
		return err
	}
	log.Info("limiting", "address", listener.Addr(), "upstream", options.Upstream)
	return proxy.Serve(ctx, listener, sidecar.Upstream(options.Upstream))
}
