//go:build e2e

// Package e2e tests Weir on a real cluster; hack/e2e sets one up and runs it.
//
// Each test works in a namespace of its own and calls t.Parallel. A test that disturbs
// Weir itself leaves that call out, which makes it run alone, and puts Weir back as it was.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"weir.dev/weir/api/v1alpha1"
)

const (
	// repoRoot is relative to this folder, in which the tests run.
	repoRoot        = "../.."
	systemNamespace = "weir-system"
	release         = "weir"
)

var (
	kubeconfig = flag.String("cluster", "", "kubeconfig of the cluster to test on; Weir is installed and uninstalled there")
	weirImage  = flag.String("weir-image", "", "Weir's image")
	appImage   = flag.String("app-image", "", "an image with testapp at /testapp")
	redisImage = flag.String("redis-image", "", "Redis's image, if not the chart's default")

	kube      client.Client
	clientset *kubernetes.Clientset
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := setUp(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func setUp() error {
	if *kubeconfig == "" || *weirImage == "" || *appImage == "" {
		return errors.New("these tests need -cluster, -weir-image and -app-image: run them with 'make e2e'")
	}
	ctrllog.SetLogger(logr.Discard())
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	if kube, err = client.New(config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if clientset, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	return installChart()
}

// installChart installs or upgrades Weir, with the given values (NAME=VALUE) and no
// others from before, and waits until only pods of that revision are left.
func installChart(values ...string) error {
	if _, err := run("", "helm", append([]string{"upgrade", "--install", "--create-namespace", "--reset-values"}, chartArgs(values...)...)...); err != nil {
		return err
	}
	return awaitWeir()
}

func chartArgs(values ...string) []string {
	args := []string{release, repoRoot + "/charts/weir", "--namespace", systemNamespace, "--set", "image=" + *weirImage}
	if *redisImage != "" {
		args = append(args, "--set", "redis.image="+*redisImage)
	}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return args
}

// awaitWeir waits for Weir's pods, and then for the route to its webhooks, which lags a little behind them.
func awaitWeir() error {
	if err := awaitRollouts(context.Background(), systemNamespace); err != nil {
		return err
	}
	return await("the webhooks", func() error {
		_, err := run(plainPolicy("trial", 1, "1s"), "kubectl", "create", "--namespace", systemNamespace, "--dry-run=server", "--filename=-")
		return err
	})
}

// upgradeChart sets the values until the test ends. Only a test that runs alone may call it.
func upgradeChart(t *testing.T, values ...string) {
	t.Helper()
	t.Cleanup(func() { must(t, installChart()) })
	must(t, installChart(values...))
}

// run runs kubectl or helm against the test cluster, and returns its standard output.
func run(stdin, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+*kubeconfig)
	command.Stdin = strings.NewReader(stdin)
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, out, &stderr)
	}
	return string(out), err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
