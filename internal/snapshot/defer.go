package snapshot

import (
	"iter"
	"strings"
	"time"
)

// MaxInterval is the longest time between two attempts.
const MaxInterval = day

// Defer says which requests of a route are stored, to be delivered later.
type Defer struct {
	// Always is unset if only the requests over a limit are deferred.
	Always          bool          `json:"always,omitempty"`
	Delay           time.Duration `json:"delay,omitempty"`
	Retry           Retry         `json:"retry"`
	MaxPending      int64         `json:"maxPending"`
	MaxPendingBytes int64         `json:"maxPendingBytes"`
}

// Retry is stored with each request, which so outlives its policy.
type Retry struct {
	Attempts int           `json:"attempts"`
	Interval time.Duration `json:"interval"`
	Doubles  bool          `json:"doubles,omitempty"`
}

// After returns the wait that follows the nth failed attempt, counted from 1.
func (r Retry) After(n int) time.Duration {
	if r.Doubles {
		return min(r.Interval<<(n-1), MaxInterval)
	}
	return r.Interval
}

// Queue names the deferred requests of one route of one Service, within a namespace.
type Queue string

// QueueOf joins three names, none of which can hold a slash.
func QueueOf(service, policy, route string) Queue { return Queue(service + "/" + policy + "/" + route) }

// Names undoes QueueOf.
func (q Queue) Names() (service, policy, route string) {
	service, rest, _ := strings.Cut(string(q), "/")
	policy, route, _ = strings.Cut(rest, "/")
	return service, policy, route
}

// Queues yields the Service's routes that defer.
func (s *Service) Queues() iter.Seq2[Queue, *Defer] {
	return func(yield func(Queue, *Defer) bool) {
		for _, policy := range s.Policies {
			for _, route := range policy.Routes {
				if route.Defer != nil && !yield(QueueOf(s.Name, policy.Name, route.Name), route.Defer) {
					return
				}
			}
		}
	}
}
