// Package redistest runs real Redis servers for tests, on loopback, until the test ends.
package redistest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const patience = 30 * time.Second

// Server is one server process.
type Server struct {
	Addr string
	Port string

	t       testing.TB
	program string
	dir     string
	args    []string
	process *exec.Cmd
}

// Start runs redis-server with the given lines of configuration, such as "maxmemory 2mb".
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return StartProgram(t, "redis-server", config...)
}

// StartProgram is Start for another server that reads Redis's configuration, such as valkey-server.
func StartProgram(t testing.TB, program string, config ...string) *Server {
	t.Helper()
	s := &Server{t: t, program: program, dir: t.TempDir(), Port: FreePort(t)}
	s.Addr = "127.0.0.1:" + s.Port
	text := strings.Join(append([]string{"bind 127.0.0.1", "port " + s.Port, "logfile log"}, config...), "\n")
	s.args = []string{filepath.Join(s.dir, "redis.conf")}
	if strings.Contains(text, "sentinel monitor") {
		s.args = append(s.args, "--sentinel")
	} else {
		s.args = append(s.args, "--save", "", "--repl-diskless-sync-delay", "0")
	}
	if err := os.WriteFile(s.args[0], []byte(text+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// FreePort returns a port that nothing listens on. Until the test ends, a connection stays
// open on it, so that the system offers it to nobody else.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// URL is the server's address as limiterd takes it.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Restart kills the server if it runs, and starts it on the same port and folder.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	process := exec.Command(s.program, s.args...)
	process.Dir, process.Stderr = s.dir, os.Stderr
	if err := process.Start(); err != nil {
		s.t.Fatalf("cannot start %s: %v; run make setup", s.program, err)
	}
	s.process = process
	Eventually(s.t, func() error {
		conn, err := net.Dial("tcp", s.Addr)
		if err != nil {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			return fmt.Errorf("%w\n%s", err, log)
		}
		return conn.Close()
	})
}

// Kill ends the server with no chance to save.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Signal sends a signal, such as SIGSTOP to freeze the server and SIGCONT to thaw it.
func (s *Server) Signal(signal os.Signal) {
	s.t.Helper()
	if err := s.process.Process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

// Do runs a command, its words split at spaces, as the default user. It returns the reply as text.
func (s *Server) Do(format string, args ...any) string {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: patience})
	defer client.Close()
	var words []any
	for word := range strings.FieldsSeq(fmt.Sprintf(format, args...)) {
		words = append(words, word)
	}
	reply, err := client.Do(context.Background(), words...).Result()
	if err != nil {
		s.t.Fatalf("%v: %v", words, err)
	}
	return fmt.Sprint(reply)
}

// Keys returns the names of all the server's keys.
func (s *Server) Keys() []string {
	s.t.Helper()
	return strings.Fields(strings.Trim(s.Do("KEYS *"), "[]"))
}

// Await repeats a command until its reply holds want.
func (s *Server) Await(command, want string) {
	s.t.Helper()
	Eventually(s.t, func() error {
		if reply := s.Do("%s", command); !strings.Contains(reply, want) {
			return fmt.Errorf("%s does not say %q:\n%s", command, want, reply)
		}
		return nil
	})
}

// Eventually repeats try until it succeeds, and fails the test if that takes too long.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
