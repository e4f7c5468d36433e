// Limiterd decides for sidecars, with counters in Redis. It takes its policies from
// the cluster that it runs in, or from the files named by --policies.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/limiterd/files"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/webhook"
)

var version = "devel"

var (
	policies    = pflag.StringArray("policies", nil, "read policies from this `FILE` instead of the cluster; may be repeated")
	listen      = pflag.String("listen", "127.0.0.1:"+cluster.StreamPort, "with --policies, the loopback `HOST:PORT` for sidecars")
	redisURL    = pflag.String("redis", "", "Redis's `URL`, or else $WEIR_REDIS_URL; $WEIR_REDIS_PASSWORD may hold its password")
	redisSecret = pflag.String("redis-secret", "", "a `DIR` with any of Redis's url, username, password, ca.crt, tls.crt and tls.key, read again as they change")
	redisPrefix = pflag.String("redis-prefix", store.DefaultPrefix, "what each key in Redis starts with")
	namespace   = pflag.String("namespace", "", "in a cluster, the namespace that Weir is installed in")
	enforce     = pflag.Bool("enforce", true, "in a cluster, false makes every sidecar pass everything")
	showVersion = pflag.Bool("version", false, "print the version")
)

func main() {
	pflag.Parse()
	if *showVersion {
		fmt.Println(version)
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "limiterd:", err)
		os.Exit(1)
	}
}

func run() error {
	url := cmp.Or(*redisURL, os.Getenv("WEIR_REDIS_URL"))
	fromFiles, given := len(*policies) > 0, pflag.CommandLine.Changed
	switch {
	case pflag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: repeat --policies for each file", pflag.Arg(0))
	case fromFiles == (*namespace != ""):
		return errors.New("give either --policies FILE or, in a cluster, --namespace NAME")
	case fromFiles && given("enforce"), !fromFiles && given("listen"):
		return errors.New("--listen goes only with --policies, and --enforce only with --namespace")
	case !fromFiles && url == "" && *redisSecret == "":
		return errors.New("replicas must share their counters: name a Redis with --redis, --redis-secret or $WEIR_REDIS_URL")
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	counters, err := store.Open(store.Options{
		URL: url, Password: os.Getenv("WEIR_REDIS_PASSWORD"), SecretDir: *redisSecret, Prefix: *redisPrefix, Log: log,
	})
	if err != nil {
		return err
	}
	defer counters.Close()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if fromFiles {
		return serveFiles(ctx, counters, log)
	}
	return serveCluster(ctx, counters, log)
}

func serveFiles(ctx context.Context, counters *store.Store, log *slog.Logger) error {
	address, err := net.ResolveTCPAddr("tcp", *listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if !address.IP.IsLoopback() {
		return fmt.Errorf("with --policies no token is checked, so --listen must be on loopback, such as 127.0.0.1:%d", address.Port)
	}
	directory, err := files.Open(*policies, log)
	if err != nil {
		return err
	}
	if err := counters.Check(ctx); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	go directory.Run(ctx)
	log.Info("serving sidecars", "address", listener.Addr())
	return limiterd.NewServer(directory, counters, log).Serve(ctx, listener)
}

func serveCluster(ctx context.Context, counters *store.Store, log *slog.Logger) error {
	klog.SetSlogLogger(log)
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	api, err := rest.InClusterConfig()
	if err != nil {
		return fmt.Errorf("--namespace works only in a pod; elsewhere use --policies: %w", err)
	}
	// Each sidecar of a replica that stops needs a TokenReview at once; the API server does its own queueing.
	api.QPS = -1
	return cluster.Serve(ctx, cluster.Options{
		API: api, Namespace: *namespace, Audience: webhook.TokenAudience, Enforce: *enforce, Store: counters, Log: log,
	})
}
