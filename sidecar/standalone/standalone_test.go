package standalone

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/files"
	"weir.dev/weir/limiterd/store"
)

const policy = `{apiVersion: weir.dev/v1alpha1, kind: RateLimitPolicy, metadata: {name: shop},
  spec: {targetRefs: [{name: shop}, {name: other}], failureTimeout: 10s, routes: [{name: all, limits: [{count: 1, period: 1h}]}]}}`

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestListensOnlyOnceItCanDecide(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(file, []byte(policy), 0o600))
	directory, err := files.Open([]string{file}, quiet)
	must(t, err)
	counters, err := store.Open(store.Options{})
	must(t, err)
	defer counters.Close()
	app := httptest.NewServer(http.NotFoundHandler())
	defer app.Close()
	streams, free, metrics := listen(t), listen(t), listen(t)
	free.Close()
	metrics.Close()
	options := Options{
		Limiterd: streams.Addr().String(), Service: "shop",
		Listen: free.Addr().String(), Upstream: app.Listener.Addr().String(), Metrics: metrics.Addr().String(),
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() {
		if err := Run(ctx, options, quiet); err != nil {
			t.Error(err)
		}
	})
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	status := func(url string) int {
		response, err := client.Get(url)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	time.Sleep(200 * time.Millisecond)
	if early, err := net.Dial("tcp", options.Listen); err == nil {
		early.Close()
		t.Fatal("it listens before limiterd has answered")
	}

	running.Go(func() { _ = limiterd.NewServer(directory, counters, quiet).Serve(ctx, streams) })
	first := 0
	for deadline := time.Now().Add(30 * time.Second); first == 0 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		first = status("http://" + options.Listen)
	}
	if second := status("http://" + options.Listen); first != 404 || second != 429 {
		t.Errorf("got %d and %d, want the app's 404 and then 429", first, second)
	}
	if got := status("http://" + options.Metrics + "/metrics"); got != 200 {
		t.Errorf("the metrics gave %d", got)
	}
}

func TestBadFlagsAreRefusedAtOnce(t *testing.T) {
	const daemon = "127.0.0.1:1"
	for options, want := range map[Options]string{
		{Upstream: "localhost:3000"}:                                    "--limiterd HOST:PORT is required",
		{Limiterd: "localhost", Upstream: "localhost:3000"}:             `--limiterd "localhost" is not HOST:PORT`,
		{Limiterd: daemon}:                                              "--upstream HOST:PORT is required",
		{Limiterd: daemon, Upstream: "http://localhost:3000"}:           "no scheme or path",
		{Limiterd: daemon, Upstream: "localhost:3000", Listen: ":3000"}: "leads back to --listen",
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if err := Run(ctx, options, quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", options, err, want)
		}
		cancel()
	}
}
