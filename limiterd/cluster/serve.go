package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/internal/nonblock"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/store"
)

const healthPort = "8081"

// Options configure limiterd in a cluster.
type Options struct {
	API *rest.Config
	// Namespace is Weir's own.
	Namespace string
	Audience  string
	Enforce   bool
	Store     *store.Store
	Log       *slog.Logger
}

// Serve runs limiterd until ctx ends and its sidecars have moved. It listens once it has
// its certificate and a whole view. It does not wait for Redis: sidecars still need their
// snapshots while Redis is down, and the operator needs to hear of it.
func Serve(ctx context.Context, options Options) error {
	// With a fixed mapping, no token check waits for discovery, which heeds no deadline.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(authenticationv1.SchemeGroupVersion.WithKind("TokenReview"), meta.RESTScopeRoot)
	api, err := client.New(options.API, client.Options{Mapper: mapper})
	if err != nil {
		return err
	}
	paths, err := discovery.NewDiscoveryClientForConfig(options.API)
	if err != nil {
		return err
	}
	cacheOptions := CacheOptions(options.Namespace)
	cacheOptions.ByObject[&corev1.Secret{}] = cache.ByObject{
		Namespaces: map[string]cache.Config{options.Namespace: {}},
		Field:      fields.OneTermEqualSelector("metadata.name", CertificateSecret),
	}
	informers, err := cache.New(options.API, cacheOptions)
	if err != nil {
		return fmt.Errorf("cannot reach the API server: %w", err)
	}

	// Watches and acknowledgements go on while the sidecars move, after ctx has ended.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return informers.Start(background) })
	group.Go(func() error {
		defer stopBackground()
		view := NewView(options.Enforce)
		if err := view.Watch(ctx, informers, options.Log); err != nil {
			return err
		}
		certificate, err := watchCertificate(ctx, informers, options.Log)
		if err != nil {
			return err
		}
		streams, err := net.Listen("tcp", ":"+StreamPort)
		if err != nil {
			return err
		}
		operator, err := tls.Listen("tcp", ":"+OperatorPort, latest(&certificate.forOperator))
		if err != nil {
			return err
		}
		health, err := net.Listen("tcp", ":"+healthPort)
		if err != nil {
			return err
		}
		directory := &Directory{View: view, Client: api, Audience: options.Audience}
		go directory.keys.follow(background, paths.RESTClient(), options.Log)
		server := limiterd.NewServer(directory, options.Store, options.Log)
		prometheus.MustRegister(server.Collectors()...)
		group.Go(func() error { return serveHTTP(background, operator, operatorHandler(server, view)) })
		group.Go(func() error { return serveHTTP(background, health, healthHandler()) })
		options.Log.Info("serving sidecars", "address", streams.Addr())
		return server.Serve(ctx, tls.NewListener(nonblock.Listener{Listener: streams}, latest(&certificate.forSidecars)))
	})
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func healthHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("GET /metrics", promhttp.Handler())
	return mux
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
