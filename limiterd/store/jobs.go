package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/lua"
)

var jobsScript = newScript(lua.Jobs)

// Queue is the deferred requests of one route. Its methods are the operations of lua/jobs.lua.
type Queue struct {
	store     *Store
	namespace string
	Name      snapshot.Queue
	// Selector picks the pods of the Service, as it did when the last request was stored.
	Selector map[string]string
}

// Queue returns a queue, which need not exist yet.
func (s *Store) Queue(namespace string, name snapshot.Queue, selector map[string]string) Queue {
	return Queue{s, namespace, name, selector}
}

// Queues returns those of a namespace that hold jobs, or did lately.
func (s *Store) Queues(ctx context.Context, namespace string) (queues []Queue, err error) {
	result, err := s.run(ctx, jobsScript, []string{s.queueIndex(namespace)}, []byte("queues"))
	for r := results(result); r != "" && err == nil; {
		queue := s.Queue(namespace, snapshot.Queue(r.text()), nil)
		err = json.Unmarshal([]byte(r.text()), &queue.Selector)
		queues = append(queues, queue)
	}
	return queues, err
}

func (s *Store) queueIndex(namespace string) string { return s.keyStem(namespace) + "queues" }

func (q Queue) run(ctx context.Context, operation string, args ...[]byte) (results, error) {
	stem := q.store.keyStem(q.namespace) + "queue:" + string(q.Name)
	keys := []string{q.store.queueIndex(q.namespace), stem + ":records", stem + ":states", stem + ":pending", stem + ":failed"}
	result, err := q.store.run(ctx, jobsScript, keys, append([][]byte{[]byte(operation), []byte(q.Name)}, args...)...)
	return results(result), err
}

// Store adds jobs, from the first, for as long as there is room, and returns how many.
func (q Queue) Store(ctx context.Context, terms *snapshot.Defer, jobs []wire.Job) (int, error) {
	if err := q.store.checkKeeps(ctx, q.namespace); err != nil {
		return 0, err
	}
	selector, _ := json.Marshal(q.Selector) // Plain data always encodes.
	args := [][]byte{selector, millis(terms.Delay), number(terms.MaxPending), number(terms.MaxPendingBytes)}
	for _, job := range jobs {
		args = append(args, []byte(job.ID), job.Record)
	}
	r, err := q.run(ctx, "store", args...)
	return int(r.number()), err
}

// Work records outcomes, and then claims due jobs. next is when another is due, or nil if none is pending.
func (q Queue) Work(ctx context.Context, outcomes []wire.Outcome, claim int) (claimed []wire.Job, next *time.Duration, err error) {
	args := [][]byte{millis(wire.JobLease), number(int64(claim)), number(wire.JobBatchBytes)}
	for _, o := range outcomes {
		args = append(args, []byte(o.ID), number(o.Claim), []byte(o.Fate), millis(o.Wait), number(int64(o.Status)))
	}
	r, err := q.run(ctx, "work", args...)
	for r != "" {
		// The last value is the wait, and each before it belongs to a job.
		if first := r.text(); r != "" {
			claimed = append(claimed, wire.Job{ID: first, Attempts: int(r.number()), Claim: r.number(), Record: []byte(r.text())})
		} else if wait, _ := strconv.ParseInt(first, 10, 64); wait >= 0 {
			next = new(time.Duration(wait) * time.Millisecond)
		}
	}
	return claimed, next, err
}

// Measure returns the queue's size. It also clears away the failures that have been kept long enough.
func (q Queue) Measure(ctx context.Context) (wire.Backlog, error) {
	r, err := q.run(ctx, "measure")
	return wire.Backlog{
		Namespace: q.namespace, Queue: q.Name,
		Pending: r.number(), Failed: r.number(), Bytes: r.number(), Overdue: time.Duration(r.number()) * time.Millisecond,
	}, err
}

// List returns the first jobs in line, or the oldest failures.
func (q Queue) List(ctx context.Context, failed bool, most int) (jobs []wire.JobState, err error) {
	which := "pending"
	if failed {
		which = "failed"
	}
	r, err := q.run(ctx, "list", []byte(which), number(int64(most)))
	for r != "" {
		jobs = append(jobs, q.state(&r))
	}
	return jobs, err
}

// Show returns a job and its record, which is nil if the queue has no such job.
func (q Queue) Show(ctx context.Context, id string) (job wire.JobState, record []byte, err error) {
	r, err := q.run(ctx, "show", []byte(id))
	if r == "" {
		return job, nil, err
	}
	job = q.state(&r)
	return job, []byte(r.text()), nil
}

func (q Queue) state(r *results) wire.JobState {
	return wire.JobState{
		Queue: q.Name, ID: r.text(), Failed: r.number() == 1, Attempts: int(r.number()), Status: int(r.number()),
		Bytes: r.number(), At: time.UnixMilli(r.number()).UTC(),
	}
}

// Replay makes jobs due now, with all their attempts. It returns those that it found.
func (q Queue) Replay(ctx context.Context, ids []string) ([]string, error) {
	return q.change(ctx, "replay", ids)
}

// Drop deletes jobs. It returns those that it found.
func (q Queue) Drop(ctx context.Context, ids []string) ([]string, error) {
	return q.change(ctx, "drop", ids)
}

func (q Queue) change(ctx context.Context, operation string, ids []string) (found []string, err error) {
	var args [][]byte
	for _, id := range ids {
		args = append(args, []byte(id))
	}
	r, err := q.run(ctx, operation, args...)
	for r != "" {
		found = append(found, r.text())
	}
	return found, err
}

func number(n int64) []byte { return fmt.Append(nil, n) }

// millis rounds up, and allows for the script's clock being rounded down, so that nothing comes early.
func millis(d time.Duration) []byte {
	if d > 0 {
		d += 2*time.Millisecond - 1
	}
	return number(d.Milliseconds())
}

// results is what is left to read of the script's result.
type results string

func (r *results) text() string {
	digits, rest, _ := strings.Cut(string(*r), ":")
	length, _ := strconv.ParseUint(digits, 10, 31)
	end := min(int(length), len(rest))
	*r = results(rest[end:])
	return rest[:end]
}

func (r *results) number() int64 {
	n, _ := strconv.ParseInt(r.text(), 10, 64)
	return n
}
