package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/files"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/sidecar"
	"weir.dev/weir/sidecar/standalone"
)

const redisPatience = 5 * time.Second

type runOptions struct {
	paths                     []string
	listen, upstream, service string
	store                     store.Options
}

func runCommand() *cobra.Command {
	var options runOptions
	command := &cobra.Command{
		Use:   "run -f FILE",
		Short: "Enforce policy files in front of an app, with no cluster",
		Long: `Run is limiterd and the sidecar in one process. It reloads the files when they change, and keeps
the last good policies while they have a mistake. Several with one --redis share their counters.`,
		Example: `  weir run -f policy.yaml
  weir run -f policy.yaml --upstream localhost:3000 --redis redis://localhost:6379`,
		RunE: func(command *cobra.Command, _ []string) error {
			return options.run(command.Context(), command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	takeFiles(command, &options.paths)
	flags := command.Flags()
	flags.StringVar(&options.listen, "listen", "127.0.0.1:8080", "the `HOST:PORT` that clients call")
	flags.StringVar(&options.upstream, "upstream", "", "the app's `HOST:PORT` (default: a built-in echo app)")
	flags.StringVar(&options.service, "service", "", "the `[NAMESPACE/]NAME` of the Service to play, if the policies target several")
	flags.StringVar(&options.store.URL, "redis", "", "the `URL` of a Redis, such as redis://localhost:6379 (default: counters in memory)")
	flags.StringVar(&options.store.SecretDir, "redis-secret", "", "a `DIR` with any of Redis's url, username, password, ca.crt, tls.crt and tls.key")
	flags.StringVar(&options.store.Prefix, "redis-prefix", store.DefaultPrefix, "the `TEXT` that starts each Redis key")
	return command
}

func (o *runOptions) run(ctx context.Context, out, stderr io.Writer) error {
	var level slog.LevelVar
	log := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: &level}))
	if o.upstream != "" {
		if err := standalone.CheckUpstream(o.upstream, o.listen); err != nil {
			return err
		}
	}
	directory, err := files.Open(o.paths, log)
	if err != nil {
		return err
	}
	service, err := directory.Service(o.service)
	if err != nil {
		return err
	}
	o.store.JobsInMemory = o.upstream == "" // Nothing is lost with a request to the echo app.
	if !o.store.JobsInMemory && !o.usesRedis() {
		for queue := range service.Queues() {
			return fmt.Errorf("route %s defers requests, which a restart would lose from memory: give a Redis with --redis", queue)
		}
	}
	counters, err := o.openStore(ctx, log)
	if err != nil {
		return err
	}
	defer counters.Close()

	ctx, restoreSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // A second signal ends the program at once.

	// These outlive ctx, so that the requests in flight can still be decided and answered.
	behind := newBackground(ctx)
	defer behind.stop()
	defer level.Set(slog.LevelError) // As the parts stop, each would report the loss of the other.
	behind.start(directory.Run)
	proxy, err := behind.startLimiter(limiterd.NewServer(directory, counters, log), &service, log)
	if err != nil {
		return err
	}
	upstream := o.upstream
	if upstream == "" {
		if upstream, err = behind.startEchoApp(); err != nil {
			return err
		}
	}
	select {
	case <-proxy.Connected():
	case <-ctx.Done():
		return nil
	}

	listener, err := standalone.Listen("--listen", o.listen)
	if err != nil {
		return err
	}
	o.greet(out, &service, listener.Addr().(*net.TCPAddr))
	return proxy.Serve(ctx, listener, sidecar.Upstream(upstream))
}

func (o *runOptions) usesRedis() bool { return o.store.URL != "" || o.store.SecretDir != "" }

func (o *runOptions) openStore(ctx context.Context, log *slog.Logger) (*store.Store, error) {
	o.store.Log = log
	counters, err := store.Open(o.store)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, redisPatience)
	defer cancel()
	if err := counters.Check(ctx); err != nil {
		counters.Close()
		return nil, fmt.Errorf("%w; check that it runs and that --redis is right, or leave --redis out to count in memory", err)
	}
	return counters, nil
}

func (o *runOptions) greet(out io.Writer, service *snapshot.Service, address *net.TCPAddr) {
	app, counters := "a built-in echo app", "in memory"
	if o.upstream != "" {
		app = o.upstream
	}
	if o.usesRedis() {
		counters = "in Redis"
	}
	reachable := *address
	if reachable.IP.IsUnspecified() {
		reachable.IP = net.IPv4(127, 0, 0, 1)
	}
	fmt.Fprintf(out, "Limiting Service %s/%s at http://%s, in front of %s, with counters %s.\n\n%s\nEdits to the policies apply as you save them. Ctrl-C stops.\n",
		service.Namespace, service.Name, &reachable, app, counters, suggest(service, reachable.String(), o.upstream == ""))
}
