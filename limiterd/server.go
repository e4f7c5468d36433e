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
	checkEvery  = time.Second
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

	mu       sync.Mutex
	acks     map[*stream]wire.Ack
	storeErr error
}

// NewServer returns a server for the sidecars that directory knows.
func NewServer(directory Directory, counters *store.Store, log *slog.Logger) *Server {
	return &Server{directory: directory, store: counters, log: log, complaints: rate.Sometimes{First: 20, Interval: time.Second}, metrics: newMetrics(), acks: map[*stream]wire.Ack{}, backlogs: backlogs{surveys: map[string]survey{}}}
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

// StoreError says why the store cannot count, or is nil while it can.
func (s *Server) StoreError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.storeErr
}

// watchStore logs once when the store fails and once when it is back, however many batches fail between.
func (s *Server) watchStore(ctx context.Context) {
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		deadline, cancel := context.WithTimeout(ctx, checkEvery)
		err := s.store.Check(deadline)
		cancel()
		if ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		was := s.storeErr
		s.storeErr = err
		s.mu.Unlock()
		if was == nil && err != nil {
			s.log.Error("limits are degraded: sidecars follow their failure mode until the store is back", "error", err)
		} else if was != nil && err == nil {
			s.log.Info("the store is back, and limits are exact again")
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
