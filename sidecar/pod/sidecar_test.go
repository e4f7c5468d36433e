//go:build integration

package pod

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/sidecar/pod/probe"
	"weir.dev/weir/sidecar/pod/stamp"
	"weir.dev/weir/test/podnet"
)

var app = podnet.IPv4.At(appPort)

func TestRequestsAreLimitedAndComeFromTheirClient(t *testing.T) {
	p := newPod(t)
	p.failureTimeout = "10s"
	server, _ := p.startLimiterd("/login")
	p.start()
	eventually(t, "the acknowledgement", func() bool { return len(server.Acks()) == 1 })
	for _, family := range podnet.Families {
		if status, client := get(family.At(appPort), "/login"); status != 200 || client != family.Outside.String() {
			t.Errorf("%s: got %d, and the app saw %q", family.Name, status, client)
		}
	}
	expect(t, 429, app, "/login")
	expect(t, 429, app, "/login", "User-Agent", "kube-probe/1.34", stamp.SecretHeader, p.Secret)
	if status, page := get(podnet.IPv4.At(p.AdminPort), "/metrics"); status != 200 || !strings.Contains(page, "\nweir_") {
		t.Errorf("the metrics gave %d %q", status, page)
	}
}

func TestConnectionToTheProxysOwnPortIsClosed(t *testing.T) {
	p := newPod(t)
	p.start()
	for _, host := range []string{"127.0.0.1", "::1", podnet.IPv4.Pod.String(), podnet.IPv6.Pod.String()} {
		conn, err := net.Dial("tcp", net.JoinHostPort(host, fmt.Sprint(p.ProxyPort)))
		if errors.Is(err, syscall.ECONNRESET) {
			continue // Closed before the dial had returned.
		}
		must(t, err)
		conn.SetDeadline(time.Now().Add(10 * time.Second))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a connection to %s stayed open", conn.RemoteAddr())
		}
		conn.Close()
	}
}

func TestWithoutLimiterdTheLatestKnownPoliciesHold(t *testing.T) {
	p := newPod(t)
	p.stampPolicy("/stamped")
	stop := p.start()
	expect(t, 503, app, "/stamped")
	expect(t, 200, app, "/newer")

	_, stopLimiterd := p.startLimiterd("/newer")
	saved := filepath.Join(p.StateDir, savedFile)
	eventually(t, "the saved policies", func() bool {
		_, err := os.Stat(saved)
		return err == nil
	})
	stop()
	stopLimiterd()
	stop = p.start()
	expect(t, 200, app, "/stamped")
	expect(t, 503, app, "/newer")

	stop()
	must(t, os.Truncate(saved, 0)) // As after a loss of power.
	p.start()
	expect(t, 503, app, "/stamped")
}

func TestPodThatCarriesNoPoliciesWaitsForLimiterd(t *testing.T) {
	p := newPod(t)
	p.give(stamp.AssignmentFile, "")
	background(t, p.Run)
	eventually(t, "the init step to blame limiterd", func() bool {
		err := p.initStep(200 * time.Millisecond)
		if err == nil {
			t.Fatal("the app started with its policies unknown")
		}
		return strings.Contains(err.Error(), string(awaitingLimiterd))
	})
	expect(t, 0, app, "/")
	p.startLimiterd("/login")
	must(t, p.initStep(30*time.Second))
	expect(t, 200, app, "/")
}

func TestNothingStartsOrIsAcknowledgedUntilTheRedirectIsLive(t *testing.T) {
	p := newPod(t)
	server, _ := p.startLimiterd("/login")
	stop := p.start()
	stop()
	eventually(t, "the first stream to end", func() bool { return len(server.Acks()) == 0 })

	// A new sandbox, with the volumes as they were, on a node whose agent is slow.
	podnet.ClearRules(t)
	p.NodeAgent = true
	background(t, p.Run)
	if err := p.initStep(500 * time.Millisecond); err == nil || len(server.Acks()) > 0 {
		t.Fatalf("with no rules, the init step gave %v and limiterd has %v", err, server.Acks())
	}
	must(t, p.Install(nil, quiet))
	must(t, p.initStep(30*time.Second))
	eventually(t, "the acknowledgement", func() bool { return len(server.Acks()) == 1 })
}

func TestProbesGoRoundLimitsForTheKubeletAlone(t *testing.T) {
	const dead = appPort + 1
	p := newPod(t)
	p.stampPolicy("/*")
	p.Probes = map[string]probe.Probe{
		"app/IPv4":       {Kind: probe.HTTP, Port: appPort, Path: "/?only=" + podnet.IPv4.Outside.String()},
		"app/IPv6":       {Kind: probe.HTTP, Port: appPort, Path: "/?only=" + podnet.IPv6.Outside.String()},
		"app/failing":    {Kind: probe.HTTP, Port: appPort, Path: "/?only=nobody"},
		"app/tcp":        {Kind: probe.TCP, Port: appPort},
		"dead/tcp":       {Kind: probe.TCP, Port: dead},
		"dead/lifecycle": {Kind: probe.Hook, Port: dead},
	}
	p.start()
	expect(t, 503, app, "/")
	for _, family := range podnet.Families {
		admin := family.At(p.AdminPort)
		for key, want := range map[string]int{"app/" + family.Name: 200, "app/failing": 401, "app/tcp": 200, "dead/tcp": 503, "dead/lifecycle": 0, "other": 404} {
			expect(t, want, admin, stamp.ProbePrefix+key, stamp.SecretHeader, p.Secret)
			expect(t, 403, admin, stamp.ProbePrefix+key, "User-Agent", "kube-probe/1.34")
			expect(t, 403, admin, stamp.ProbePrefix+key, stamp.SecretHeader, "guess")
		}
	}
}
