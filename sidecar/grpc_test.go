package sidecar_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"weir.dev/weir/test/rig"
)

// grpcApp echoes each message of any call as often as the call's "times" says, and fails the methods named Fail.
func grpcApp(t *testing.T) string {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		_ = stream.SetHeader(metadata.Pairs("began", method))
		var all string
		for message := new(wrapperspb.StringValue); stream.RecvMsg(message) == nil; all += message.Value {
			for range metadata.ValueFromIncomingContext(stream.Context(), "times") {
				_ = stream.SendMsg(message)
			}
		}
		stream.SetTrailer(metadata.Pairs("length", fmt.Sprint(len(all)), "raw-bin", "\x00\xff"))
		if strings.HasSuffix(method, "/Fail") {
			return status.Error(codes.Unauthenticated, "no: 不行")
		}
		return stream.SendMsg(wrapperspb.String(all))
	}))
	listener := rig.Listen(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func grpcClient(t *testing.T, address string) *grpc.ClientConn {
	client, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// call returns all that a caller can see of a call. It waits for each echo before it sends on.
func call(ctx context.Context, client *grpc.ClientConn, method string, times int, messages ...string) string {
	for range times {
		ctx = metadata.AppendToOutgoingContext(ctx, "times", "1")
	}
	stream, err := client.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err.Error()
	}
	var seen []string
	receive := func() error {
		reply := new(wrapperspb.StringValue)
		err := stream.RecvMsg(reply)
		seen = append(seen, digest(strings.NewReader(reply.Value)))
		return err
	}
	for _, message := range messages {
		_ = stream.SendMsg(wrapperspb.String(message))
		for range times {
			_ = receive()
		}
	}
	for _ = stream.CloseSend(); err == nil; {
		err = receive()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	header, _ := stream.Header()
	return fmt.Sprint(status.Code(err), " ", status.Convert(err).Message(), header["began"], stream.Trailer()["length"], stream.Trailer()["raw-bin"], seen)
}

func TestEveryKindOfGRPCCallIsTheSameThroughTheSidecar(t *testing.T) {
	t.Parallel()
	app := grpcApp(t)
	_, limited := rig.Front(t, app, roomy)
	_, unlimited := rig.Front(t, app)
	direct, large := grpcClient(t, app), strings.Repeat("x", 1<<20)
	for _, sidecar := range []*rig.Sidecar{limited, unlimited} {
		client := grpcClient(t, sidecar.Addr)
		for kind, c := range map[string]struct {
			method   string
			times    int
			messages []string
		}{
			"unary":            {"/s.S/Do", 0, []string{"a"}},
			"server streaming": {"/s.S/Do", 20, []string{large}},
			"client streaming": {"/s.S/Do", 0, []string{"a", large, "", large}},
			"both streaming":   {"/s.S/Do", 1, []string{"a", large, "b"}},
			"failing":          {"/s.S/Fail", 0, []string{"a"}},
			"failing late":     {"/s.S/Fail", 2, []string{"a"}},
		} {
			want := call(t.Context(), direct, c.method, c.times, c.messages...)
			if got := call(t.Context(), client, c.method, c.times, c.messages...); got != want || !strings.Contains(got, c.method) {
				t.Errorf("%s: got %s, want %s", kind, got, want)
			}
		}
	}
	if got := limited.Metric(passedByRoomy); got != 6 {
		t.Errorf("6 calls counted as %v", got)
	}
}

func TestGRPCCallsAreCountedByCodeAndRefusedInKind(t *testing.T) {
	t.Parallel()
	app := grpcApp(t)
	_, sidecar := rig.Front(t, app, rig.Policy("auth", `refusal: {status: 200, body: "慢一点 100%"},
		routes: [{name: all, limits: [{count: 2, period: 1h, countOnly: [grpc-16]}]}]`))
	client := grpcClient(t, sidecar.Addr)
	for i, step := range [][2]string{{"Do", "OK"}, {"Do", "OK"}, {"Fail", "Unauth"}, {"Do", "OK"}, {"Fail", "Unauth"}, {"Do", "ResourceExhausted 慢一点 100%"}} {
		if got := call(t.Context(), client, "/s.S/"+step[0], i%2, "a"); !strings.HasPrefix(got, step[1]) {
			t.Fatalf("call %d: got %s, want %s", i, got, step[1])
		}
	}
}

func TestNoGRPCCallFailsWhileAPolicyComesAndGoes(t *testing.T) {
	t.Parallel()
	app := grpcApp(t)
	r, sidecar := rig.Front(t, app)
	client := grpcClient(t, sidecar.Addr)
	var calls atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for ; !stop.Load(); calls.Add(1) {
				if got := call(t.Context(), client, "/s.S/Do", 1, "a"); !strings.HasPrefix(got, "OK") {
					t.Error(got)
				}
			}
		})
	}
	for _, policies := range [][]string{nil, {roomy}, nil, {roomy}} {
		r.Apply(policies...)
		before := calls.Load()
		rig.Eventually(t, "calls go on", func() bool { return calls.Load() > before+50 })
	}
	stop.Store(true)
	callers.Wait()
	if sidecar.Metric(passedByRoomy) < 40 {
		t.Errorf("of the last 50 calls, %v were counted", sidecar.Metric(passedByRoomy))
	}
}
