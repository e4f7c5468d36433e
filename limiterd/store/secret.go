package store

import (
	"context"
	"time"
)

const rereadEvery = time.Second

// followSecret takes up each change of the Secret, until ctx ends.
func (s *Store) followSecret(ctx context.Context, options Options) {
	log := options.Log
	ticker := time.NewTicker(rereadEvery)
	defer ticker.Stop()
	warned := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		changed, err := s.reconnect(ctx, options)
		if changed {
			log.Info("now using the changed Secret for Redis")
		} else if err != nil && !warned {
			log.Warn("the changed Secret for Redis does not work yet, so the last one stays in use", "error", err)
		}
		warned = err != nil
	}
}

// reconnect moves to a changed Secret once Redis accepts it, as either may be rotated first.
func (s *Store) reconnect(ctx context.Context, options Options) (changed bool, err error) {
	latest, err := readAccess(options)
	if err != nil || latest == s.redis.Load().access {
		return false, err
	}
	fresh, err := connect(latest)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, longestCall)
	defer cancel()
	if _, err := fresh.run(ctx, healthScript, s.healthKeys(noNamespace)); err != nil {
		_ = fresh.Close()
		return false, err
	}
	old := s.redis.Swap(fresh)
	time.AfterFunc(longestCall, func() { _ = old.Close() })
	return true, nil
}
