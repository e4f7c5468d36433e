package store

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// embedded is a Redis inside this process. It runs the same script, and keeps nothing over a restart.
type embedded struct {
	server  *miniredis.Miniredis
	access  access
	stopped chan struct{}
	// calls keeps a script from writing a key between the look at it and its deletion.
	calls sync.RWMutex
}

const sweepEvery = 10 * time.Second

func startEmbedded() (*embedded, error) {
	server, password := miniredis.NewMiniRedis(), rand.Text()
	server.RequireAuth(password)
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the embedded store: %w", err)
	}
	e := &embedded{server: server, access: access{url: "redis://" + server.Addr(), password: password}, stopped: make(chan struct{})}
	go e.expire()
	return e, nil
}

// expire frees old keys, which miniredis does not do by itself. Moving its clock would also
// take the step from a key set a moment ago, and so lose live counters. Instead a key goes
// once its value has stood for as long as its TTL, which miniredis leaves as it was set.
func (e *embedded) expire() {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	var seen map[string]sighting
	for {
		select {
		case <-e.stopped:
			return
		case now := <-ticker.C:
			seen = e.sweep(seen, now)
		}
	}
}

type sighting struct {
	value string
	since time.Time
}

// sweep deletes the keys that have expired since they were seen, and returns the others.
func (e *embedded) sweep(seen map[string]sighting, now time.Time) map[string]sighting {
	kept := map[string]sighting{}
	for _, key := range e.server.Keys() {
		e.calls.Lock()
		value, _ := e.server.Get(key)
		last, known := seen[key]
		switch {
		case e.server.TTL(key) == 0: // Deferred requests do not expire.
		case !known || last.value != value:
			kept[key] = sighting{value, now}
		case now.Sub(last.since) > e.server.TTL(key):
			e.server.Del(key)
		default:
			kept[key] = last
		}
		e.calls.Unlock()
	}
	return kept
}

func (e *embedded) stop() {
	close(e.stopped)
	e.server.Close()
}
