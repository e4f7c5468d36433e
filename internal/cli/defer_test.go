//go:build integration

package cli

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

func TestDeferNeedsRedisForAnyAppButTheEcho(t *testing.T) {
	t.Parallel()
	status, _, stderr := invoke(t, "weir", "run", "-f", sample("delayed-retry"), "--listen", "127.0.0.1:0", "--upstream", "127.0.0.1:1")
	if status != 1 || !strings.Contains(stderr, "--redis") {
		t.Errorf("got %d: %s", status, stderr)
	}
	if got := start(t, "-f", sample("delayed-retry")).from(firstAddress).send("POST /callbacks/1").status; got != http.StatusAccepted {
		t.Errorf("with the echo app, got %d", got)
	}
}

func TestSampleDelayedRetry(t *testing.T) {
	t.Parallel()
	attempts := make(chan time.Time, 10)
	app := rig.App(t, func(w http.ResponseWriter, _ *http.Request) {
		if attempts <- time.Now(); len(attempts) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	c, sent := start(t, "-f", sample("delayed-retry"), "--upstream", app, "--redis", redistest.Start(t).URL()).from(firstAddress), time.Now()
	if got := c.send("POST /callbacks/1").status; got != http.StatusAccepted || len(attempts) > 0 {
		t.Fatalf("got %d, after %d attempts", got, len(attempts))
	}
	eventually(t, "a second attempt", func() bool { return len(attempts) == 2 })
	if first, second := <-attempts, <-attempts; first.Sub(sent) < 5*time.Second || second.Sub(first) < 10*time.Second {
		t.Errorf("the attempts came after %v and %v", first.Sub(sent), second.Sub(sent))
	}
}

func TestSampleAbsorbBursts(t *testing.T) {
	t.Parallel()
	const burst, perSecond = 300, 50
	var arrived atomic.Int64
	sent := time.Now()
	app := rig.App(t, func(http.ResponseWriter, *http.Request) {
		if n := arrived.Add(1); time.Since(sent) < time.Duration((n-1)/perSecond)*time.Second {
			t.Errorf("request %d arrived after only %v", n, time.Since(sent))
		}
	})
	c := start(t, "-f", sample("absorb-bursts"), "--upstream", app, "--redis", redistest.Start(t).URL()).from(firstAddress)
	for i := range burst {
		if got := c.send(fmt.Sprint("POST /hooks/", i)).status; got != http.StatusOK && got != http.StatusAccepted {
			t.Fatalf("got %d", got)
		}
	}
	eventually(t, "the whole burst", func() bool { return arrived.Load() == burst })
}
