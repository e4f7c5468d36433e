package cli

import (
	"context"
	"log/slog"
	"net"
	"sync"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/sidecar"
)

const anyLoopbackPort = "127.0.0.1:0"

// background runs the parts behind the sidecar's listener.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc
	parts  sync.WaitGroup
}

func newBackground(ctx context.Context) *background {
	var b background
	b.ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return &b
}

func (b *background) start(part func(context.Context)) {
	b.parts.Go(func() { part(b.ctx) })
}

func (b *background) stop() {
	b.cancel()
	b.parts.Wait()
}

func (b *background) startLimiter(server *limiterd.Server, service *snapshot.Service, log *slog.Logger) (*sidecar.Proxy, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	b.start(func(ctx context.Context) {
		if err := server.Serve(ctx, listener); err != nil {
			log.Error("limiterd stopped", "error", err)
		}
	})
	proxy := sidecar.New(sidecar.Options{
		Dial: func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
		},
		Hello: func() (wire.Hello, error) { return wire.Hello{Service: service.Namespace + "/" + service.Name}, nil },
		Log:   log,
	})
	b.start(proxy.Run)
	return proxy, nil
}

func (b *background) startEchoApp() (address string, err error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", err
	}
	app := newEchoApp()
	b.start(func(ctx context.Context) {
		context.AfterFunc(ctx, func() { app.Close() })
		_ = app.Serve(listener) // It ends with ErrServerClosed.
	})
	return listener.Addr().String(), nil
}
