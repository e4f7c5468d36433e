// Package operations serves the sidecar's own port, apart from the app's traffic.
package operations

import (
	"net"
	"net/http"
	"time"

	"weir.dev/weir/sidecar"
)

// Metrics returns routes that answer /metrics, for the caller to add to.
func Metrics(proxy *sidecar.Proxy) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		proxy.WriteMetrics(w)
	})
	return mux
}

// Serve answers until the server is closed. A caller gets one small, prompt request for each connection.
func Serve(listener net.Listener, routes http.Handler) *http.Server {
	server := &http.Server{Handler: routes, ReadTimeout: 5 * time.Second, MaxHeaderBytes: 8 << 10}
	server.SetKeepAlivesEnabled(false)
	go func() { _ = server.Serve(listener) }() // It ends with ErrServerClosed.
	return server
}
