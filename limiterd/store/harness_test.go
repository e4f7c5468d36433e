package store

import (
	"context"
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/lua"
)

const patience = 30 * time.Second

// backends give the URL of a new store. The integration tests add real servers.
var backends = map[string]func(*testing.T) string{"embedded": func(*testing.T) string { return "" }}

var (
	algorithms = []snapshot.Algorithm{snapshot.FixedWindow, snapshot.SlidingWindow, snapshot.TokenBucket, snapshot.Concurrency}
	// timed are those with a period.
	timed = algorithms[:3]
)

// epoch is where the fake clock starts: so far ahead that the server expires nothing.
var epoch = time.Date(2090, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func open(t testing.TB, options Options) *Store {
	t.Helper()
	s, err := Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func onEachBackend(t *testing.T, test func(t *testing.T, s *Store)) {
	t.Parallel()
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t, Options{URL: start(t)}))
		})
	}
}

// sidecar asks a store as one sidecar would.
type sidecar struct {
	t       failer
	store   *Store
	session *Session
	limits  map[uint64]*snapshot.Limit
	// now is the fake clock, in microseconds, or 0 for the server's own.
	now int64
}

func newSidecar(t failer, s *Store, namespace string, limits ...*snapshot.Limit) *sidecar {
	c := &sidecar{t: t, store: s, session: s.Session(namespace, 1), limits: map[uint64]*snapshot.Limit{}}
	for _, limit := range limits {
		c.limits[limit.ID] = limit
	}
	return c
}

// onFakeClock empties the store, and returns a sidecar whose clock the script reads instead of TIME.
func onFakeClock(t failer, s *Store, limits ...*snapshot.Limit) *sidecar {
	t.Helper()
	s.compose = func(parts lua.Parts) string {
		script := strings.Replace(lua.Batch(parts), "call('TIME')", "call('HMGET', 'clock', 'seconds', 'micros')", 1)
		if s.embedded != nil {
			return lua.Embedded + script
		}
		return script
	}
	if err := s.redis.Load().FlushAll(context.Background()).Err(); err != nil {
		t.Fatalf("%v", err)
	}
	c := newSidecar(t, s, "shop", limits...)
	c.now = epoch
	c.pass(0)
	return c
}

func (c *sidecar) pass(d time.Duration) {
	c.now += d.Microseconds()
	if err := c.store.redis.Load().HSet(context.Background(), "clock", "seconds", c.now/1e6, "micros", c.now%1e6).Err(); err != nil {
		c.t.Fatalf("%v", err)
	}
}

func (c *sidecar) try(batch wire.Batch) (wire.Reply, error) {
	var reply wire.Reply
	err := c.session.Decide(c.limits, &batch, &reply, patience)
	return reply, err
}

func (c *sidecar) send(batch wire.Batch) wire.Reply {
	c.t.Helper()
	reply, err := c.try(batch)
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	return reply
}

// ask sends requests of one charge each, in one batch.
func (c *sidecar) ask(charges ...wire.Charge) []wire.Answer {
	c.t.Helper()
	return c.send(wire.Batch{Charges: charges}).Answers
}

// expect sends one request, and checks its code and what it leaves.
func (c *sidecar) expect(charge wire.Charge, code wire.Code, remaining int64) wire.Answer {
	c.t.Helper()
	got := c.ask(charge)[0]
	if got.Code != code || got.Remaining != remaining {
		c.t.Fatalf("got %+v, want code %d with %d remaining", got, code, remaining)
	}
	return got
}

// settle corrects a charge that was made at receipt.
func (c *sidecar) settle(charge wire.Charge, receipt, amount int64) {
	c.t.Helper()
	c.send(wire.Batch{Settlements: []wire.Settlement{settlement(charge, receipt, amount)}})
}

// records returns what is stored for each key of a limit.
func (c *sidecar) records(limit *snapshot.Limit) map[string]string {
	fields, err := c.store.redis.Load().HGetAll(context.Background(), hashName(c.store.keyStem("shop"), limit.Counter)).Result()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	delete(fields, headerField)
	return fields
}

// hashes lists the keys that Redis has.
func (c *sidecar) hashes() []string {
	keys, err := c.store.redis.Load().Keys(context.Background(), c.store.prefix+"*").Result()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	return keys
}

func settlement(charge wire.Charge, receipt, amount int64) wire.Settlement {
	reserved := charge.Amount
	charge.Amount = amount
	return wire.Settlement{Charge: charge, Reserved: reserved, Receipt: receipt}
}

func limitOf(id uint64, algorithm snapshot.Algorithm, count int64, period time.Duration) *snapshot.Limit {
	if algorithm == snapshot.Concurrency {
		period = 0
	}
	return &snapshot.Limit{ID: id, Counter: id, Algorithm: algorithm, Period: period, Quota: snapshot.Quota{Count: count, Burst: count}}
}

// request is a whole request that costs 1 on the nth key of a limit.
func request(limit *snapshot.Limit, n int) wire.Charge {
	charge := wire.Charge{Limit: limit.ID, Amount: 1, Flags: wire.Last}
	binary.BigEndian.PutUint64(charge.Key[:], uint64(n))
	return charge
}

func costing(amount int64, charge wire.Charge) wire.Charge {
	charge.Amount = amount
	return charge
}

func fitting(answers []wire.Answer) (n int) {
	for _, answer := range answers {
		if answer.Code == wire.Fits {
			n++
		}
	}
	return n
}
