package quota

import (
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Limit is a limit, with what its policy and Service say of an outage.
type Limit struct {
	*snapshot.Limit
	FailureMode snapshot.FailureMode
	Timeout     time.Duration
	// Pods is how many share the count in the Local failure mode. It is at least 1.
	Pods int64
}

// Basis is where an answer came from.
type Basis uint8

// The bases. An ask stays Unanswered if another refused the request first.
const (
	Unanswered Basis = iota
	// Shared is the store's answer, fresh or remembered.
	Shared
	// Local is this pod's own count.
	Local
	// Waived is no count at all: the Allow failure mode, or a shadow limit that could not be counted.
	Waived
	// Denied is the Deny failure mode.
	Denied
)

// Ask is one counter that a request must fit in, and after Take its answer.
type Ask struct {
	Limit *Limit
	Key   wire.Key
	Tier  uint8
	// NoBan has the store neither begin a ban for the ask nor apply one.
	NoBan bool

	Basis Basis
	wire.Answer

	cost int64
	// twin is set if an earlier ask of the request spends the same counter.
	twin bool
	// spent is set while the cost stands charged, and receipt is the store's for it.
	spent   bool
	receipt int64
	// lease is set on the ask that applies for one.
	lease *lease
}

// counter is one key of one family of counters.
type counter struct {
	family uint64
	key    wire.Key
}

func (a *Ask) counter() counter { return counter{a.Limit.Counter, a.Key} }

// Quota is what the ask's tier allows.
func (a *Ask) Quota() snapshot.Quota { return a.Limit.Tier(a.Tier) }

// Over reports whether the limit has no room for the request.
func (a *Ask) Over() bool { return a.Code != wire.Fits }

// Refuses reports whether the ask stops the request.
func (a *Ask) Refuses() bool { return a.Over() && !a.Limit.Shadow }

// Open reports whether the ask is waiting to be settled.
func (a *Ask) Open() bool {
	return a.spent && (a.Limit.Algorithm == snapshot.Concurrency || a.Limit.Provisional())
}

// Cost is what was charged up front.
func (a *Ask) Cost() int64 { return a.cost }

func (a *Ask) charge() wire.Charge {
	return wire.Charge{Limit: a.Limit.ID, Key: a.Key, Amount: a.cost, Tier: a.Tier}
}

// Ticket is the asks of one request, which pass or fail together. It can be used again.
type Ticket struct {
	Asks []Ask
	// MayDelay says that the request can be held.
	MayDelay bool
	// Outdated says that a limit was edited away meanwhile. Nothing is spent: match the request again.
	Outdated bool

	deadline time.Duration
	done     chan struct{}
}

// Refused reports whether any ask stops the request.
func (t *Ticket) Refused() bool {
	for i := range t.Asks {
		if t.Asks[i].Refuses() {
			return true
		}
	}
	return false
}

// Prepare clears the answers. Limits that name one counter spend it once, at the highest of their costs.
// Take begins with it.
func (t *Ticket) Prepare() {
	t.Outdated = false
	for i := range t.Asks {
		ask := &t.Asks[i]
		ask.Basis, ask.Answer, ask.cost, ask.twin, ask.spent = Unanswered, wire.Answer{}, ask.Limit.Cost, false, false
		for j := range i {
			if earlier := &t.Asks[j]; earlier.counter() == ask.counter() {
				ask.cost, ask.twin = max(ask.cost, earlier.cost), true
				earlier.cost = ask.cost
			}
		}
	}
}

// AppendCharges appends the request that the store is sent: one charge for each unanswered ask
// of a prepared ticket, which must have at least one.
func (t *Ticket) AppendCharges(charges []wire.Charge) []wire.Charge {
	for i := range t.Asks {
		ask := &t.Asks[i]
		if ask.Basis != Unanswered {
			continue
		}
		charge := ask.charge()
		if ask.twin {
			charge.Flags |= wire.CheckOnly
		}
		if ask.NoBan {
			charge.Flags |= wire.NoBan
		}
		if !t.MayDelay && ask.Limit.MaxDelay > 0 && !ask.Limit.Shadow {
			charge.Flags |= wire.NoDelay
		}
		charges = append(charges, charge)
	}
	charges[len(charges)-1].Flags |= wire.Last
	return charges
}

// unanswered counts the asks that need the store, and returns how long the least patient waits.
func (t *Ticket) unanswered() (n int, timeout time.Duration) {
	for i := range t.Asks {
		if ask := &t.Asks[i]; ask.Basis == Unanswered {
			n++
			if n == 1 || ask.Limit.Timeout < timeout {
				timeout = ask.Limit.Timeout
			}
		}
	}
	return n, timeout
}
