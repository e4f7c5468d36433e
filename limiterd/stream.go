package limiterd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
)

const (
	helloTimeout = 10 * time.Second
	// quietTimeout ends the stream of a sidecar that has died or stopped reading. It is three of
	// a live one's keep-alives, and comes on top of the time that a batch may take.
	quietTimeout = 9 * time.Second
	quietTick    = 2 * time.Second
	// minStoreTimeout outlasts a sidecar's own, as a call that times out costs its connection to Redis.
	minStoreTimeout = time.Second
)

// stream is the connection of one sidecar.
type stream struct {
	server *Server
	conn   net.Conn
	frames *wire.Reader
	peer   Peer
	grant  atomic.Pointer[grant]
	// heard is set by each frame, and cleared by the watch for quiet streams.
	heard   atomic.Bool
	writing sync.Mutex
	sample  atomic.Pointer[awaitedSample]

	jobCalls atomic.Int32
	waking   atomic.Bool

	session *store.Session
	batch   wire.Batch
	reply   wire.Reply
	encoded []byte
}

// grant is what the sidecar's latest assignment lets it charge.
type grant struct {
	limits  map[uint64]*snapshot.Limit
	queues  map[snapshot.Queue]queueGrant
	timeout time.Duration
}

// serveStream serves one connection. When stopping ends, the sidecar is asked to move.
func (s *Server) serveStream(stopping context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer cancel()
	host := hostOf(conn)
	if !s.greetings.enter(host, maxGreetings) {
		s.complaints.Do(func() {
			s.log.Warn("refused a stream: its address has too many that are not identified yet", "from", host)
		})
		return
	}
	st := &stream{server: s, conn: conn, frames: wire.NewReader(conn)}
	st.grant.Store(&grant{timeout: minStoreTimeout})

	abandon := context.AfterFunc(stopping, cancel)
	hello, err := st.greet(ctx)
	s.greetings.leave(host)
	if uid := st.peer.UID; err == nil && uid != "" {
		if s.podStreams.enter(uid, maxPodStreams) {
			defer s.podStreams.leave(uid)
		} else {
			err = fmt.Errorf("pod %s/%s has %d streams already", st.peer.Namespace, st.peer.Pod, maxPodStreams)
		}
	}
	if !abandon() || errors.Is(err, io.EOF) {
		return
	} else if err != nil {
		s.complaints.Do(func() { s.log.Warn("refused a stream", "from", conn.RemoteAddr().String(), "error", err) })
		_ = st.write(wire.Frame(wire.KindRejection, wire.Rejection{Reason: err.Error()}))
		return
	}
	st.session = s.store.Session(st.peer.Namespace, hello.Holder)
	defer st.session.Close()

	var beside sync.WaitGroup
	beside.Go(func() {
		defer cancel()
		if err := s.directory.Follow(ctx, st.peer, st.assign); err != nil && ctx.Err() == nil {
			_ = st.write(wire.Frame(wire.KindRejection, wire.Rejection{Reason: err.Error()}))
		}
	})
	beside.Go(func() {
		defer cancel()
		st.supervise(ctx, stopping)
	})
	if err := st.read(); !errors.Is(err, io.EOF) && ctx.Err() == nil {
		s.complaints.Do(func() { s.log.Info("a stream broke", "namespace", st.peer.Namespace, "pod", st.peer.Pod, "error", err) })
	}
	s.mu.Lock()
	delete(s.acks, st)
	s.mu.Unlock()
	cancel()
	beside.Wait()
}

func (st *stream) greet(ctx context.Context) (wire.Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	_ = st.conn.SetDeadline(time.Now().Add(helloTimeout))
	kind, payload, err := st.frames.Next(wire.MaxHello)
	if err != nil {
		return wire.Hello{}, err
	}
	hello, err := wire.Decode[wire.Hello](payload)
	switch {
	case kind != wire.KindHello || err != nil:
		return hello, errors.New("a stream must start with a hello")
	case hello.Version != wire.Version:
		return hello, fmt.Errorf("the sidecar speaks protocol %d and limiterd %d: restart the pod to get a sidecar of this release", hello.Version, wire.Version)
	}
	if st.peer, err = st.server.directory.Identify(ctx, hello); err != nil {
		return hello, err
	}
	return hello, st.conn.SetDeadline(time.Time{})
}

// supervise returns when the stream must end: it has gone quiet, or it has had time to move
// after limiterd began to stop or its token neared its end.
func (st *stream) supervise(ctx, stopping context.Context) {
	if !st.peer.Expires.IsZero() {
		var cancel context.CancelFunc
		stopping, cancel = context.WithDeadline(stopping, st.peer.Expires.Add(-moveGrace))
		defer cancel()
	}
	quiet := time.NewTicker(quietTick)
	defer quiet.Stop()
	for silence := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-quiet.C:
			silence += quietTick
			if st.heard.Swap(false) {
				silence = 0
			} else if silence >= quietTimeout+st.grant.Load().timeout {
				return
			}
		case <-stopping.Done():
			_ = st.conn.SetDeadline(time.Now().Add(moveGrace))
			_ = st.write(wire.Frame(wire.KindMove, struct{}{}))
			<-ctx.Done()
			return
		}
	}
}

// assign grants the limits before it names them, so the sidecar never asks for one too early.
func (st *stream) assign(assignment snapshot.Assignment) error {
	granted := &grant{limits: map[uint64]*snapshot.Limit{}, queues: grantQueues(&assignment), timeout: minStoreTimeout}
	for limit := range assignment.Limits() {
		granted.limits[limit.ID] = limit
	}
	for _, service := range assignment.Services {
		for _, policy := range service.Policies {
			granted.timeout = max(granted.timeout, policy.FailureTimeout)
		}
	}
	frame := wire.Frame(wire.KindAssignment, assignment)
	// A reply that calls a limit unknown must not overtake the assignment that dropped it.
	st.writing.Lock()
	defer st.writing.Unlock()
	st.grant.Store(granted)
	_, err := st.conn.Write(frame)
	return err
}

func (st *stream) write(frame []byte) error {
	st.writing.Lock()
	defer st.writing.Unlock()
	_, err := st.conn.Write(frame)
	return err
}
