package snapshot

import (
	"iter"
	"net/netip"
	"time"
)

// MaxCount bounds counts, bursts and costs, so that sums of them stay exact in Lua's doubles.
const MaxCount = 1_000_000_000_000

// Algorithm is how a counter counts.
type Algorithm string

// The algorithms. A policy's LeakyBucket compiles to a TokenBucket with a burst of 1.
const (
	FixedWindow   Algorithm = "FixedWindow"
	SlidingWindow Algorithm = "SlidingWindow"
	TokenBucket   Algorithm = "TokenBucket"
	Concurrency   Algorithm = "Concurrency"
)

// OnMissing is what a limit does with a request that lacks one of its values.
type OnMissing string

// The ways to treat a missing value.
const (
	MissingShared OnMissing = "Shared"
	MissingSkip   OnMissing = "Skip"
	MissingRefuse OnMissing = "Refuse"
)

// Limit is one limit of a route.
type Limit struct {
	// ID names the limit on the wire. It outlasts an edit of the count.
	ID uint64 `json:"id,string"`
	// Counter names the family of counters that the limit charges; limits may share it.
	Counter   uint64        `json:"counter,string"`
	Name      string        `json:"name"`
	Algorithm Algorithm     `json:"algorithm"`
	Period    time.Duration `json:"period,omitempty"`
	Quota
	PerClient bool       `json:"perClient,omitempty"`
	By        []Source   `json:"by,omitempty"`
	OnMissing OnMissing  `json:"onMissing"`
	PerPod    bool       `json:"perPod,omitempty"`
	Shadow    bool       `json:"shadow,omitempty"`
	Overrides []Override `json:"overrides,omitempty"`
	// Cost is charged up front; CostFrom and CountOnly correct it after the response.
	Cost      int64         `json:"cost"`
	CostFrom  Source        `json:"costFrom,omitzero"`
	CountOnly []Status      `json:"countOnly,omitempty"`
	Ban       Ban           `json:"ban,omitzero"`
	MaxDelay  time.Duration `json:"maxDelay,omitempty"`
	// LeasePool is the most of one key that all sidecars together may hold in advance.
	LeasePool int64 `json:"leasePool,omitempty"`
}

// Quota is how much a limit allows. Burst is the most at once, which only a bucket sets apart from Count.
type Quota struct {
	Count int64 `json:"count"`
	Burst int64 `json:"burst"`
}

// Tier returns the limit's own quota for 0, and that of its nth override for n.
func (l *Limit) Tier(n uint8) Quota {
	if n == 0 {
		return l.Quota
	}
	return l.Overrides[n-1].Quota
}

// Split reports whether the limit has more than one key.
func (l *Limit) Split() bool { return l.PerClient || len(l.By) > 0 }

// Provisional reports whether a charge may be corrected after the response.
func (l *Limit) Provisional() bool {
	return len(l.CountOnly) > 0 || l.CostFrom.Kind != ""
}

// Override is another quota for the requests that meet all of its conditions.
type Override struct {
	When []Condition `json:"when"`
	Quota
	Unlimited bool `json:"unlimited,omitempty"`
}

// Condition holds when the source's value is one of Values, has its SHA-256 (in hex)
// among Hashes or, for the client's address, lies in one of CIDRs.
type Condition struct {
	Source Source         `json:"source"`
	Values []string       `json:"values,omitempty"`
	Hashes []string       `json:"hashes,omitempty"`
	CIDRs  []netip.Prefix `json:"cidrs,omitempty"`
}

// Ban shuts a key out for Duration, doubling on each repeat up to Max.
type Ban struct {
	Duration time.Duration `json:"duration"`
	Max      time.Duration `json:"max"`
}

// Limits yields every limit of the assignment.
func (a *Assignment) Limits() iter.Seq[*Limit] {
	return func(yield func(*Limit) bool) {
		for _, service := range a.Services {
			for _, policy := range service.Policies {
				for _, route := range policy.Routes {
					for i := range route.Limits {
						if !yield(&route.Limits[i]) {
							return
						}
					}
				}
			}
		}
	}
}
