//go:build integration

package store

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/test/redistest"
)

// documented returns the ACL rules that docs/redis.md gives for a kind of server.
func documented(t *testing.T, kind string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/redis.md")
	rules := regexp.MustCompile(`(?m)^# On each (?i:` + kind + `).*\nACL SETUSER weir (.*)$`).FindSubmatch(page)
	if err != nil || rules == nil {
		t.Fatalf("the docs give no ACL for %s (%v)", kind, err)
	}
	return string(rules[1])
}

func documentedUser(t *testing.T, kind string) string { return "user weir " + documented(t, kind) }

func TestTheDocumentedACLIsEnoughAndNoMore(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"redis-server", "valkey-server"} {
		server := redistest.StartProgram(t, program, documentedUser(t, "redis"))
		c := sidecarOf(t, Options{URL: "redis://weir:PASSWORD@" + server.Addr})
		useAll := func() error {
			server.Do("FLUSHALL")
			server.Do("SCRIPT FLUSH")
			_, err := c.try(wire.Batch{Charges: []wire.Charge{one}})
			return errors.Join(err, c.store.Check(t.Context()))
		}
		if err := useAll(); err != nil {
			t.Errorf("%s: %v", program, err)
		}
		for _, command := range strings.Split(documented(t, "redis"), " +")[1:] {
			server.Do("ACL SETUSER weir -%s", command)
			if server.Do("SCRIPT FLUSH"); c.store.Check(t.Context()) == nil {
				t.Errorf("%s passes the health check without %s", program, command)
			}
			server.Do("ACL SETUSER weir +%s", command)
		}
	}
}

func TestTheDocumentedACLKeepsJobs(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/defer.md")
	further := regexp.MustCompile("it must allow `(.*)`").FindSubmatch(page)
	if err != nil || further == nil {
		t.Fatalf("the docs give no ACL for deferred requests (%v)", err)
	}
	server := redistest.Start(t, documentedUser(t, "redis")+" "+string(further[1]))
	s, ctx := sidecarOf(t, Options{URL: "redis://weir:PASSWORD@" + server.Addr}).store, t.Context()
	queue := s.Queue("shop", "app/p/orders", nil)
	_, stored := queue.Store(ctx, &snapshot.Defer{MaxPending: 1, MaxPendingBytes: 10}, []wire.Job{{ID: "a", Record: []byte("record")}})
	_, found := s.Queues(ctx, "shop")
	_, _, claimed := queue.Work(ctx, nil, 1)
	_, listed := queue.List(ctx, false, 1)
	_, replayed := queue.Replay(ctx, []string{"a"})
	_, dropped := queue.Drop(ctx, []string{"a"})
	_, measured := queue.Measure(ctx)
	if err := errors.Join(stored, found, claimed, listed, replayed, dropped, measured); err != nil || len(server.Keys()) > 0 {
		t.Errorf("an emptied queue left %q (%v)", server.Keys(), err)
	}
}

// lines hands each line of a log to the test.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func (l lines) expect(t *testing.T, want string) {
	t.Helper()
	select {
	case line := <-l:
		if !strings.Contains(line, want) || strings.Contains(line, "hunter") {
			t.Fatalf("logged %q, want %q and no password", line, want)
		}
	case <-time.After(patience):
		t.Fatalf("logged nothing, want %q", want)
	}
}

func TestARotatedSecretIsUsedWithNoRestart(t *testing.T) {
	t.Parallel()
	server, log := redistest.Start(t, "user weir on >hunter1 ~* +@all"), make(lines, 16)
	dir := writeSecret(t, t.TempDir(), map[string]string{"url": server.URL() + "\n", "username": "weir\n", "password": "hunter1\r\n"})
	c := sidecarOf(t, Options{SecretDir: dir, Log: slog.New(slog.NewTextHandler(log, nil))})
	c.expect(one, wire.Fits, 99)

	writeSecret(t, dir, map[string]string{"password": "hunter2"})
	log.expect(t, "the last one stays in use")
	c.expect(one, wire.Fits, 98)

	server.Do("ACL SETUSER weir >hunter2 <hunter1")
	log.expect(t, "now using the changed Secret")
	server.Do("CLIENT KILL USER weir")
	c.awaitRecovery(t)
	c.expect(one, wire.Fits, 97)
	sidecarOf(t, Options{URL: "redis://weir:hunter1@" + server.Addr}).expectFailure("correct the user and password")
}

// selfSigned returns a certificate for the name cache, which is its own authority.
func selfSigned(t *testing.T) map[string]string {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"cache"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "cache"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	return map[string]string{"ca.crt": text, "tls.crt": text, "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	files, port := selfSigned(t), redistest.FreePort(t)
	dir := writeSecret(t, t.TempDir(), files)
	server := redistest.Start(t, "tls-port "+port, "tls-ca-cert-file "+dir+"/ca.crt", "tls-cert-file "+dir+"/tls.crt", "tls-key-file "+dir+"/tls.key")
	server.Await("PING", "PONG")
	with := func(query string, files map[string]string) *sidecar {
		return sidecarOf(t, Options{URL: "rediss://127.0.0.1:" + port + query, SecretDir: writeSecret(t, t.TempDir(), files), Log: slog.Default()})
	}
	with("?serverName=cache", files).expect(one, wire.Fits, 99)
	with("", files).expectFailure("cannot validate certificate for 127.0.0.1")
	with("?serverName=cache", selfSigned(t)).expectFailure("unknown authority")

	onlyCA := with("?serverName=cache", map[string]string{"ca.crt": files["ca.crt"]})
	onlyCA.expectFailure(port)
	server.Do("CONFIG SET tls-auth-clients no")
	onlyCA.expect(one, wire.Fits, 98)
}
