//go:build integration

package cluster_test

import (
	"context"
	"log/slog"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/limiterd/store"
)

const (
	audience      = "limiterd.test"
	weirNamespace = "default"
	limitID       = 7
)

// world is an API server with a limiterd that watches it.
type world struct {
	kube     client.Client
	signer   jose.Signer
	limiterd string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	ctrllog.SetLogger(logr.Discard())
	server := &envtest.APIServer{Path: program(t, "kube-apiserver")}
	environment := envtest.Environment{
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: &envtest.Etcd{Path: program(t, "etcd")}},
		ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute, UseExistingCluster: new(false),
	}
	api, err := environment.Start()
	must(t, err)
	t.Cleanup(func() { must(t, environment.Stop()) })

	w := &world{}
	w.kube, err = client.New(api, client.Options{})
	must(t, err)
	key, err := keyutil.PrivateKeyFromFile(filepath.Join(server.CertDir, "sa-signer.key"))
	must(t, err)
	w.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, nil)
	must(t, err)

	log := slog.New(slog.DiscardHandler)
	informers, err := cache.New(api, cluster.CacheOptions(weirNamespace))
	must(t, err)
	go func() { _ = informers.Start(t.Context()) }()
	view := cluster.NewView(true)
	must(t, view.Watch(t.Context(), informers, log))
	counters, err := store.Open(store.Options{})
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	w.limiterd = listener.Addr().String()
	go func() {
		defer counters.Close()
		_ = limiterd.NewServer(&cluster.Directory{View: view, Client: w.kube, Audience: audience}, counters, log).Serve(t.Context(), listener)
	}()
	return w
}

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v: run make test-integration", err)
	}
	return path
}

// pod makes a namespace with one pod, labelled as the shop's are.
func (w *world) pod(t *testing.T, namespace, address string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop-0", Labels: map[string]string{"app": "shop"}},
		Spec:       corev1.PodSpec{ServiceAccountName: "runner", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	for _, object := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, accountOf(pod), pod} {
		must(t, w.kube.Create(t.Context(), object))
	}
	pod.Status.PodIP = address
	must(t, w.kube.Status().Update(t.Context(), pod))
	return pod
}

func accountOf(pod *corev1.Pod) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
}

// token asks for what the kubelet would, after any edits.
func (w *world) token(t *testing.T, pod *corev1.Pod, edits ...func(*authenticationv1.TokenRequestSpec)) string {
	t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:      []string{audience},
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	for _, edit := range edits {
		edit(&request.Spec)
	}
	must(t, w.kube.SubResource("token").Create(t.Context(), accountOf(pod), request))
	return request.Status.Token
}

// endingIn signs a token anew with another expiry, as the API server issues none for under ten minutes.
func (w *world) endingIn(t *testing.T, token string, left time.Duration) string {
	t.Helper()
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})
	must(t, err)
	var claims map[string]any
	must(t, parsed.UnsafeClaimsWithoutVerification(&claims))
	start := jwt.NewNumericDate(time.Now().Add(-2 * time.Hour))
	signed, err := jwt.Signed(w.signer).Claims(claims).
		Claims(jwt.Claims{IssuedAt: start, NotBefore: start, Expiry: jwt.NewNumericDate(time.Now().Add(left))}).Serialize()
	must(t, err)
	return signed
}

type stream struct {
	t      *testing.T
	conn   net.Conn
	frames *wire.Reader
}

// connect sends the hello and, without waiting for a word, whatever follows.
func (w *world) connect(t *testing.T, token string, following ...byte) *stream {
	t.Helper()
	conn, err := net.Dial("tcp", w.limiterd)
	must(t, err)
	context.AfterFunc(t.Context(), func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	s := &stream{t, conn, wire.NewReader(conn)}
	s.send(append(wire.Frame(wire.KindHello, wire.Hello{Version: wire.Version, Token: token}), following...))
	return s
}

func (s *stream) send(frame []byte) {
	s.t.Helper()
	_, err := s.conn.Write(frame)
	must(s.t, err)
}

// next returns the next frame of a kind. Only assignments may come before it.
func (s *stream) next(want wire.Kind) []byte {
	s.t.Helper()
	for {
		kind, payload, err := s.frames.Next(wire.MaxDown)
		must(s.t, err)
		if kind == want {
			return payload
		}
		if kind != wire.KindAssignment {
			s.t.Fatalf("got a frame of kind %d, want %d: %s", kind, want, payload)
		}
	}
}

func receive[M wire.Message](s *stream, kind wire.Kind) M {
	s.t.Helper()
	message, err := wire.Decode[M](s.next(kind))
	must(s.t, err)
	return message
}

var chargeOne = (&wire.Batch{Charges: []wire.Charge{{Limit: limitID, Amount: 1, Flags: wire.Last}}}).AppendFrame(nil)

func (s *stream) charge() wire.Answer {
	s.t.Helper()
	s.send(chargeOne)
	var reply wire.Reply
	must(s.t, reply.Decode(s.next(wire.KindReply)))
	if len(reply.Answers) != 1 {
		s.t.Fatalf("got %+v", reply)
	}
	return reply.Answers[0]
}

func TestOnlyAPodsOwnTokenOpensItsSnapshotAndCounters(t *testing.T) {
	w := newWorld(t)
	ours, theirs := w.pod(t, "prod", "192.0.2.1"), w.pod(t, "other", "192.0.2.2")
	shop := service("prod", "shop", "app", "shop")
	shop.Policies = []snapshot.Policy{{Name: "shop", FailureTimeout: time.Minute, Routes: []snapshot.Route{{Limits: []snapshot.Limit{{
		ID: limitID, Counter: 1, Algorithm: snapshot.FixedWindow, Period: time.Hour, Quota: snapshot.Quota{Count: 10, Burst: 10}, Cost: 1,
	}}}}}}
	stored := cluster.EncodeSnapshot(shop, weirNamespace)
	must(t, w.kube.Create(t.Context(), stored))
	good := w.token(t, ours)
	awaitSnapshot := func(s *stream) {
		for len(receive[snapshot.Assignment](s, wire.KindAssignment).Services) == 0 {
		}
	}
	awaitSnapshot(w.connect(t, good))

	for name, test := range map[string]struct{ token, says string }{
		"none":             {"", "token for the audience limiterd.test is required"},
		"not a token":      {"secret", "is required"},
		"cut short":        {good[:len(good)-8] + "AAAAAAAA", "not valid"},
		"expired":          {w.endingIn(t, good, -time.Hour), "expired"},
		"only just so":     {w.endingIn(t, good, -5*time.Second), "expired"},
		"another audience": {w.token(t, ours, func(s *authenticationv1.TokenRequestSpec) { s.Audiences = nil }), "not valid for the audience"},
		"bound to no pod":  {w.token(t, ours, func(s *authenticationv1.TokenRequestSpec) { s.BoundObjectRef = nil }), "not bound to a pod"},
	} {
		t.Run(name, func(t *testing.T) {
			s := w.connect(t, test.token, chargeOne...)
			if kind, payload, err := s.frames.Next(wire.MaxDown); kind != wire.KindRejection || !strings.Contains(string(payload), test.says) {
				t.Errorf("got a frame of kind %d, %s (%v); want a rejection that says %q", kind, payload, err, test.says)
			}
			if kind, _, err := s.frames.Next(wire.MaxDown); err == nil {
				t.Errorf("the stream goes on, with a frame of kind %d", kind)
			}
		})
	}

	t.Run("another namespace's", func(t *testing.T) {
		s := w.connect(t, w.token(t, theirs))
		if got := receive[snapshot.Assignment](s, wire.KindAssignment); len(got.Services) > 0 {
			t.Errorf("it was assigned %+v", got)
		}
		if got := s.charge(); got.Code != wire.Unknown {
			t.Errorf("its charge got %+v", got)
		}
	})

	t.Run("nothing was spent", func(t *testing.T) {
		s := w.connect(t, good)
		awaitSnapshot(s)
		if got := s.charge(); got.Code != wire.Fits || got.Remaining != 9 {
			t.Errorf("the first charge got %+v", got)
		}
	})

	t.Run("a stream is moved before its token ends", func(t *testing.T) {
		w.connect(t, w.endingIn(t, good, 9*time.Second)).next(wire.KindMove)
	})

	t.Run("callers are named", func(t *testing.T) {
		s := w.connect(t, good)
		for _, want := range []wire.Caller{{Addr: addr("192.0.2.2"), Namespace: "other", ServiceAccount: "runner"}, {Addr: addr("192.0.2.3")}} {
			s.send(wire.Frame(wire.KindCaller, wire.Caller{Addr: want.Addr}))
			if got := receive[wire.Caller](s, wire.KindCaller); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	})

	t.Run("a damaged snapshot drops no limit", func(t *testing.T) {
		s := w.connect(t, good)
		awaitSnapshot(s)
		shop.Policies[0].Generation++
		for _, data := range []map[string]string{{"snapshot.json": "{"}, cluster.EncodeSnapshot(shop, weirNamespace).Data} {
			stored.Data = data
			must(t, w.kube.Update(t.Context(), stored))
		}
		if got := receive[snapshot.Assignment](s, wire.KindAssignment); got.Digests()["shop"] != shop.Digest() {
			t.Errorf("the next assignment is %+v", got)
		}
	})

	t.Run("a stream ends with its pod", func(t *testing.T) {
		s := w.connect(t, good)
		awaitSnapshot(s)
		must(t, w.kube.Delete(t.Context(), ours))
		if got := receive[wire.Rejection](s, wire.KindRejection); !strings.Contains(got.Reason, "does not exist") {
			t.Errorf("got %+v", got)
		}
	})
}
