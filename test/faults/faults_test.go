//go:build integration

package faults

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

var (
	seed   = flag.Uint64("seed", 1, "seeds the load and the length of each fault")
	rounds = flag.Int("rounds", 1, "how often each fault is repeated on one fleet")
)

// fault is something that goes wrong. Its stage starts Redis, and returns its URL and how to begin the fault.
type fault struct {
	stage func(t *testing.T) (url string, begin func(*fleet) (repair func()))
	// losesData is set if Redis may forget counts. harmless is set if it may pass with no request needing a failure mode.
	losesData, harmless bool
}

// onOneRedis stages a fault on a single server behind a network.
func onOneRedis(begin func(*fleet, *redistest.Server, *redistest.Relay) func(), config ...string) func(*testing.T) (string, func(*fleet) func()) {
	return func(t *testing.T) (string, func(*fleet) func()) {
		redis := redistest.Start(t, config...)
		network := redistest.StartRelay(t, redis.Addr)
		return "redis://" + network.Addr, func(f *fleet) func() { return begin(f, redis, network) }
	}
}

// repeatedly does something all through a fault.
func repeatedly(do func()) (stop func()) {
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(100 * time.Millisecond):
				do()
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}

func killRedis(_ *fleet, redis *redistest.Server, _ *redistest.Relay) func() {
	redis.Kill()
	return redis.Restart
}

var faults = map[string]fault{
	"Redis frozen": {stage: onOneRedis(func(_ *fleet, redis *redistest.Server, _ *redistest.Relay) func() {
		redis.Signal(syscall.SIGSTOP)
		return func() { redis.Signal(syscall.SIGCONT) }
	})},
	"Redis killed":                  {stage: onOneRedis(killRedis), losesData: true},
	"Redis killed with persistence": {stage: onOneRedis(killRedis, "appendonly yes")},
	"Redis full": {stage: onOneRedis(func(_ *fleet, redis *redistest.Server, _ *redistest.Relay) func() {
		redis.Do("CONFIG SET maxmemory 1")
		return func() { redis.Do("CONFIG SET maxmemory 0") }
	})},
	"scripts flushed": {harmless: true, stage: onOneRedis(func(_ *fleet, redis *redistest.Server, _ *redistest.Relay) func() {
		return repeatedly(func() { redis.Do("SCRIPT FLUSH") })
	})},
	"replies lost": {stage: onOneRedis(func(_ *fleet, _ *redistest.Server, network *redistest.Relay) func() {
		return repeatedly(network.LoseNextReply)
	})},
	"replies slow": {stage: onOneRedis(func(_ *fleet, _ *redistest.Server, network *redistest.Relay) func() {
		network.Delay(2 * deadline)
		return func() { network.Delay(0) }
	})},
	"one limiterd killed": {harmless: true, stage: onOneRedis(func(f *fleet, _ *redistest.Server, _ *redistest.Relay) func() {
		f.daemons[0].Kill()
		return func() { f.restartDaemon(0) }
	})},
	"every limiterd killed": {stage: onOneRedis(func(f *fleet, _ *redistest.Server, _ *redistest.Relay) func() {
		f.daemons[0].Kill()
		f.daemons[1].Kill()
		return func() {
			f.restartDaemon(0)
			f.restartDaemon(1)
		}
	})},
	"limiterd cut off": {stage: onOneRedis(func(f *fleet, _ *redistest.Server, _ *redistest.Relay) func() {
		cut := func(cut bool) {
			f.networks[0].Cut(cut)
			f.networks[1].Cut(cut)
		}
		cut(true)
		return func() { cut(false) }
	})},
	"Sentinel failover": {stage: stageFailover, losesData: true},
	"Cluster resharded": {stage: stageResharding},
}

func stageFailover(t *testing.T) (string, func(*fleet) func()) {
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	sentinel := redistest.StartSentinel(t, primary)
	return "redis+sentinel://" + sentinel.Addr + "/main", func(*fleet) func() {
		if strings.Contains(replica.Do("ROLE"), "master") {
			primary, replica = replica, primary
			replica.Restart()
			replica.Do("REPLICAOF 127.0.0.1 %s", primary.Port)
			replica.Await("INFO replication", "master_link_status:up")
			sentinel.Await("SENTINEL REPLICAS main", "master-link-status ok")
		}
		primary.Kill()
		return func() { sentinel.Await("SENTINEL GET-MASTER-ADDR-BY-NAME main", replica.Port) }
	}
}

// stageResharding leaves the two limits of /tight on two nodes for the length of the fault.
func stageResharding(t *testing.T) (string, func(*fleet) func()) {
	nodes := redistest.StartCluster(t, 2)
	to, from := nodes[0], nodes[1]
	slot := to.Do("CLUSTER KEYSLOT {default}")
	move := func(wanted func(hash string) bool) {
		for hash := range strings.FieldsSeq(strings.Trim(from.Do("CLUSTER GETKEYSINSLOT %s 100", slot), "[]")) {
			if wanted(hash) {
				from.Do("MIGRATE 127.0.0.1 %s %s 0 30000 REPLACE", to.Port, hash)
			}
		}
	}
	return "redis+cluster://" + to.Addr, func(f *fleet) func() {
		// With a further key, the hash of the keyed limit is the only one of more than a header and a record.
		f.get(0, "/tight?k=further")
		from, to = to, from
		to.Do("CLUSTER SETSLOT %s IMPORTING %s", slot, from.Do("CLUSTER MYID"))
		from.Do("CLUSTER SETSLOT %s MIGRATING %s", slot, to.Do("CLUSTER MYID"))
		move(func(hash string) bool { return from.Do("HLEN %s", hash) != "2" })
		return func() {
			move(func(string) bool { return true })
			to.Do("CLUSTER SETSLOT %s NODE %s", slot, to.Do("CLUSTER MYID"))
			from.Do("CLUSTER SETSLOT %s NODE %s", slot, to.Do("CLUSTER MYID"))
		}
	}
}

func TestLimitsHoldThroughEachFault(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, begin := fault.stage(t)
			f, random := newFleet(t, url), rand.New(rand.NewPCG(*seed, uint64(len(name))))
			for round := range *rounds {
				f.endure(fault, begin, strconv.Itoa(round), deadline+slack+time.Duration(random.Int64N(int64(2*time.Second))))
			}
		})
	}
}

func (f *fleet) endure(fault fault, begin func(*fleet) func(), round string, length time.Duration) {
	t := f.t
	spent, _ := f.spendAFreshKey("before" + round + "-")
	fresh, fallbacks := "/tight?k=during"+round, f.fallbacks()
	stopBusy := f.load(*seed, "/busy")
	time.Sleep(200 * time.Millisecond)

	repair := begin(f)
	stopTight := f.load(*seed, spent, fresh)
	time.Sleep(length)
	repair()
	repaired := time.Now()
	_, began := f.spendAFreshKey("after" + round + "-")
	exactAt := began.Sub(repaired)
	stopTight()
	stopBusy()

	fallbacks = f.fallbacks() - fallbacks
	t.Logf("%v: exact again after %v; %d requests fell back; the app got %d of a spent key and %d of a new one",
		length, exactAt, fallbacks, f.got(spent)-count, f.got(fresh))
	if exactAt > recovery {
		t.Errorf("exact counting was back only after %v", exactAt)
	}
	if !fault.harmless && fallbacks == 0 {
		t.Error("the fault had no effect, so it shows nothing")
	}
	// The pods' shares add up to the count, and the store counts it once more for each time that it starts afresh.
	mostSpent, mostFresh := count, count+min(fallbacks, count)
	if fault.losesData {
		mostSpent, mostFresh = mostSpent+count, mostFresh+count
	}
	if got := f.got(spent); got > mostSpent {
		t.Errorf("the app got %d requests of a key that was spent before, want at most %d", got, mostSpent)
	}
	if got := f.got(fresh); got > mostFresh || got < count/pods {
		t.Errorf("the app got %d requests of a new key, want %d to %d", got, count/pods, mostFresh)
	}
	if !fault.losesData {
		f.checkBusyAccount()
	}
}

// checkBusyAccount holds that leases hid no request from the store, and lost no more than their pool.
func (f *fleet) checkBusyAccount() {
	var used int
	rig.Eventually(f.t, "the store answers", func() bool {
		time.Sleep(150 * time.Millisecond)
		before := f.fallbacks()
		remaining, _ := strconv.Atoi(f.get(0, "/busy").Header.Get("X-RateLimit-Remaining"))
		used = busyCount - remaining
		return f.fallbacks() == before
	})
	if got := f.got("/busy"); used < got-f.fallbacks() || used > got+busyCount/100 {
		f.t.Errorf("the store counts %d requests of the busy key; the app got %d, and %d fell back", used, got, f.fallbacks())
	}
}

func TestKilledSidecarLosesOnlyItsLeaseAndFreesItsSlots(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t).URL())
	for range slots {
		go func() { _, _ = f.clients[1].Try(http.MethodGet, "/slots?hold", nil) }()
	}
	rig.Eventually(t, "a sidecar holds slots", func() bool { return f.got("/slots?hold") >= slots/pods })
	// Slots outlive the store's own patience for as long as their sidecar does.
	stop := f.load(*seed, "/busy")
	time.Sleep(11 * time.Second)
	free := func() string { return f.get(0, "/slots").Header.Get("X-RateLimit-Remaining") }
	if held := f.got("/slots?hold"); held == slots && f.fallbacks() == 0 && f.get(0, "/slots").StatusCode != http.StatusTooManyRequests {
		t.Error("a living sidecar lost its slots")
	}

	f.dead[1].Store(true)
	stop()
	f.sidecars[1].Kill()
	f.spendAFreshKey("after")
	f.checkBusyAccount()
	rig.Eventually(t, "the dead sidecar's slots are free", func() bool {
		time.Sleep(100 * time.Millisecond)
		return free() == strconv.Itoa(slots-1)
	})
}
