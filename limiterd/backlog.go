package limiterd

import (
	"context"
	"maps"
	"sync"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

const (
	surveyEvery = time.Second
	// idleSurveyEvery is for a namespace in which nothing defers: a deleted policy may have left jobs there.
	idleSurveyEvery = 15 * time.Second
)

// backlogs is what limiterd last saw of each namespace's queues. It looks so that no sidecar need poll.
type backlogs struct {
	mu      sync.Mutex
	surveys map[string]survey
}

type survey struct {
	tried     time.Time
	sizes     []wire.Backlog
	selectors map[snapshot.Queue]map[string]string // nil until the store has answered
}

func (b *backlogs) of(namespace string) survey {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.surveys[namespace]
}

func (b *backlogs) selector(namespace string, queue snapshot.Queue) map[string]string {
	return b.of(namespace).selectors[queue]
}

func (b *backlogs) surveyed(namespace string) bool { return b.of(namespace).selectors != nil }

// Backlogs returns the size of each queue that holds jobs.
func (s *Server) Backlogs() (all []wire.Backlog) {
	s.backlogs.mu.Lock()
	defer s.backlogs.mu.Unlock()
	for _, seen := range s.backlogs.surveys {
		all = append(all, seen.sizes...)
	}
	return all
}

func (s *Server) watchBacklogs(ctx context.Context) {
	ticker := time.NewTicker(surveyEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		streams, busy := s.namespacesToSurvey()
		for namespace, isBusy := range busy {
			if s.StoreError() == nil && (isBusy || time.Since(s.backlogs.of(namespace).tried) > idleSurveyEvery) {
				seen := s.survey(ctx, namespace)
				for _, st := range streams[namespace] {
					st.wake(seen)
				}
			}
		}
	}
}

// namespacesToSurvey says of each whether it defers or has jobs, and forgets all others.
func (s *Server) namespacesToSurvey() (streams map[string][]*stream, busy map[string]bool) {
	streams, busy = map[string][]*stream{}, map[string]bool{}
	s.mu.Lock()
	for st, ack := range s.acks {
		streams[ack.Namespace] = append(streams[ack.Namespace], st)
		busy[ack.Namespace] = busy[ack.Namespace] || len(st.grant.Load().queues) > 0
	}
	s.mu.Unlock()
	if pods, inCluster := s.directory.(PodDirectory); inCluster {
		for _, namespace := range pods.Deferring() {
			busy[namespace] = true
		}
	}
	for _, backlog := range s.Backlogs() {
		busy[backlog.Namespace] = true
	}
	s.backlogs.mu.Lock()
	defer s.backlogs.mu.Unlock()
	maps.DeleteFunc(s.backlogs.surveys, func(namespace string, _ survey) bool {
		_, wanted := busy[namespace]
		return !wanted
	})
	return streams, busy
}

// survey measures a namespace's queues. If the store fails, the last figures stand.
func (s *Server) survey(ctx context.Context, namespace string) survey {
	ctx, cancel := context.WithTimeout(ctx, surveyEvery)
	defer cancel()
	seen := survey{selectors: map[snapshot.Queue]map[string]string{}}
	queues, err := s.store.Queues(ctx, namespace)
	for i := 0; i < len(queues) && err == nil; i++ {
		var size wire.Backlog
		size, err = queues[i].Measure(ctx)
		if size.Pending+size.Failed > 0 {
			seen.sizes, seen.selectors[size.Queue] = append(seen.sizes, size), queues[i].Selector
		}
	}
	if err != nil {
		seen = s.backlogs.of(namespace)
	}
	seen.tried = time.Now()
	s.backlogs.mu.Lock()
	defer s.backlogs.mu.Unlock()
	s.backlogs.surveys[namespace] = seen
	return seen
}

// wake tells the sidecar of the queues that it can work on.
func (st *stream) wake(seen survey) {
	var wake wire.JobWake
	for _, size := range seen.sizes {
		if _, ready := st.serves(size.Queue, seen.selectors[size.Queue]); ready && size.Pending > 0 {
			wake.Queues = append(wake.Queues, size.Queue)
		}
	}
	// A sidecar that has stopped reading must not hold up the others.
	if len(wake.Queues) > 0 && !st.waking.Swap(true) {
		go func() {
			defer st.waking.Store(false)
			_ = st.write(wire.Frame(wire.KindJobWake, wake))
		}()
	}
}
