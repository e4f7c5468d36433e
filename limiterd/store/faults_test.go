//go:build integration

package store

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/test/redistest"
)

// hundred allows 100 in an hour, so its Remaining tells how often the script has run.
var (
	hundred = limitOf(1, snapshot.FixedWindow, 100, time.Hour)
	one     = request(hundred, 0)
)

func sidecarOf(t *testing.T, options Options) *sidecar {
	t.Helper()
	return newSidecar(t, open(t, options), "shop", hundred)
}

func (c *sidecar) expectFailure(want string) {
	c.t.Helper()
	reply, err := c.try(wire.Batch{Charges: []wire.Charge{one}})
	if err == nil || !reply.Failed || len(reply.Answers) > 0 || !strings.Contains(err.Error(), want) {
		c.t.Fatalf("got %+v and %v, want a failure with %q", reply, err, want)
	}
}

// awaitRecovery sends empty batches, as a sidecar does while its breaker is open.
func (c *sidecar) awaitRecovery(t *testing.T) {
	t.Helper()
	redistest.Eventually(t, func() error { return c.session.Decide(c.limits, &wire.Batch{}, &wire.Reply{}, time.Second) })
}

func TestALostReplyChargesOnce(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*redistest.Relay, string){
		"single": func(t *testing.T) (*redistest.Relay, string) {
			relay := redistest.StartRelay(t, redistest.Start(t).Addr)
			return relay, "redis://" + relay.Addr
		},
		"cluster": func(t *testing.T) (*redistest.Relay, string) {
			node := redistest.StartCluster(t, 1)[0]
			relay := redistest.StartRelay(t, node.Addr)
			node.Do("CONFIG SET cluster-announce-ip 127.0.0.1 cluster-announce-port %s", strings.TrimPrefix(relay.Addr, "127.0.0.1:"))
			return relay, "redis+cluster://" + relay.Addr
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			relay, url := start(t)
			c := sidecarOf(t, Options{URL: url})
			c.expect(one, wire.Fits, 99)
			relay.LoseNextReply()
			c.expectFailure("EOF")
			c.expect(one, wire.Fits, 97)
		})
	}
}

func TestFlushedScriptsChangeNoAnswer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := sidecarOf(t, Options{URL: server.URL()})
	for spent := range int64(3) {
		c.expect(one, wire.Fits, 99-spent)
		server.Do("SCRIPT FLUSH")
	}
}

func TestADemotedPrimaryLeadsToANewConnection(t *testing.T) {
	t.Parallel()
	old := redistest.Start(t)
	promoted, name := redistest.StartReplica(t, old), redistest.StartRelay(t, old.Addr)
	c := sidecarOf(t, Options{URL: "redis://" + name.Addr})
	c.expect(one, wire.Fits, 99)
	promoted.Await("DBSIZE", "1")
	promoted.Do("REPLICAOF NO ONE")
	old.Do("REPLICAOF 127.0.0.1 %s", promoted.Port)
	old.Await("INFO replication", "master_link_status:up")
	name.Point(promoted.Addr)
	c.expectFailure("READONLY")
	c.expect(one, wire.Fits, 98)
}

func TestAFullRedisFailsTheCheckAndSpendsNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := sidecarOf(t, Options{URL: server.URL()})
	c.expect(one, wire.Fits, 99)
	server.Do("CONFIG SET maxmemory 1")
	server.Await("PING", "PONG")
	if err := c.store.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "raise its maxmemory") {
		t.Errorf("the check gave %v", err)
	}
	c.expectFailure("OOM")
	server.Do("CONFIG SET maxmemory 0")
	c.expect(one, wire.Fits, 98)
}

func TestAFullRedisTakesAllOfABatchThatSweeps(t *testing.T) {
	t.Parallel()
	server, brief := redistest.Start(t), limitOf(2, snapshot.FixedWindow, 5, time.Second)
	c := onFakeClock(t, open(t, Options{URL: server.URL()}), brief, hundred)
	c.ask(request(brief, 0))
	c.pass(2 * time.Second)
	server.Do("CONFIG SET maxmemory 1")
	c.ask(request(brief, 1), one)
	c.expectFailure("OOM")
	server.Do("CONFIG SET maxmemory 0")
	c.expect(request(brief, 1), wire.Fits, 3)
	c.expect(one, wire.Fits, 98)
}

// The ban keeps the hash from expiring, and sidecars send no charges to a store that has failed.
func TestARedisFullOfSpentRecordsRecovers(t *testing.T) {
	t.Parallel()
	server, limit := redistest.Start(t), limitOf(1, snapshot.FixedWindow, 1, 2*time.Second)
	limit.PerClient, limit.Ban = true, snapshot.Ban{Duration: time.Hour, Max: time.Hour}
	c, offender := newSidecar(t, open(t, Options{URL: server.URL()}), "shop", limit), request(limit, -1)
	usedMemory := func() int {
		used, _ := strconv.Atoi(c.store.redis.Load().InfoMap(t.Context(), "memory").Item("Memory", "used_memory"))
		return used
	}
	c.ask(offender, offender)
	before := usedMemory()
	for batch := range 40 {
		c.ask(requestsOn(limit, batch*1000, 1000)...)
	}
	server.Do("CONFIG SET maxmemory %d", (before+usedMemory())/2)
	if err := c.store.Check(t.Context()); err == nil {
		t.Fatal("the flood did not fill Redis")
	}
	c.awaitRecovery(t)
	c.expect(offender, wire.Banned, 0)
}

func TestAFrozenRedisHoldsNoBatchPastItsDeadline(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := sidecarOf(t, Options{URL: server.URL()})
	c.expect(one, wire.Fits, 99)
	server.Signal(syscall.SIGSTOP)
	start := time.Now()
	err := c.session.Decide(c.limits, &wire.Batch{Charges: []wire.Charge{request(hundred, 1)}}, &wire.Reply{}, 100*time.Millisecond)
	if took := time.Since(start); err == nil || took >= longestCall {
		t.Errorf("got %v after %v", err, took)
	}
	server.Signal(syscall.SIGCONT)
	c.expect(one, wire.Fits, 98)
}

func TestCountsOutlastARestartWithPersistence(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "appendonly yes", "appendfsync always")
	c := sidecarOf(t, Options{URL: server.URL()})
	c.expect(one, wire.Fits, 99)
	server.Kill()
	c.expectFailure(server.Addr)
	server.Restart()
	c.awaitRecovery(t)
	c.expect(one, wire.Fits, 98)
}
