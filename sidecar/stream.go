package sidecar

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"weir.dev/weir/internal/nonblock"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

const (
	dialTimeout = 2 * time.Second
	// greetTimeout outlasts limiterd's wait for the API server. With longestPause, it is how long a fault can outlast its repair.
	greetTimeout = 3 * time.Second
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
	// overlap is how long a stream stays open beside its successor, for the answers that are due on it.
	overlap = 2 * time.Second
	// maxOutbox bounds the reports and questions that wait to be written.
	maxOutbox = 256
)

// stream is one connection to limiterd.
type stream struct {
	net.Conn
	// outbox keeps a stalled connection from stalling those who have something to say.
	outbox chan []byte
	// assigned is set once the stream has brought an assignment.
	assigned atomic.Bool
	// over gets why a successor is needed: nil if limiterd asked for the move. It has room for that and the end.
	over chan error
}

// Run keeps a stream to limiterd until ctx ends.
func (p *Proxy) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { p.quota.Run(ctx) })
	running.Go(func() { p.reportDegradation(ctx) })
	var logged string
	for pause := firstPause; ctx.Err() == nil; {
		began := time.Now()
		s, err := p.open(ctx)
		if err == nil {
			running.Go(func() { p.serveStream(ctx, s) })
			err = <-s.over
		}
		if time.Since(began) > longestPause && s != nil && s.assigned.Load() {
			pause, logged = firstPause, ""
		}
		if err != nil && ctx.Err() == nil && rootCause(err) != logged {
			logged = rootCause(err)
			p.options.Log.Warn("no stream to limiterd; trying again", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(pause)):
			pause = min(2*pause, longestPause)
		}
	}
}

// rootCause leaves out the ports, which differ each time.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

func (p *Proxy) open(ctx context.Context) (*stream, error) {
	hello, err := p.options.Hello()
	if err != nil {
		return nil, err
	}
	hello.Version, hello.Holder = wire.Version, p.holder
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := p.options.Dial(ctx)
	if err != nil {
		return nil, err
	}
	s := &stream{Conn: nonblock.Wrap(conn), outbox: make(chan []byte, maxOutbox), over: make(chan error, 2)}
	s.outbox <- wire.Frame(wire.KindHello, hello)
	return s, s.SetReadDeadline(time.Now().Add(greetTimeout))
}

func (p *Proxy) serveStream(ctx context.Context, s *stream) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = s.Close() })
	go func() {
		for {
			select {
			case frame := <-s.outbox:
				_, _ = s.Write(frame) // The reader finds the fault too.
			case <-ctx.Done():
				return
			}
		}
	}()
	err := p.read(s)
	p.mu.Lock()
	if p.stream == s {
		p.stream = nil
		p.jobs.Detach()
	}
	p.mu.Unlock()
	p.quota.Detach(s)
	s.over <- err
}

func (p *Proxy) read(s *stream) error {
	frames, moving := wire.NewReader(s), false
	for {
		kind, payload, err := frames.Next(wire.MaxDown)
		if err != nil {
			return err
		}
		switch kind {
		case wire.KindReply:
			err = p.quota.Deliver(s, payload)
		case wire.KindAssignment:
			err = p.assign(s, payload)
		case wire.KindJobReply, wire.KindJobWake:
			err = p.jobs.Receive(kind, payload)
		case wire.KindCaller:
			err = p.callers.learn(payload)
		case wire.KindSample:
			p.decider.Sample(func(sample wire.Sample) { s.post(wire.Frame(wire.KindSample, sample)) })
		case wire.KindMove:
			if !moving {
				moving = true
				s.over <- nil
			}
		case wire.KindRejection:
			rejection, _ := wire.Decode[wire.Rejection](payload) // The stream ends either way.
			err = fmt.Errorf("limiterd refused it: %s", rejection.Reason)
		default:
		}
		if err != nil {
			return err
		}
	}
}

// assign puts an assignment in force. With its first, a stream takes over from the one before.
func (p *Proxy) assign(s *stream, payload []byte) error {
	assignment, err := wire.Decode[snapshot.Assignment](payload)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stream != s && s.assigned.Load() {
		return nil
	}
	p.jobs.SetNamedPorts(assignment.NamedPorts)
	p.decider.Assign(&assignment)
	if !s.assigned.Swap(true) {
		if former := p.stream; former != nil {
			time.AfterFunc(overlap, func() { _ = former.Close() })
		}
		p.stream, err = s, s.SetReadDeadline(time.Time{})
		p.quota.Attach(s)
		p.connectedOnce.Do(func() { close(p.connected) })
	}
	p.report.Digests, p.report.Disabled = assignment.Digests(), assignment.Disabled
	p.sendReport()
	if p.options.Assigned != nil {
		p.options.Assigned(assignment)
	}
	return err
}

// send reports whether the frame is on its way. It leaves half of the outbox for reports.
func (p *Proxy) send(frame []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stream != nil && len(p.stream.outbox) < maxOutbox/2 && p.stream.post(frame)
}

func (s *stream) post(frame []byte) bool {
	select {
	case s.outbox <- frame:
		return true
	default:
		return false
	}
}
