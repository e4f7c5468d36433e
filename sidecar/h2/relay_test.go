package h2_test

import (
	"io"
	"net"
	"runtime"
	"testing"
	"time"
	"weak"

	"golang.org/x/net/http2"

	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/h2"
	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
	"weir.dev/weir/test/rig"
)

// pair returns the test's end and the relay's end of a connection.
func pair(t *testing.T, memory *budget.Budget) (net.Conn, *socket.Conn) {
	t.Helper()
	listener := rig.Listen(t)
	defer listener.Close()
	ours, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ours.Close() })
	_ = ours.SetDeadline(time.Now().Add(rig.Patience))
	theirs, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = theirs.Close() })
	return ours, socket.New(theirs, memory)
}

// greeted returns a link whose client and app have both sent their first words. It can decide no request.
func greeted(t *testing.T, memory *budget.Budget) (l *link.Link, client, app net.Conn) {
	t.Helper()
	client, fromClient := pair(t, memory)
	app, toApp := pair(t, memory)
	_, _ = io.WriteString(client, http2.ClientPreface)
	_ = http2.NewFramer(app, nil).WriteSettings()
	return &link.Link{Client: fromClient, Budget: memory, Dial: func() (*socket.Conn, error) { return toApp, nil }}, client, app
}

func TestConnectionOpensWhileMemoryIsTight(t *testing.T) {
	memory := budget.New(1 << 20)
	if !memory.Open(600<<10) || !memory.Tight() {
		t.Fatal("the budget is not tight")
	}
	l, client, _ := greeted(t, memory)
	go h2.Relay(l)
	if frame, err := http2.NewFramer(nil, client).ReadFrame(); err != nil || frame.Header().Type != http2.FrameSettings {
		t.Fatalf("got %v (%v), want the app's settings", frame, err)
	}
}

// The budget has its price back by then, so nothing would bound the memory of many short connections.
func TestEndedConnectionIsNotKeptInMemory(t *testing.T) {
	l, client, _ := greeted(t, budget.New(1<<20))
	_ = client.Close()
	kept := weak.Make(l)
	h2.Relay(l)
	for deadline := time.Now().Add(3 * time.Second); kept.Value() != nil; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the connection is still in memory")
		}
	}
}
