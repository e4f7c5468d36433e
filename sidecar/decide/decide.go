// Package decide gives the verdict on a request, and settles its charges once the outcome is
// known. HTTP/1 and HTTP/2 call it alike: Begin, Admit, then Respond, Observe and Trail as
// the response passes, Done before its last byte goes to the client, and Release.
package decide

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/decide/token"
	"weir.dev/weir/sidecar/quota"
)

// Decider holds the rules in force.
type Decider struct {
	quota   *quota.Client
	budget  *budget.Budget
	log     *slog.Logger
	facts   facts
	rules   atomic.Pointer[rules]
	pending atomic.Int64
	keeper  Keeper
	waiting waiting
	sampler atomic.Pointer[sampler]

	// assigning keeps two assignments from building on the same tallies.
	assigning sync.Mutex
}

// facts is what matching must ask of the world.
type facts struct {
	caller func(netip.Addr) wire.Caller
	tokens *token.Verifier
}

func (f *facts) Caller(addr netip.Addr) wire.Caller { return f.caller(addr) }

func (f *facts) Claims(check *snapshot.JWT, bearer []byte) string {
	return f.tokens.Claims(check, bearer)
}

// New returns a decider with no rules. caller names the pod that has an address.
func New(quotas *quota.Client, memory *budget.Budget, caller func(netip.Addr) wire.Caller, log *slog.Logger) *Decider {
	d := &Decider{quota: quotas, budget: memory, log: log, facts: facts{caller, token.NewVerifier(log)}}
	d.rules.Store(newRules(&snapshot.Assignment{}, nil))
	return d
}

// Assign puts an assignment in force, for open connections too.
func (d *Decider) Assign(assignment *snapshot.Assignment) {
	d.assigning.Lock()
	defer d.assigning.Unlock()
	old := d.rules.Load()
	next := newRules(assignment, old.tallies)
	d.facts.tokens.Use(next.tokenChecks)
	d.rules.Store(next)
	old.replace()
}

// Limited reports whether a policy covers the port.
func (d *Decider) Limited(port uint16) bool { return d.rules.Load().port(port) != nil }

// WhenLimited calls f, in a goroutine of its own, once a policy covers the port, unless ctx ends first.
func (d *Decider) WhenLimited(ctx context.Context, port uint16, f func()) {
	current := d.rules.Load()
	if current.port(port) != nil {
		go f()
		return
	}
	// Whichever ends first, the rules or ctx, unhooks the other. ready says that forget is set.
	var forget func() bool
	ready := make(chan struct{})
	stop := context.AfterFunc(current.inForce, func() {
		<-ready
		if forget() {
			d.WhenLimited(ctx, port, f)
		}
	})
	forget = context.AfterFunc(ctx, func() { stop() })
	close(ready)
}

// Pending returns how many requests have begun and not yet been released.
func (d *Decider) Pending() int64 { return d.pending.Load() }
