package store

import (
	"cmp"
	"context"
	"sync"

	"weir.dev/weir/lua"
)

var reclaimScript = newScript(lua.Reclaim)

// reclaimer sweeps a namespace's hashes while Redis is full. Batches cannot, as sidecars send none to
// a failing store, and one long ban would keep all the spent records of its hash for as long as it lasts.
type reclaimer struct {
	mu      sync.Mutex
	cursors map[uint64]string
}

// reclaim takes one step through the hash of each of the session's limits, unless another session is at it.
func (s *Session) reclaim(ctx context.Context) {
	r := &s.lane.reclaimer
	if !r.mu.TryLock() {
		return
	}
	defer r.mu.Unlock()
	for _, limit := range s.limits {
		if !Counts(limit, 0) {
			continue
		}
		hash := hashName(s.store.keyStem(s.lane.namespace), limit.Counter)
		next, err := s.store.run(ctx, reclaimScript, []string{hash}, []byte(cmp.Or(r.cursors[limit.Counter], "0")))
		if err != nil {
			return
		}
		r.cursors[limit.Counter] = next
	}
}
