package limiterd_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/rig"
)

const (
	// Every namespace has these limits, and so the same names for its counters.
	windowLimit, bucketLimit, slidingLimit, slotsLimit = 1, 2, 3, 4
	// neighboursLimit is only in the assignment of pods named neighbour.
	neighboursLimit = 5
	allowance       = 1_000_000_000
)

// trusting takes a token of the form NAMESPACE/POD at its word.
type trusting struct{}

func (trusting) Identify(_ context.Context, hello wire.Hello) (limiterd.Peer, error) {
	namespace, pod, found := strings.Cut(hello.Token, "/")
	if !found {
		return limiterd.Peer{}, errors.New("no such pod")
	}
	return limiterd.Peer{Namespace: namespace, Pod: pod, UID: hello.Token}, nil
}

func (trusting) Follow(ctx context.Context, peer limiterd.Peer, send func(snapshot.Assignment) error) error {
	var limits []snapshot.Limit
	for id, algorithm := range map[uint64]snapshot.Algorithm{
		windowLimit: snapshot.FixedWindow, bucketLimit: snapshot.TokenBucket, slidingLimit: snapshot.SlidingWindow,
		slotsLimit: snapshot.Concurrency, neighboursLimit: snapshot.FixedWindow,
	} {
		if id != neighboursLimit || peer.Pod == "neighbour" {
			limits = append(limits, snapshot.Limit{
				ID: id, Counter: id, Algorithm: algorithm, Period: 24 * time.Hour, Cost: 1, LeasePool: 1000,
				Quota: snapshot.Quota{Count: allowance, Burst: allowance},
			})
		}
	}
	policy := snapshot.Policy{FailureTimeout: 3 * time.Second, Routes: []snapshot.Route{{Limits: limits}}}
	err := send(snapshot.Assignment{Services: []snapshot.Service{{Namespace: peer.Namespace, Name: "app", Policies: []snapshot.Policy{policy}}}})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func (trusting) Caller(netip.Addr) wire.Caller { return wire.Caller{} }

// target is a limiterd for peers that speak the protocol by hand.
type target struct {
	*limiterd.Server
	address string
}

func startTarget(t testing.TB) target {
	counters, err := store.Open(store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	listener, server := rig.Listen(t), limiterd.NewServer(trusting{}, counters, slog.New(slog.DiscardHandler))
	served, ctx := make(chan error), t.Context()
	go func() { served <- server.Serve(ctx, listener) }()
	t.Cleanup(func() {
		if err := errors.Join(<-served, counters.Close()); err != nil {
			t.Error(err)
		}
	})
	return target{server, listener.Addr().String()}
}

type handPeer struct {
	*net.TCPConn
	t      testing.TB
	frames *wire.Reader
}

func (d target) dial(t testing.TB) *handPeer {
	t.Helper()
	conn, err := net.Dial("tcp", d.address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(2 * rig.Patience))
	return &handPeer{conn.(*net.TCPConn), t, wire.NewReader(conn)}
}

func helloOf(token string) []byte {
	return wire.Frame(wire.KindHello, wire.Hello{Version: wire.Version, Token: token})
}

// join returns once the pod has its assignment.
func (d target) join(t testing.TB, token string) *handPeer {
	t.Helper()
	p := d.dial(t)
	p.ask(helloOf(token), wire.KindAssignment)
	return p
}

func (p *handPeer) ask(frame []byte, want wire.Kind) []byte {
	p.t.Helper()
	_, _ = p.Write(frame)
	kind, payload, err := p.frames.Next(wire.MaxDown)
	if err != nil || kind != want {
		p.t.Fatalf("got a frame of kind %d, %q (%v); want kind %d", kind, payload, err, want)
	}
	return payload
}

func (p *handPeer) decide(batch wire.Batch) []wire.Answer {
	p.t.Helper()
	var reply wire.Reply
	if err := reply.Decode(p.ask(batch.AppendFrame(nil), wire.KindReply)); err != nil || reply.Failed {
		p.t.Fatalf("got %+v (%v)", reply, err)
	}
	return reply.Answers
}

// expectUsed charges one, and expects that to bring the counter to used.
func (p *handPeer) expectUsed(limit uint64, used int64) {
	p.t.Helper()
	got := p.decide(wire.Batch{Charges: []wire.Charge{{Limit: limit, Amount: 1, Flags: wire.Last}}})[0]
	if got.Code != wire.Fits || got.Remaining != allowance-used {
		p.t.Fatalf("got %+v, want %d used", got, used)
	}
}

// expectEnd reads until limiterd ends the stream.
func (p *handPeer) expectEnd() {
	p.t.Helper()
	if _, err := io.Copy(io.Discard, p); errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatal("limiterd kept the stream")
	}
}
