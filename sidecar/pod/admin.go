package pod

import (
	"context"
	"crypto/subtle"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

	"weir.dev/weir/internal/redirect"
	"weir.dev/weir/sidecar"
	"weir.dev/weir/sidecar/operations"
	"weir.dev/weir/sidecar/pod/probe"
	"weir.dev/weir/sidecar/pod/stamp"
)

// stage is how far the sidecar's start has come, in words for the init step's log.
type stage string

const (
	awaitingRedirect stage = "the redirect is not in force"
	awaitingLimiterd stage = "the pod carries no policies, and limiterd has sent none; see the log of weir-sidecar"
	serving          stage = "serving"
)

// admin answers the kubelet, the init step and Prometheus. Anyone can reach its port,
// so all that touches the app needs the pod's secret, and nothing in a request shapes a probe.
type admin struct {
	settings stamp.Settings
	log      *slog.Logger
	stage    atomic.Pointer[stage]
	// failing holds the keys of the probes whose last run got no answer.
	failing sync.Map
}

func newAdmin(settings stamp.Settings, log *slog.Logger) *admin {
	a := &admin{settings: settings, log: log}
	a.reach(awaitingRedirect)
	return a
}

func (a *admin) reach(s stage) { a.stage.Store(&s) }

func (a *admin) routes(proxy *sidecar.Proxy) http.Handler {
	mux := operations.Metrics(proxy)
	mux.HandleFunc("GET "+stamp.ReadyPath, a.guarded(a.ready))
	mux.HandleFunc("GET "+stamp.ProbePrefix+"{key...}", a.guarded(a.probe))
	return mux
}

func (a *admin) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(stamp.SecretHeader)), []byte(a.settings.Secret)) != 1 {
			http.Error(w, "this path is for the kubelet", http.StatusForbidden)
			return
		}
		next(w, r)
	}
}

func (a *admin) ready(w http.ResponseWriter, _ *http.Request) {
	if now := *a.stage.Load(); now != serving {
		http.Error(w, string(now), http.StatusServiceUnavailable)
	}
}

func (a *admin) probe(w http.ResponseWriter, r *http.Request) {
	key := r.PathValue("key")
	check, known := a.settings.Probes[key]
	if !known {
		http.NotFound(w, r)
		return
	}
	status, err := check.Run(r.Context(), targetOf(r))
	if err == nil {
		a.failing.Delete(key)
		w.WriteHeader(status)
		return
	}
	// The kubelet's event gives only our status, so the cause goes here.
	if _, already := a.failing.Swap(key, true); !already {
		a.log.Info("a probe of the app fails", "probe", key, "cause", err)
	}
	if check.Kind == probe.Hook {
		panic(http.ErrAbortHandler) // Any answer would count as success.
	}
	http.Error(w, err.Error(), http.StatusServiceUnavailable)
}

// targetOf lets the app see the same two addresses as if the kubelet had called it.
func targetOf(r *http.Request) probe.Target {
	own := redirect.Endpoint(r.Context().Value(http.LocalAddrContextKey).(net.Addr)).Addr()
	kubelet, _ := netip.ParseAddrPort(r.RemoteAddr) // The server wrote it.
	return probe.Target{Addr: own, UserAgent: r.UserAgent(), Dial: func(ctx context.Context, port uint16) (net.Conn, error) {
		return redirect.Dial(ctx, kubelet.Addr().Unmap(), netip.AddrPortFrom(own, port))
	}}
}
