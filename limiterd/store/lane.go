package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/lua"
)

// callSize is where a script call stops taking further batches, so that Redis is never held for long.
const callSize = 1024

var errLate = errors.New("the batch was given up before Redis was free to take it")

// Session decides the batches of one sidecar, one at a time.
type Session struct {
	store  *Store
	lane   *lane
	holder uint64
	turn   chan bool // true to lead the next call, false once another has made it

	// The batch at hand.
	limits   map[uint64]*snapshot.Limit
	batch    *wire.Batch
	reply    *wire.Reply
	deadline time.Time
	err      error
}

// lane has one script call in flight for a namespace. The batches that arrive meanwhile, from
// any sidecar, make up the next. Whoever is first in line makes the call for all.
type lane struct {
	namespace string
	sessions  int // guarded by Store.mu
	reclaimer reclaimer

	mu      sync.Mutex
	waiting []*Session
	busy    bool

	// Only the leader uses these.
	taken []*Session
	call  call
}

// Session starts a session for a sidecar, which can touch only the counters of its namespace.
func (s *Store) Session(namespace string, holder uint64) *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[namespace] == nil {
		s.lanes[namespace] = &lane{
			namespace: namespace, call: newCall(s.keyStem(namespace), s.maxKeys),
			reclaimer: reclaimer{cursors: map[uint64]string{}},
		}
	}
	s.lanes[namespace].sessions++
	return &Session{store: s, lane: s.lanes[namespace], holder: holder, turn: make(chan bool, 1)}
}

// Close ends the session.
func (s *Session) Close() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.lane.sessions--
	if s.lane.sessions == 0 {
		delete(s.store.lanes, s.lane.namespace)
	}
}

// Decide fills in the reply to a batch, whose charges can name only the given limits.
// After an error the batch may or may not have been charged.
func (s *Session) Decide(limits map[uint64]*snapshot.Limit, batch *wire.Batch, reply *wire.Reply, timeout time.Duration) error {
	s.limits, s.batch, s.reply, s.deadline = limits, batch, reply, time.Now().Add(timeout)
	*reply = wire.Reply{Seq: batch.Seq, Answers: reply.Answers[:0]}
	if len(batch.Charges)+len(batch.Settlements) == 0 {
		s.err = s.probe()
	} else if s.lane.join(s) || <-s.turn {
		s.lead()
	}
	reply.Failed = s.err != nil
	if reply.Failed {
		reply.Answers = reply.Answers[:0]
	}
	return s.err
}

// probe answers an empty batch, which asks whether the store works.
func (s *Session) probe() error {
	ctx, cancel := context.WithDeadline(context.Background(), s.deadline)
	defer cancel()
	err := s.store.check(ctx, s.lane.namespace)
	if redis.IsOOMError(err) {
		s.reclaim(ctx)
	}
	return err
}

// join queues the session, and reports whether it is to lead at once.
func (l *lane) join(s *Session) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, s)
	idle := !l.busy
	l.busy = true
	return idle
}

func (s *Session) lead() {
	l := s.lane
	l.take()
	s.store.decide(&l.call, l.taken)
	for _, other := range l.taken[1:] {
		other.turn <- false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy = len(l.waiting) > 0
	if l.busy {
		l.waiting[0].turn <- true
	}
}

// take moves the next call's sessions, the leader first, from waiting to taken.
func (l *lane) take() {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for size := 0; n < len(l.waiting) && size < callSize; n++ {
		size += len(l.waiting[n].batch.Charges) + len(l.waiting[n].batch.Settlements)
	}
	l.taken = append(l.taken[:0], l.waiting[:n]...)
	l.waiting = append(l.waiting[:0], l.waiting[n:]...)
}

func (s *Store) decide(c *call, sessions []*Session) {
	c.reset()
	now := time.Now()
	deadline := now
	for _, session := range sessions {
		// Its sidecar has decided by itself, and a charge now would only be a second one.
		if session.deadline.Before(now) {
			session.err = errLate
			continue
		}
		session.err = nil
		c.add(session)
		if session.deadline.After(deadline) {
			deadline = session.deadline
		}
	}
	if len(c.hashes) == 0 {
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	result, err := s.run(ctx, s.batchScript(c.parts|lua.Saving), c.hashes, c.arguments()...)
	if err == nil {
		err = c.answer(result, sessions)
	}
	for _, session := range sessions {
		if session.err == nil {
			session.err = err
		}
	}
}
