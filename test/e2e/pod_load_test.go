//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/test/e2e/traffic"
)

// It runs alone because it takes all of a small machine.
func TestPodBearsOneClientsConnections(t *testing.T) {
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 1).create()
	ns.apply(plainPolicy("shop", 1_000_000, "1h"))
	client := ns.caller("client")
	ns.awaitRollouts()
	ns.awaitEnforced()
	before := lives(shop.pods())

	if runsOnTheNode(t) {
		holdConnections(t, shop)
	}

	// A minute's worth at 2,000 a second, as fast as they go, in parts that each fit the harness's patience.
	const connections, parts = 2000 * 60, 4
	var took time.Duration
	for range parts {
		result := client.send(traffic.Plan{URLs: shop.podURLs("/limited"), Count: connections / parts, Workers: 32, NewConnections: true})
		ns.expect(result, statuses{200: connections / parts})
		took += result.Took
	}
	t.Logf("%.0f new connections a second", connections/took.Seconds())
	if after := lives(shop.pods()); !maps.Equal(before, after) {
		t.Errorf("restarts went from %v to %v", before, after)
	}
}

// holdConnections opens 10,000, or as many as this machine's limit on open files lets the sidecar have, and uses each twice.
func holdConnections(t *testing.T, a *app) {
	var files syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	pod := a.pods()[0]
	logMemory := func(open int) {
		metrics := containerRuntime(t, "tasks", "metrics", strings.TrimPrefix(pod.Status.InitContainerStatuses[0].ContainerID, "containerd://"))
		for line := range strings.Lines(metrics) {
			if strings.HasPrefix(line, "memory.usage") {
				t.Logf("with %d connections, the sidecar's container has %s", open, strings.Fields(line))
			}
		}
	}
	use := func(conn net.Conn) {
		conn.SetDeadline(time.Now().Add(patience))
		_, err := fmt.Fprint(conn, "GET /limited HTTP/1.1\r\nHost: shop\r\n\r\n")
		must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		defer response.Body.Close()
		if _, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("got %s (%v)", response.Status, err)
		}
	}
	logMemory(0)
	open := make([]net.Conn, min(10_000, (files.Max-200)/2))
	for i := range open {
		conn, err := net.Dial("tcp", net.JoinHostPort(pod.Status.PodIP, "8080"))
		must(t, err)
		defer conn.Close()
		open[i] = conn
		use(conn)
	}
	for _, conn := range open {
		use(conn)
	}
	logMemory(len(open))
}
