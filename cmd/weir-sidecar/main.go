// Weir-sidecar enforces rate limits in front of one app. The webhook runs it as
// "weir-sidecar pod", after which "weir-sidecar init" holds the app back until
// its traffic is redirected. With flags instead, it runs outside a cluster.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"weir.dev/weir/sidecar/pod"
	"weir.dev/weir/sidecar/pod/stamp"
	"weir.dev/weir/sidecar/standalone"
)

var version = "devel"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "weir-sidecar:", err)
		os.Exit(1)
	}
}

func run() error {
	var options standalone.Options
	flag.StringVar(&options.Limiterd, "limiterd", "", "the `HOST:PORT` of a limiterd that runs with --policies")
	flag.StringVar(&options.Service, "service", "", "the `[NAMESPACE/]NAME` of the Service to play, if the policies target several")
	flag.StringVar(&options.Listen, "listen", "127.0.0.1:8080", "the `HOST:PORT` that clients call")
	flag.StringVar(&options.Upstream, "upstream", "", "the app's `HOST:PORT`")
	flag.StringVar(&options.Metrics, "metrics", "", "serve Prometheus's /metrics on this `HOST:PORT`")
	showVersion := flag.Bool("version", false, "print the version")
	flag.Parse()
	if *showVersion {
		fmt.Println(version)
		return nil
	}

	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // A second signal ends the program at once.
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))

	if flag.NArg() == 0 {
		return standalone.Run(ctx, options, log)
	}
	command := flag.Arg(0)
	if len(os.Args) > 2 || (command != stamp.SidecarCommand && command != stamp.InitCommand) {
		return errors.New("usage: weir-sidecar --limiterd HOST:PORT --upstream HOST:PORT [--listen HOST:PORT] [--service NAME] [--metrics HOST:PORT]")
	}
	settings, err := stamp.DecodeSettings(os.Getenv(stamp.SettingsVariable))
	if err != nil {
		return err
	}
	if command == stamp.InitCommand {
		return pod.Init(ctx, settings, log)
	}
	return pod.Sidecar{Settings: settings, GivenDir: stamp.GivenDir, StateDir: stamp.StateDir, Log: log}.Run(ctx)
}
