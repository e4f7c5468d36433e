package limiterd

import (
	"context"
	"time"
)

const checkEvery = time.Second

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
