package jobs

import (
	"runtime"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/decide"
)

const (
	// A queue has from leastWindow to mostWindow deliveries under way: one more after each
	// that works, and the fewest again once one must wait for quota.
	leastWindow, mostWindow = 4, 64
	retryPause              = 250 * time.Millisecond
	// longestPause lets an edit or a reset reach a queue that waits for quota.
	longestPause = time.Second
)

// queue has one call in flight, and what happens meanwhile makes up the next. Client.mu guards it.
type queue struct {
	name     snapshot.Queue
	running  bool
	arrivals []arrival
	outcomes []wire.Outcome
	// expecting says that a job may be due, though none is claimed before pausedTo.
	expecting          bool
	pausedTo           time.Time
	window, delivering int
	// failingSince is when the store first missed the outcomes, which are not sent again before retryAt.
	failingSince, retryAt time.Time
	// due fires when the store's next job is due, and resume when a pause ends.
	due, resume *time.Timer
}

type arrival struct {
	job    wire.Job
	at     time.Time
	stored chan error
}

func (q *queue) expectJobs() { q.expecting = true }

// update changes a queue, and sees to it that the store is told.
func (c *Client) update(name snapshot.Queue, change func(*queue)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queues[name]
	if q == nil {
		q = &queue{name: name, window: leastWindow}
		q.due = time.AfterFunc(time.Hour, func() { c.update(name, (*queue).expectJobs) })
		q.resume = time.AfterFunc(time.Hour, func() { c.update(name, func(*queue) {}) })
		q.due.Stop()
		q.resume.Stop()
		c.queues[name] = q
	}
	change(q)
	if !q.running {
		q.running = true
		go c.run(q)
	}
}

func (c *Client) run(q *queue) {
	for {
		// Requests that have already arrived get their turn to join the call.
		runtime.Gosched()
		call, arrivals, to := c.nextCall(q)
		if call == nil {
			return
		}
		reply := c.call(*call)
		c.Stored.Add(uint64(reply.Stored))
		for i, arrival := range arrivals {
			switch {
			case i < reply.Stored:
				arrival.stored <- nil
			case reply.Full:
				arrival.stored <- decide.ErrQueueFull
			default:
				arrival.stored <- errUnavailable
			}
		}
		c.noteReply(q, call, &reply)
		for _, job := range reply.Claimed {
			go c.work(q.name, job, to)
		}
	}
}

// nextCall makes the next call. With nothing to say it returns nil, and the queue stops running.
func (c *Client) nextCall(q *queue) (*wire.JobCall, []arrival, *app) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, call, to := time.Now(), &wire.JobCall{Queue: q.name}, c.app.Load()
	for len(q.arrivals) > 0 && now.Sub(q.arrivals[0].at) > callTimeout {
		q.arrivals[0].stored <- errUnavailable
		q.arrivals[0], q.arrivals = arrival{}, q.arrivals[1:]
	}
	for size := 0; len(call.Store) < min(len(q.arrivals), wire.MaxJobs) && size < wire.JobBatchBytes; {
		job := q.arrivals[len(call.Store)].job
		call.Store, size = append(call.Store, job), size+len(job.Record)
	}
	arrivals := slices.Clone(q.arrivals[:len(call.Store)])
	q.arrivals = slices.Delete(q.arrivals, 0, len(arrivals))
	if !now.Before(q.retryAt) {
		call.Outcomes = slices.Clone(q.outcomes[:min(len(q.outcomes), wire.MaxJobs)])
	}
	q.expecting = q.expecting || len(arrivals) > 0
	if q.expecting && to != nil && !now.Before(q.pausedTo) && q.delivering < q.window {
		call.Claim, q.expecting = q.window-q.delivering, false
	}
	if len(call.Store)+len(call.Outcomes)+call.Claim > 0 {
		return call, arrivals, to
	}
	q.running = false
	if len(q.outcomes) > 0 {
		q.resume.Reset(q.retryAt.Sub(now))
	} else if q.expecting && now.Before(q.pausedTo) {
		q.resume.Reset(q.pausedTo.Sub(now))
	}
	return nil, nil, nil
}

func (c *Client) noteReply(q *queue, call *wire.JobCall, reply *wire.JobReply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	q.delivering += len(reply.Claimed)
	switch {
	case reply.Settled:
		q.outcomes, q.failingSince = slices.Delete(q.outcomes, 0, len(call.Outcomes)), time.Time{}
	case q.failingSince.IsZero():
		q.failingSince, q.retryAt = now, now.Add(retryPause)
	case now.Sub(q.failingSince) > wire.JobLease:
		// The claims have run out, so the jobs come round again whatever is said of them.
		q.outcomes, q.failingSince = nil, time.Time{}
	default:
		q.retryAt = now.Add(retryPause)
	}
	if reply.Next != nil && *reply.Next == 0 {
		q.expecting = true
	} else if reply.Next != nil {
		q.due.Reset(*reply.Next)
	}
}

// work delivers a claimed job, and keeps the claim for as long as that takes.
func (c *Client) work(name snapshot.Queue, job wire.Job, to *app) {
	ended := false // guarded by c.mu
	var renew func()
	renew = func() {
		c.update(name, func(q *queue) {
			if !ended {
				q.outcomes = append(q.outcomes, wire.Outcome{ID: job.ID, Claim: job.Claim, Fate: wire.Renewed})
				time.AfterFunc(wire.JobLease/4, renew)
			}
		})
	}
	defer time.AfterFunc(wire.JobLease/4, renew).Stop()
	outcome, pause := c.deliver(&job, to)
	outcome.ID, outcome.Claim = job.ID, job.Claim
	c.update(name, func(q *queue) {
		ended, q.outcomes = true, append(q.outcomes, outcome)
		q.delivering--
		if outcome.Fate == wire.Postponed {
			q.window, q.pausedTo = leastWindow, time.Now().Add(min(pause, longestPause))
		} else {
			q.window = min(q.window+1, mostWindow)
		}
	})
}
