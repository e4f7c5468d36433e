//go:build integration

package store

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/test/redistest"
)

var deaths = map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, signal := range deaths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			user := documentedUser(t, "redis")
			primary := redistest.Start(t, user)
			replica := redistest.StartReplica(t, primary, user)
			sentinel := redistest.StartSentinel(t, primary, documentedUser(t, "sentinel"))
			absent := "127.0.0.1:" + redistest.FreePort(t)
			c := sidecarOf(t, Options{URL: "redis+sentinel://weir:PASSWORD@" + absent + "," + sentinel.Addr + "/main"})
			c.expect(one, wire.Fits, 99)
			replica.Await("DBSIZE", "1")
			sentinel.Await("CLIENT LIST TYPE pubsub", "user=weir")
			primary.Signal(signal)
			replica.Await("ROLE", "master")
			c.awaitRecovery(t)
			c.expect(one, wire.Fits, 98)
		})
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	for name, signal := range deaths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := redistest.StartCluster(t, 2)
			primary, replica := nodes[0], nodes[1]
			replica.Do("CLUSTER REPLICATE %s", primary.Do("CLUSTER MYID"))
			replica.Await("INFO replication", "master_link_status:up")
			c := sidecarOf(t, Options{URL: "redis+cluster://" + primary.Addr + "," + replica.Addr})
			c.expect(one, wire.Fits, 99)
			replica.Await("DBSIZE", "1")
			primary.Signal(signal)
			replica.Do("CLUSTER FAILOVER TAKEOVER")
			c.awaitRecovery(t)
			c.expect(one, wire.Fits, 98)
		})
	}
}

func TestReshardingLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t, 2, documentedUser(t, "redis")+" "+documented(t, "cluster"))
	from, to := nodes[0], nodes[1]
	options := Options{URL: "redis+cluster://weir:PASSWORD@" + from.Addr}
	c, stale := sidecarOf(t, options), sidecarOf(t, options)
	stale.awaitRecovery(t)
	second := limitOf(hundred.ID+1, snapshot.FixedWindow, 100, time.Hour)
	c.limits[second.ID] = second
	other := request(second, 0)
	c.expect(one, wire.Fits, 99)
	slot := from.Do("CLUSTER KEYSLOT {shop}")
	firstKey := func() string { return strings.Trim(from.Do("CLUSTER GETKEYSINSLOT %s 1", slot), "[]") }
	keyOfOne := firstKey()
	c.expect(other, wire.Fits, 99)

	to.Do("CLUSTER SETSLOT %s IMPORTING %s", slot, from.Do("CLUSTER MYID"))
	from.Do("CLUSTER SETSLOT %s MIGRATING %s", slot, to.Do("CLUSTER MYID"))
	from.Do("MIGRATE 127.0.0.1 %s %s 0 30000", to.Port, keyOfOne)
	c.expect(one, wire.Fits, 98) // by way of ASK, to a node that lacks the script
	c.expect(other, wire.Fits, 98)

	split := make(chan wire.Reply)
	go func() {
		reply, _ := c.try(wire.Batch{Charges: []wire.Charge{one, other}})
		split <- reply
	}()
	from.Await("INFO errorstats", "TRYAGAIN")
	from.Do("MIGRATE 127.0.0.1 %s %s 0 30000", to.Port, firstKey())
	for _, node := range []*redistest.Server{to, from} {
		node.Do("CLUSTER SETSLOT %s NODE %s", slot, to.Do("CLUSTER MYID"))
	}
	if got := <-split; len(got.Answers) != 2 || got.Answers[0].Remaining != 97 || got.Answers[1].Remaining != 97 {
		t.Errorf("the batch whose keys lay on both nodes got %+v", got)
	}
	stale.expect(one, wire.Fits, 96) // by way of MOVED

	to.Do("CONFIG SET maxmemory 1")
	if err := c.store.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("with the namespace's shard full, the check gave %v", err)
	}
	sidecarOf(t, Options{URL: from.URL()}).expectFailure("start its URL with redis+cluster://")
}
