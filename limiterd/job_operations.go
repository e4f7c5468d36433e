package limiterd

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
)

const maxListedJobs = 1000

// shownHeaders is a list of the harmless, as any other name may be an app's own for a credential.
var shownHeaders = []string{"host", "accept", "content-type", "content-length", "content-encoding", "user-agent", "idempotency-key"}

func (s *Server) handleJobs(all map[string]Operation) {
	handle(all, oncall.ListJobs, s.listJobs)
	handle(all, oncall.ShowJob, s.showJob)
	handle(all, oncall.ReplayJobs, s.changeJobs("Replayed", store.Queue.Replay))
	handle(all, oncall.DropJobs, s.changeJobs("Dropped", store.Queue.Drop))
}

func (s *Server) listJobs(ctx context.Context, scope *Scope, filter oncall.JobFilter) (jobs []wire.JobState, err error) {
	queues, err := s.store.Queues(ctx, scope.Namespace)
	for i := 0; i < len(queues) && err == nil; i++ {
		var more []wire.JobState
		more, err = queues[i].List(ctx, filter.Failed, max(maxListedJobs/len(queues), 1))
		jobs = append(jobs, more...)
	}
	return jobs, s.conceal(err)
}

func (s *Server) showJob(ctx context.Context, scope *Scope, id string) (job oncall.JobDetail, err error) {
	var stored []byte
	queues, err := s.store.Queues(ctx, scope.Namespace)
	for i := 0; i < len(queues) && err == nil && stored == nil; i++ {
		job.JobState, stored, err = queues[i].Show(ctx, id)
	}
	if err != nil {
		return job, s.conceal(err)
	} else if stored == nil {
		return job, fmt.Errorf("namespace %s has no job %q; it may have been delivered", scope.Namespace, id)
	}
	record, err := wire.DecodeRecord(stored)
	method, target := record.ReadHead(func(name, value []byte) {
		if !slices.Contains(shownHeaders, strings.ToLower(string(name))) {
			value = []byte("(hidden)")
		}
		job.Head = append(job.Head, fmt.Sprintf("%s: %q", name, value))
	})
	path, _, _ := bytes.Cut(target, []byte("?"))
	job.Head = slices.Insert(job.Head, 0, fmt.Sprintf("%s %q", method, path))
	return job, err
}

func (s *Server) changeJobs(reason string, change func(store.Queue, context.Context, []string) ([]string, error)) func(context.Context, *Scope, []string) ([]string, error) {
	return func(ctx context.Context, scope *Scope, ids []string) (found []string, err error) {
		if len(ids) > maxListedJobs {
			return nil, fmt.Errorf("name at most %d jobs", maxListedJobs)
		}
		queues, err := s.store.Queues(ctx, scope.Namespace)
		for i := 0; i < len(queues) && err == nil; i++ {
			var more []string
			more, err = change(queues[i], ctx, ids)
			found = append(found, more...)
			if len(more) > 0 {
				scope.noteJobs(queues[i].Name, reason, len(more))
			}
		}
		return found, s.conceal(err)
	}
}

// noteJobs has an Event recorded on the queue's policy, which need not exist any more.
func (scope *Scope) noteJobs(queue snapshot.Queue, reason string, count int) {
	_, name, route := queue.Names()
	change := oncall.Change{Policy: name, Reason: reason, Message: fmt.Sprintf("%s %d of the requests deferred on route %s", strings.ToLower(reason), count, route)}
	for _, service := range scope.Rules.Services {
		for _, policy := range service.Policies {
			if policy.Name == name {
				change.UID = policy.UID
			}
		}
	}
	scope.changes = append(scope.changes, change)
}
