// Package sidecar is the proxy in front of an app: it accepts connections, keeps the stream to
// limiterd, and wires the relays to the decider.
package sidecar

import (
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/jobs"
	"weir.dev/weir/sidecar/quota"
)

const (
	// defaultBudget is for a process with no memory limit.
	defaultBudget = 1 << 30
	// outsideBudget is for what clients cannot make grow past its own bound: the runtime, the rules and the caches.
	outsideBudget = 32 << 20
	leastBudget   = 8 << 20
)

// Options say how a proxy reaches limiterd.
type Options struct {
	// Dial opens a stream.
	Dial func(ctx context.Context) (net.Conn, error)
	// Hello returns what identifies the sidecar. The proxy fills in Version and Holder.
	Hello func() (wire.Hello, error)
	// Initial, if set, is in force until limiterd sends an assignment.
	Initial *snapshot.Assignment
	// Assigned, if set, is told of each assignment once it is in force.
	Assigned func(snapshot.Assignment)
	// DialApp is for deferred requests. Without it they go where the Router leads with no connection.
	DialApp jobs.Dial
	Log     *slog.Logger
}

// Proxy limits the requests on the connections that it is given.
type Proxy struct {
	options Options
	holder  uint64
	budget  *budget.Budget
	quota   *quota.Client
	decider *decide.Decider
	callers *callers
	jobs    *jobs.Client

	connected     chan struct{}
	connectedOnce sync.Once
	connections   atomic.Int64
	complained    atomic.Bool

	// mu orders assignments, and guards what follows.
	mu     sync.Mutex
	stream *stream
	report wire.Report
}

// New returns a proxy. Its memory budget follows from GOMEMLIMIT.
func New(options Options) *Proxy {
	size := int64(defaultBudget)
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		size = max(limit-outsideBudget, leastBudget)
	}
	p := &Proxy{
		options: options, holder: rand.Uint64N(1 << 48),
		budget: budget.New(size), quota: quota.New(options.Log), connected: make(chan struct{}),
	}
	p.callers = newCallers(p.send)
	p.decider = decide.New(p.quota, p.budget, p.callers.lookUp, options.Log)
	p.jobs = jobs.New(p.send, p.decider, p.budget)
	p.decider.UseKeeper(p.jobs)
	if options.Initial != nil {
		p.decider.Assign(options.Initial)
	}
	return p
}

// Connected is closed once limiterd's first assignment is in force.
func (p *Proxy) Connected() <-chan struct{} { return p.connected }
