// Package jobs stores a sidecar's deferred requests, and delivers those of its Services to its
// own app. A delivery never crosses the network, so there is no mark of one for a client to forge.
package jobs

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/decide"
)

const (
	// callTimeout outlasts limiterd's own wait for the store.
	callTimeout = 5 * time.Second
	maxCalls    = 4
)

var errUnavailable = errors.New("the store did not take the request")

// Dial opens a connection to a port of the app, on behalf of a client.
type Dial func(from netip.Addr, port uint16) (*net.TCPConn, error)

// Client is a sidecar's access to the queues.
type Client struct {
	send    func(frame []byte) bool
	decider *decide.Decider
	budget  *budget.Budget
	calls   chan struct{}
	// app is set while jobs may be claimed.
	app        atomic.Pointer[app]
	namedPorts atomic.Pointer[map[string]uint16]
	// Stored and Delivered count requests, and Missed the attempts that failed.
	Stored, Delivered, Missed atomic.Uint64

	mu      sync.Mutex
	queues  map[snapshot.Queue]*queue
	seq     uint64
	awaited map[uint64]chan wire.JobReply
}

// New returns a client that reaches limiterd through send, which reports whether a frame is on its way.
func New(send func([]byte) bool, decider *decide.Decider, memory *budget.Budget) *Client {
	c := &Client{
		send: send, decider: decider, budget: memory, calls: make(chan struct{}, maxCalls),
		queues: map[snapshot.Queue]*queue{}, awaited: map[uint64]chan wire.JobReply{},
	}
	c.SetNamedPorts(nil)
	return c
}

// SetNamedPorts gives the numbers of the pod's named ports.
func (c *Client) SetNamedPorts(ports map[string]uint16) { c.namedPorts.Store(&ports) }

// DeliverTo has jobs claimed and delivered until ctx ends.
func (c *Client) DeliverTo(ctx context.Context, dial Dial) {
	c.app.Store(&app{dial: dial})
	context.AfterFunc(ctx, func() { c.app.Store(nil) })
}

// Busy reports whether the store has yet to hear of something.
func (c *Client) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range c.queues {
		if q.running {
			return true
		}
	}
	return false
}

// Keep implements decide.Keeper.
func (c *Client) Keep(name snapshot.Queue, id string, record *wire.Record) error {
	for portName, number := range *c.namedPorts.Load() {
		if number == record.Port {
			record.PortName = portName
		}
	}
	arrival := arrival{wire.Job{ID: id, Record: record.Encode()}, time.Now(), make(chan error, 1)}
	c.update(name, func(q *queue) { q.arrivals = append(q.arrivals, arrival) })
	return <-arrival.stored
}

// Receive takes a frame from limiterd.
func (c *Client) Receive(kind wire.Kind, payload []byte) error {
	if kind == wire.KindJobWake {
		wake, err := wire.Decode[wire.JobWake](payload)
		for _, name := range wake.Queues {
			c.update(name, (*queue).expectJobs)
		}
		return err
	}
	reply, err := wire.Decode[wire.JobReply](payload)
	c.mu.Lock()
	defer c.mu.Unlock()
	if awaited := c.awaited[reply.Seq]; awaited != nil && err == nil {
		awaited <- reply
		delete(c.awaited, reply.Seq)
	}
	return err
}

// Detach gives up the calls that are under way, as their stream has ended.
func (c *Client) Detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, awaited := range c.awaited {
		close(awaited)
	}
	clear(c.awaited)
}

// call returns an empty reply if none comes.
func (c *Client) call(call wire.JobCall) (reply wire.JobReply) {
	c.calls <- struct{}{}
	awaited := make(chan wire.JobReply, 1)
	c.mu.Lock()
	c.seq++
	call.Seq, c.awaited[c.seq] = c.seq, awaited
	c.mu.Unlock()
	if c.send(wire.Frame(wire.KindJobCall, call)) {
		select {
		case reply = <-awaited:
		case <-time.After(callTimeout):
		}
	}
	<-c.calls
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.awaited, call.Seq)
	return reply
}
