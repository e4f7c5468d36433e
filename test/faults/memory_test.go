//go:build integration

package faults

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

var (
	soak = flag.Duration("soak", 10*time.Second, "over how long the distinct keys are sent")
	keys = flag.Int("keys", 100_000, "how many distinct keys are sent")
)

// What the webhook gives a sidecar by default.
const memoryLimit, heapLimit = 384 << 20, "GOMEMLIMIT=256MiB"

// process is the real program, so that its memory is its own.
type process struct {
	t    *testing.T
	pid  int
	addr string
}

func startSidecar(t *testing.T, daemon, app string) *process {
	program := filepath.Join(t.TempDir(), "weir-sidecar")
	if out, err := exec.Command("go", "build", "-o", program, "weir.dev/weir/cmd/weir-sidecar").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p := &process{t: t, addr: "127.0.0.1:" + redistest.FreePort(t)}
	command := exec.Command(program, "--limiterd", daemon, "--service", "default/app", "--listen", p.addr, "--upstream", app)
	command.Env, command.Stderr = append(os.Environ(), heapLimit), t.Output()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	p.pid = command.Process.Pid
	rig.Eventually(t, "the sidecar listens", func() bool {
		conn, err := net.Dial("tcp", p.addr)
		return err == nil && conn.Close() == nil
	})
	return p
}

// mebibytes reads VmRSS, or its peak VmHWM.
func (p *process) mebibytes(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	found := regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)
	if found == nil {
		p.t.Fatalf("the sidecar has died (%v)", err)
	}
	kibibytes, _ := strconv.ParseFloat(string(found[1]), 64)
	return kibibytes / 1024
}

// caller is a client of one connection, lean enough to leave the processor to the sidecar.
type caller struct {
	net.Conn
	reader *bufio.Reader
}

func (p *process) dial() caller {
	conn, err := net.Dial("tcp", p.addr)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = conn.Close() })
	return caller{conn, bufio.NewReaderSize(conn, 512)}
}

func (c caller) get(target string) (int, error) {
	_ = c.SetDeadline(time.Now().Add(rig.Patience))
	fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: app\r\n\r\n", target)
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func (p *process) expect(c caller, target string, want int) {
	p.t.Helper()
	if got, err := c.get(target); got != want {
		p.t.Fatalf("%s: got %d (%v), want %d", target, got, err, want)
	}
}

const memoryPolicy = `routes: [
	{name: keys, path: /keys, limits: [{by: [query.k], count: 5, period: 1d}, {by: [query.k], count: 5, period: 1d, scope: Pod}]},
	{name: body, path: /body, limits: [{by: [body.a], count: 5, period: 1d}]},
	{name: held, path: /held, limits: [{algorithm: LeakyBucket, count: 50, period: 1s, maxDelay: 1m}]},
	{name: open, path: /open, limits: [{count: 1000000000, period: 1d}]}]`

// The tests of memory run alone, as they take most of the open files that a process may have.
func TestSidecarIsSmallWhenIdleAndWithAThousandConnections(t *testing.T) {
	r := rig.New(t)
	r.Apply(rig.Policy("p", memoryPolicy))
	p := startSidecar(t, r.Daemon(store.Options{URL: redistest.Start(t).URL()}).Addr, rig.App(t, func(http.ResponseWriter, *http.Request) {}))
	p.expect(p.dial(), "/open", http.StatusOK)
	idle := p.mebibytes("VmRSS")
	var callers []caller
	for range 1000 {
		callers = append(callers, p.dial())
	}
	for range 10 {
		for _, c := range callers {
			p.expect(c, "/open", http.StatusOK)
		}
	}
	busy := p.mebibytes("VmHWM")
	if t.Logf("%.1f MiB idle, %.1f MiB with 1,000 connections", idle, busy); idle > 15 || busy > 40 {
		t.Error("want at most 15 and 40")
	}
}

func TestSidecarOutlastsConnectionsSlowClientsAndAFloodOfKeys(t *testing.T) {
	r := rig.New(t)
	neighbour := strings.Replace(rig.Policy("p", memoryPolicy), "{name: p}", "{name: p, namespace: other}", 1)
	r.Apply(rig.Policy("p", memoryPolicy), neighbour)
	// The chart's settings. The cap on new keys shrinks with a short run, so that each run passes it.
	redis := redistest.Start(t, "maxmemory 512mb", "maxmemory-policy noeviction")
	maxKeys := min(store.DefaultMaxKeys, *keys/4)
	daemon := r.Daemon(store.Options{URL: redis.URL(), MaxKeys: uint32(maxKeys)})
	large := make([]byte, 16<<20)
	app := rig.App(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/large" {
			_, _ = w.Write(large)
		}
	})
	p := startSidecar(t, daemon.Addr, app)
	flooders := make([]caller, 32)
	for i := range flooders {
		flooders[i] = p.dial()
	}
	p.besiege()

	samples := p.flood(flooders)
	early, late := slices.Max(samples[len(samples)/4:len(samples)/2]), slices.Max(samples[len(samples)*3/4:])
	peak, stored := p.mebibytes("VmHWM"), strings.Fields(regexp.MustCompile(`used_memory_human:\S+`).FindString(redis.Do("INFO memory")))
	records := 0
	for _, hash := range redis.Keys() {
		fields, _ := strconv.Atoi(redis.Do("HLEN %s", hash))
		records += fields
	}
	t.Logf("%.0f MiB in the second quarter, %.0f in the last, %.0f at most; Redis has %d records, %s", early, late, peak, records, stored)
	if peak > memoryLimit>>20 {
		t.Errorf("the sidecar went over its limit of %d MiB", memoryLimit>>20)
	}
	// A short run is over before the heap has reached its working size.
	if *soak >= 5*time.Minute && late > 1.1*early {
		t.Error("the sidecar's memory keeps growing")
	}
	if records < maxKeys || records > maxKeys+100 {
		t.Errorf("the flood left %d records in Redis, with a cap of %d", records, maxKeys)
	}

	other := r.SidecarOf("other/app", app, daemon.Addr)
	for client, want := rig.NewClient(t, rig.HTTP1, other.Addr), 4; want >= 0; want-- {
		if got := client.Get("/keys?k=1").Header.Get("X-RateLimit-Remaining"); got != strconv.Itoa(want) || other.Metric("weir_sidecar_crowded_requests_total") > 0 {
			t.Fatalf("another namespace has %s left, want %d from the store", got, want)
		}
	}
}

// besiege opens 10,000 connections. Half have been used, and others are as slow and greedy as they can be.
func (p *process) besiege() {
	greedy := []string{
		"GET /open HTTP/1.1\r\nCookie: " + strings.Repeat("c", 60<<10),
		"POST /body HTTP/1.1\r\nHost: app\r\nContent-Length: 1048576\r\n\r\n" + strings.Repeat(" ", 500<<10),
		"GET /large HTTP/1.1\r\nHost: app\r\n\r\n",
		"GET /held HTTP/1.1\r\nHost: app\r\n\r\n",
	}
	for i := range 10_000 {
		switch c := p.dial(); {
		case i < 5000:
			p.expect(c, "/open", http.StatusOK)
		case i >= 8000:
			_ = c.Conn.(*net.TCPConn).SetReadBuffer(4096)
			go func() { _, _ = io.WriteString(c, greedy[i%len(greedy)]) }()
		}
	}
}

// flood sends the distinct keys at an even pace, and returns samples of the sidecar's memory.
func (p *process) flood(callers []caller) (samples []float64) {
	const steps = 100
	var next atomic.Int64
	start := time.Now()
	for step := 1; step <= steps; step++ {
		var sending sync.WaitGroup
		for _, c := range callers {
			sending.Go(func() {
				for next.Load() < int64(*keys*step/steps) {
					if status, err := c.get("/keys?k=" + strconv.FormatInt(next.Add(1), 10)); status != http.StatusOK {
						p.t.Errorf("a new key got %d (%v)", status, err)
						return
					}
				}
			})
		}
		if sending.Wait(); p.t.Failed() {
			p.t.FailNow()
		}
		time.Sleep(time.Until(start.Add(*soak * time.Duration(step) / steps)))
		samples = append(samples, p.mebibytes("VmRSS"))
	}
	return samples
}
