package store

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// embedded is a Redis inside this process. It runs the same script, and keeps nothing over a restart.
type embedded struct {
	server  *miniredis.Miniredis
	access  access
	stopped chan struct{}
}

const clockStep = 500 * time.Millisecond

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

// expire frees old hashes, as miniredis's clock stands still. A step also shortens the life of a hash
// that was written a moment ago, so it is less than the second by which each outlives its records.
func (e *embedded) expire() {
	for {
		select {
		case <-e.stopped:
			return
		case <-time.After(clockStep):
			e.server.FastForward(clockStep)
		}
	}
}

func (e *embedded) stop() {
	close(e.stopped)
	e.server.Close()
}
