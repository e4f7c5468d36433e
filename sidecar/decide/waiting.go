package decide

import (
	"maps"
	"slices"
	"sync"
	"time"

	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/quota"
)

const maxWaitingCounters = 4096

// waiting holds the counters that stored requests are waiting for. New requests on a route
// that defers queue behind them, and so cannot take each permit as it comes free.
type waiting struct {
	mu    sync.Mutex
	until map[waitingKey]time.Time
	swept time.Time
}

type waitingKey struct {
	counter uint64
	key     wire.Key
}

func (w *waiting) add(ask *quota.Ask, duration time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, key := time.Now(), waitingKey{ask.Limit.Counter, ask.Key}
	if w.until == nil {
		w.until = map[waitingKey]time.Time{}
	} else if now.Sub(w.swept) > time.Second {
		maps.DeleteFunc(w.until, func(_ waitingKey, until time.Time) bool { return now.After(until) })
		w.swept = now
	}
	if _, known := w.until[key]; known || len(w.until) < maxWaitingCounters {
		w.until[key] = now.Add(duration)
	}
}

func (w *waiting) any(asks []quota.Ask) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	return slices.ContainsFunc(asks, func(ask quota.Ask) bool { return now.Before(w.until[waitingKey{ask.Limit.Counter, ask.Key}]) })
}
