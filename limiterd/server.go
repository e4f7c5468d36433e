// Package limiterd serves the sidecars' streams: assignments go down, and batches come up
// to be decided in the store. It holds no counters, so any replica can serve any sidecar.
package limiterd

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"weir.dev/weir/internal/nonblock"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
)

const (
	// moveGrace is how long a sidecar that was asked to move keeps its stream.
	moveGrace   = 10 * time.Second
	acceptPause = 100 * time.Millisecond
)

// Server serves sidecars.
type Server struct {
	directory Directory
	store     *store.Store
	log       *slog.Logger
	metrics   metrics
	backlogs  backlogs

	greetings, podStreams tally
	// complaints keeps a flood of bad streams from flooding the log.
	complaints rate.Sometimes
	// jobComplaints does the same for requests that cannot be stored.
	jobComplaints rate.Sometimes

	mu       sync.Mutex
	acks     map[*stream]wire.Ack
	storeErr error
}

// NewServer returns a server for the sidecars that directory knows.
func NewServer(directory Directory, counters *store.Store, log *slog.Logger) *Server {
	return &Server{
		directory: directory, store: counters, log: log, metrics: newMetrics(),
		complaints: rate.Sometimes{First: 20, Interval: time.Second}, jobComplaints: rate.Sometimes{Interval: time.Minute},
		acks: map[*stream]wire.Ack{}, backlogs: backlogs{surveys: map[string]survey{}},
	}
}

// Serve accepts streams until ctx ends. It then asks the sidecars to move to another
// replica, and goes on deciding for each until it has.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	running.Go(func() { s.watchStore(ctx) })
	running.Go(func() { s.watchBacklogs(ctx) })
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			running.Go(func() { s.serveStream(ctx, nonblock.Wrap(conn)) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.log.Warn("cannot accept a stream", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// Acks returns the latest report of each connected sidecar.
func (s *Server) Acks() []wire.Ack {
	s.mu.Lock()
	defer s.mu.Unlock()
	acks := make([]wire.Ack, 0, len(s.acks))
	for _, ack := range s.acks {
		acks = append(acks, ack)
	}
	return acks
}

func (s *Server) streamsOf(namespace string) (streams []*stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for st, ack := range s.acks {
		if ack.Namespace == namespace {
			streams = append(streams, st)
		}
	}
	return streams
}
