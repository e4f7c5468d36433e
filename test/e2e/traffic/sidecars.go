package traffic

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Sidecars stands in for the sidecars of pods that run nowhere, so that one node can hold thousands.
type Sidecars struct {
	Limiterd string
	CABundle []byte
	// Tokens holds one for each pod.
	Tokens []string
	// Stuck has them acknowledge only their first assignment.
	Stuck bool
}

// These are a real sidecar's.
const (
	dialTimeout, greetTimeout = 2 * time.Second, 3 * time.Second
	firstPause, longestPause  = 20 * time.Millisecond, 2 * time.Second
	keepAliveEvery            = 3 * time.Second
)

// Sighting is the latest that one simulated sidecar has heard.
type Sighting struct {
	// Connected is when its latest stream brought its first assignment.
	Connected time.Time
	// Count is that of a limit in its assignment, and has been since Changed.
	Count   int64
	Changed time.Time
}

// Sightings has one for each token.
type Sightings struct {
	mu  sync.Mutex
	all []Sighting
}

// All returns them in the order of the tokens.
func (s *Sightings) All() []Sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]Sighting(nil), s.all...)
}

func (s *Sightings) note(sidecar int, assignment *snapshot.Assignment, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := &s.all[sidecar]
	if first {
		seen.Connected = time.Now()
	}
	for limit := range assignment.Limits() {
		if count := limit.Tier(0).Count; count != seen.Count {
			seen.Count, seen.Changed = count, time.Now()
		}
	}
}

// Play keeps a stream to limiterd for each token, in the background.
func (s Sidecars) Play() *Sightings {
	seen := &Sightings{all: make([]Sighting, len(s.Tokens))}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(s.CABundle)
	for i, token := range s.Tokens {
		go func() {
			// The pods of a cluster do not all start in one instant.
			time.Sleep(rand.N(time.Second + time.Duration(len(s.Tokens))*time.Millisecond))
			for pause := firstPause; ; pause = min(2*pause, longestPause) {
				s.stream(config, token, func(assignment *snapshot.Assignment, first bool) {
					pause = firstPause / 2
					seen.note(i, assignment, first)
				})
				time.Sleep(rand.N(pause))
			}
		}()
	}
	return seen
}

// stream returns when it breaks or is asked to move. A failed write shows as a failed read.
func (s Sidecars) stream(config *tls.Config, token string, assigned func(assignment *snapshot.Assignment, first bool)) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: dialTimeout}, "tcp", s.Limiterd, config)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(greetTimeout))
	_, _ = conn.Write(wire.Frame(wire.KindHello, wire.Hello{Version: wire.Version, Token: token}))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go keepAlive(ctx, conn)

	for frames, acknowledged := wire.NewReader(conn), false; ; {
		kind, payload, err := frames.Next(wire.MaxDown)
		if err != nil || kind == wire.KindMove {
			return
		}
		if kind != wire.KindAssignment || s.Stuck && acknowledged {
			continue
		}
		assignment, err := wire.Decode[snapshot.Assignment](payload)
		if err != nil {
			return
		}
		_ = conn.SetReadDeadline(time.Time{})
		assigned(&assignment, !acknowledged)
		_, _ = conn.Write(wire.Frame(wire.KindReport, wire.Report{Digests: assignment.Digests(), Disabled: assignment.Disabled}))
		acknowledged = true
	}
}

func keepAlive(ctx context.Context, conn *tls.Conn) {
	for {
		select {
		case <-time.After(keepAliveEvery):
			_, _ = conn.Write(wire.AppendKeepAlive(nil, 0))
		case <-ctx.Done():
			return
		}
	}
}
