// Weir-operator turns RateLimitPolicies into snapshots and status, and injects the sidecar.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/yaml"

	"weir.dev/weir/controllers"
	"weir.dev/weir/nodeagent"
)

// minLifetime leaves several passes of the operator between a renewal's due time and the expiry.
const minLifetime = 20 * time.Second

var version = "devel"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "weir-operator:", err)
		os.Exit(1)
	}
}

func run() error {
	options := controllers.Options{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	sidecar := &options.Injection
	pflag.StringVar(&options.Namespace, "namespace", "", "the namespace that Weir is installed in")
	pflag.BoolVar(&options.Enforce, "enforce", true, "false makes every sidecar pass everything; limiterd needs the same")
	pflag.DurationVar(&options.CertificateLifetime, "certificate-lifetime", 90*24*time.Hour, "how long a certificate is valid; it is renewed after a third of that")
	pflag.StringVar(&options.RedisSecret, "redis-secret", "", "keep a Secret of this `NAME` with a random password for Redis")
	pflag.StringVar(&sidecar.Image, "image", "", "the image that holds the sidecar")
	pflag.StringVar((*string)(&sidecar.ImagePullPolicy), "image-pull-policy", "", "the sidecar's imagePullPolicy")
	pflag.StringArrayVar(&sidecar.ImagePullSecrets, "image-pull-secret", nil, "a Secret in each pod's namespace to pull the image with; may be repeated")
	pflag.BoolVar(&sidecar.NodeAgent, "node-agent", false, "the node agent is installed")
	pflag.Func("sidecar-resources", "the sidecar's requests and limits, in `JSON`", func(text string) error {
		return yaml.UnmarshalStrict([]byte(text), &sidecar.Resources)
	})
	agentOf := pflag.String("agent-of-node", "", "run as the node agent of this `NODE` instead")
	showVersion := pflag.Bool("version", false, "print the version")
	pflag.Parse()
	switch {
	case *showVersion:
		fmt.Println(version)
		return nil
	case *agentOf == "" && (options.Namespace == "" || sidecar.Image == ""):
		return errors.New("--namespace and --image are required")
	case options.CertificateLifetime < minLifetime:
		return fmt.Errorf("--certificate-lifetime must be at least %s", minLifetime)
	}

	klog.SetSlogLogger(options.Log)
	ctrllog.SetLogger(logr.FromSlogHandler(options.Log.Handler()))
	api, err := rest.InClusterConfig()
	if err != nil {
		return fmt.Errorf("the operator runs only in a pod; install the chart: %w", err)
	}
	// A rollout must not queue behind a client-side limit; the API server does its own queueing.
	api.QPS = -1
	if *agentOf != "" {
		return nodeagent.Run(signals.SetupSignalHandler(), api, *agentOf, options.Log)
	}
	return controllers.Run(signals.SetupSignalHandler(), api, options)
}
