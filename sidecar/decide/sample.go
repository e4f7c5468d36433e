package decide

import (
	"cmp"
	"sync"
	"time"

	"weir.dev/weir/internal/busiest"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/match"
)

const (
	sampleTime = time.Second
	// A key with more than one in trackedClients of a sample's requests is never missed.
	trackedClients  = 256
	reportedClients = 32
	// reportedLimits keeps a sample within a frame.
	reportedLimits = 1000
)

// sampler finds the busiest keys of one sample.
type sampler struct {
	mu      sync.Mutex
	clients *busiest.Counter[sampledKey, wire.ClientSample]
}

type sampledKey struct {
	limit uint64
	hash  wire.Key
}

func (s *sampler) see(lim *limit, key *match.Key) {
	if !lim.Split() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients.Add(sampledKey{lim.ID, key.Hash}, func() wire.ClientSample {
		return wire.ClientSample{Policy: lim.tally.name.Policy, Limit: lim.Name, Client: key.Describe(lim.Limit.Limit)}
	})
}

func (s *sampler) busiest() (clients []wire.ClientSample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.clients.Top(reportedClients, func(a, b wire.ClientSample) int { return cmp.Compare(a.Client, b.Client) }) {
		entry.Label.Requests = entry.Count
		clients = append(clients, entry.Label)
	}
	return clients
}

// Sample watches the traffic for a second, and then calls report. While one sample is
// being taken it does nothing, as that one serves all who are waiting.
func (d *Decider) Sample(report func(wire.Sample)) {
	s := &sampler{clients: busiest.New[sampledKey, wire.ClientSample](trackedClients)}
	if !d.sampler.CompareAndSwap(nil, s) {
		return
	}
	// These tallies only grow, even if an edit drops their limits meanwhile.
	began, before := time.Now(), map[*tally]Tally{}
	for _, t := range d.rules.Load().tallies {
		before[t] = t.read()
	}
	time.AfterFunc(sampleTime, func() {
		d.sampler.Store(nil)
		sample := wire.Sample{Seconds: time.Since(began).Seconds(), Clients: s.busiest()}
		for t, was := range before {
			now := t.read()
			row := wire.LimitSample{
				Policy: was.Policy, Limit: was.Limit, Passed: now.Passed - was.Passed,
				Refused: now.Refused - was.Refused, ShadowRefused: now.ShadowRefused - was.ShadowRefused,
			}
			if row.Passed+row.Refused+row.ShadowRefused > 0 && len(sample.Limits) < reportedLimits {
				sample.Limits = append(sample.Limits, row)
			}
		}
		report(sample)
	})
}
