package limiterd_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/test/rig"
)

func frameHeader(kind wire.Kind, size uint32) []byte {
	return binary.LittleEndian.AppendUint32([]byte{byte(kind)}, size)
}

// forgery refunds and leases all that it can of a limit.
func forgery(limit uint64) wire.Batch {
	return wire.Batch{
		Settlements: []wire.Settlement{{Charge: wire.Charge{Limit: limit}, Reserved: snapshot.MaxCount, Receipt: 1 << 53}},
		Charges:     []wire.Charge{{Limit: limit, Amount: allowance, Flags: wire.Lease | wire.Last}},
	}
}

var (
	callerQuestion = wire.Frame(wire.KindCaller, wire.Caller{Addr: netip.MustParseAddr("192.0.2.1")})
	plainReport    = wire.Frame(wire.KindReport, wire.Report{Digests: map[string]string{"app": "digest"}})
)

// FuzzStream sends any bytes, after a hello or in its place. limiterd must get to their end, and leave others' counters alone.
func FuzzStream(f *testing.F) {
	for limit := range uint64(neighboursLimit + 1) {
		batch := forgery(limit)
		f.Add(true, batch.AppendFrame(nil))
	}
	f.Add(true, slices.Concat(callerQuestion, plainReport, wire.AppendKeepAlive(nil, 1), helloOf("prod/pod")))
	for kind := range wire.KindKeepAlive + 1 {
		f.Add(true, append(frameHeader(kind, 2), "{}"...))
	}
	f.Add(false, []byte("GET / HTTP/1.1\r\n\r\n"))
	d, used := startTarget(f), int64(0)
	f.Fuzz(func(t *testing.T, greets bool, sent []byte) {
		p := d.dial(t)
		if greets {
			p.ask(helloOf(fmt.Sprint("hostile/", used)), wire.KindAssignment)
		} else {
			sent = bytes.ReplaceAll(sent, []byte("/"), nil) // Or it might name a pod, and be believed.
		}
		go func() {
			_, _ = p.Write(sent)
			_ = p.CloseWrite()
		}()
		p.expectEnd()
		used++
		d.join(t, fmt.Sprint("prod/", used)).expectUsed(windowLimit, used)
		d.join(t, fmt.Sprint("hostile/", used, "/other")).decide(wire.Batch{})
	})
}

func TestABrokenFrameEndsOnlyItsStream(t *testing.T) {
	t.Parallel()
	d := startTarget(t)
	bystander, used := d.join(t, "prod/pod"), int64(0)
	for name, sent := range map[string][]byte{
		"a huge hello":       frameHeader(wire.KindHello, wire.MaxHello+1),
		"no hello":           plainReport,
		"a huge frame":       append(helloOf("prod/a"), frameHeader(wire.KindBatch, wire.MaxUp+1)...),
		"a short batch":      slices.Concat(helloOf("prod/b"), frameHeader(wire.KindBatch, 1), []byte{0}),
		"a huge report":      append(helloOf("prod/c"), wire.Frame(wire.KindReport, wire.Report{EncryptedPorts: make([]uint16, 100_000)})...),
		"a bottomless value": slices.Concat(helloOf("prod/d"), frameHeader(wire.KindCaller, 500_000), bytes.Repeat([]byte("["), 500_000)),
	} {
		t.Log(name)
		p := d.dial(t)
		// A stream that limiterd did not end would be kept alive by these.
		go func() {
			for _, err := p.Write(sent); err == nil; _, err = p.Write(wire.AppendKeepAlive(nil, 0)) {
				time.Sleep(100 * time.Millisecond)
			}
		}()
		p.expectEnd()
		used++
		bystander.expectUsed(windowLimit, used)
	}
}

func TestForgeriesReachOnlyThePeersOwnLimits(t *testing.T) {
	t.Parallel()
	d := startTarget(t)
	stranger, neighbour, forger := d.join(t, "other/pod"), d.join(t, "prod/neighbour"), d.join(t, "prod/forger")
	stranger.expectUsed(windowLimit, 1)
	neighbour.expectUsed(neighboursLimit, 1)
	forger.expectUsed(windowLimit, 1)
	forger.decide(forgery(windowLimit))
	if got := forger.decide(forgery(neighboursLimit))[0]; got.Code != wire.Unknown {
		t.Errorf("a limit outside the assignment got %+v", got)
	}
	stranger.expectUsed(windowLimit, 2)
	neighbour.expectUsed(neighboursLimit, 2)
	// Its own counter was emptied, but earned no credit, and the lease was too large to grant.
	forger.expectUsed(windowLimit, 1)
}

func TestFloodsAndSilenceStallNoOneElse(t *testing.T) {
	t.Parallel()
	d := startTarget(t)
	bystander := d.join(t, "prod/bystander")
	silent := d.join(t, "prod/silent")
	_, _ = silent.Write(plainReport)
	reporter := d.join(t, "prod/reporter")
	for range 10 {
		_, _ = reporter.Write(bytes.Repeat(plainReport, 1000))
	}
	reporter.decide(wire.Batch{})
	rig.Eventually(t, "each stream has one report", func() bool { return len(d.Acks()) == 2 })

	// These never read, so limiterd's writes to them come to block.
	floods := [][]byte{callerQuestion, wire.AppendKeepAlive(nil, 0)}
	dropped := make(chan error, len(floods))
	for i, frame := range floods {
		deaf := d.join(t, fmt.Sprint("prod/deaf", i))
		go func() {
			var err error
			for flood := bytes.Repeat(frame, 1000); err == nil; {
				_, err = deaf.Write(flood)
			}
			dropped <- err
		}()
	}
	for used := int64(1); len(dropped) < len(floods); used++ {
		bystander.expectUsed(windowLimit, used)
		time.Sleep(50 * time.Millisecond)
	}
	for range floods {
		if err := <-dropped; errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("limiterd kept a peer that never reads")
		}
	}
	rig.Eventually(t, "the silent peers' reports are dropped", func() bool { return len(d.Acks()) == 0 })
}

// It runs alone, as it weighs the whole process.
func TestOnePeerHoldsBoundedMemory(t *testing.T) {
	const mostGreetings, mostStreams = 256, 16
	d := startTarget(t)
	bystander := d.join(t, "prod/pod")
	bystander.expectUsed(windowLimit, 1)
	held := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	expectGrowth := func(what string, since, streams, most int64) {
		bystander.decide(wire.Batch{})
		each := (held() - since) / streams
		if t.Logf("%s, a stream holds %d KiB", what, each>>10); each > most {
			t.Errorf("that is over %d KiB", most>>10)
		}
	}

	before := held()
	largest := wire.Batch{Settlements: make([]wire.Settlement, wire.MaxCharges), Charges: slices.Repeat([]wire.Charge{{Amount: 1, Flags: wire.Last}}, wire.MaxCharges)}
	for range mostStreams {
		p := d.join(t, "hostile/pod")
		p.decide(largest)
		_, _ = p.Write(append(frameHeader(wire.KindBatch, wire.MaxUp), make([]byte, wire.MaxUp-1)...))
	}
	if said := d.dial(t).ask(helloOf("hostile/pod"), wire.KindRejection); !strings.Contains(string(said), "streams already") {
		t.Errorf("one stream too many got %s", said)
	}
	expectGrowth("after its hello", before, mostStreams, wire.MaxUp+1<<20)

	before = held()
	ended := make(chan struct{}, 2*mostGreetings)
	for range 2 * mostGreetings {
		p := d.dial(t)
		_, _ = p.Write(frameHeader(wire.KindHello, wire.MaxHello))
		go func() {
			// One that is let in gets a rejection in the end, and one over the bound gets nothing.
			if n, _ := p.Read(make([]byte, 1)); n == 0 {
				ended <- struct{}{}
			}
		}()
	}
	rig.Eventually(t, "the connections over the bound are closed", func() bool { return len(ended) >= mostGreetings })
	expectGrowth("before its hello", before, mostGreetings, 96<<10)
}
