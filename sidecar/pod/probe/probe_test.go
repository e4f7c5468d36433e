package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
)

var loopback = Target{
	Addr:      netip.MustParseAddr("127.0.0.1"),
	UserAgent: "kube-probe/1.34",
	Dial: func(ctx context.Context, port uint16) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	},
}

func portOf(listener net.Listener) uint16 { return listener.Addr().(*net.TCPAddr).AddrPort().Port() }

func newApp(t *testing.T, start func(*httptest.Server)) uint16 {
	mux := http.NewServeMux()
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.PathValue("code"))
		w.WriteHeader(code)
	})
	mux.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
	})
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	mux.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "5") })
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 1<<10))
		}
	})
	mux.HandleFunc("/expect", func(_ http.ResponseWriter, r *http.Request) {
		got := fmt.Sprint(r.ProtoMajor, r.Host == "shop.example", r.Header["User-Agent"], r.Header["Accept"], r.Header["Authorization"], r.Header["Accept-Encoding"])
		if want := r.FormValue("want"); got != want {
			t.Errorf("the app received %s, want %s", got, want)
		}
	})
	app := httptest.NewUnstartedServer(mux)
	app.Config.Protocols = new(http.Protocols)
	app.Config.Protocols.SetHTTP1(true)
	app.Config.Protocols.SetUnencryptedHTTP2(true)
	start(app)
	t.Cleanup(app.Close)
	return portOf(app.Listener)
}

func newGRPCApp(t *testing.T) uint16 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, statuses := grpc.NewServer(), health.NewServer()
	statuses.SetServingStatus("up", healthpb.HealthCheckResponse_SERVING)
	statuses.SetServingStatus("down", healthpb.HealthCheckResponse_NOT_SERVING)
	statuses.SetServingStatus("unsure", healthpb.HealthCheckResponse_UNKNOWN)
	healthpb.RegisterHealthServer(server, statuses)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return portOf(listener)
}

func TestProbesGiveTheKubeletsVerdict(t *testing.T) {
	const fails, closed = 0, 1 // Port 1 has no listener.
	plain, secure, rpc := newApp(t, (*httptest.Server).Start), newApp(t, (*httptest.Server).StartTLS), newGRPCApp(t)
	custom := http.Header{"Host": {"shop.example"}, "User-Agent": {"mine"}, "Accept": {""}, "Authorization": {"secret"}}
	for name, test := range map[string]struct {
		probe Probe
		want  int
	}{
		"TCP":                       {Probe{Kind: TCP, Port: plain}, 200},
		"TCP, app dead":             {Probe{Kind: TCP, Port: closed}, fails},
		"healthy":                   {Probe{Kind: HTTP, Port: plain, Path: "/status/204"}, 204},
		"unhealthy":                 {Probe{Kind: HTTP, Port: plain, Path: "/status/500"}, 500},
		"path with no slash":        {Probe{Kind: HTTP, Port: plain, Path: "status/201"}, 201},
		"app dead":                  {Probe{Kind: HTTP, Port: closed}, fails},
		"self-signed":               {Probe{Kind: HTTP, Port: secure, TLS: true, Path: "/status/200"}, 200},
		"TLS to a plain port":       {Probe{Kind: HTTP, Port: plain, TLS: true, Path: "/status/200"}, fails},
		"redirect":                  {Probe{Kind: HTTP, Port: plain, Path: "/redirect?to=/status/503"}, 503},
		"redirect to another port":  {Probe{Kind: HTTP, Port: plain, Path: fmt.Sprintf("/redirect?to=https://127.0.0.1:%d/status/418", secure)}, 418},
		"redirect to another host":  {Probe{Kind: HTTP, Port: plain, Path: "/redirect?to=http://elsewhere.invalid/"}, 302},
		"redirect loop":             {Probe{Kind: HTTP, Port: plain, Path: "/loop"}, fails},
		"body cut short":            {Probe{Kind: HTTP, Port: plain, Path: "/cut"}, fails},
		"endless body":              {Probe{Kind: HTTP, Port: plain, Path: "/endless"}, 200},
		"the kubelet's headers":     {Probe{Kind: HTTP, Port: plain, Path: "/expect?want=1+false+[kube-probe/1.34]+[*/*]+[]+[]"}, 200},
		"the pod's headers":         {Probe{Kind: HTTP, Port: plain, Header: custom, Path: "/expect?want=1+true+[mine]+[]+[secret]+[]"}, 200},
		"HTTP/2":                    {Probe{Kind: HTTP, Port: plain, HTTP2: true, Path: "/expect?want=2+false+[kube-probe/1.34]+[*/*]+[]+[]"}, 200},
		"hook, TLS to a plain port": {Probe{Kind: Hook, Port: plain, TLS: true, Header: custom, Path: "/expect?want=1+true+[mine]+[]+[]+[]"}, 200},
		"gRPC":                      {Probe{Kind: GRPC, Port: rpc}, 200},
		"gRPC, service serving":     {Probe{Kind: GRPC, Port: rpc, Service: "up"}, 200},
		"gRPC, service not serving": {Probe{Kind: GRPC, Port: rpc, Service: "down"}, fails},
		"gRPC, status unknown":      {Probe{Kind: GRPC, Port: rpc, Service: "unsure"}, fails},
		"gRPC, no such service":     {Probe{Kind: GRPC, Port: rpc, Service: "other"}, fails},
		"gRPC to an app without it": {Probe{Kind: GRPC, Port: plain}, fails},
	} {
		got, err := test.probe.Run(t.Context(), loopback)
		if err != nil {
			got = fails
		}
		if got != test.want {
			t.Errorf("%s: got %d (%v), want %d", name, got, err, test.want)
		}
	}
}

func FuzzHealthAnswerReadsAsInProtobuf(f *testing.F) {
	f.Add([]byte{8, 1})
	f.Add([]byte{8, 1, 18, 1, 'x', 8, 2})
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _ = servingStatus(message)
		var want healthpb.HealthCheckResponse
		if len(message) > 255 || proto.Unmarshal(message, &want) != nil {
			return
		}
		got, err := servingStatus(append([]byte{0, 0, 0, 0, byte(len(message))}, message...))
		if err != nil || int32(got) != int32(want.Status) {
			t.Errorf("got %d (%v), want %d", got, err, want.Status)
		}
	})
}
