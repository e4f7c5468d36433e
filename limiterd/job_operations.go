package limiterd

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
)

const maxListedJobs = 1000

// shownHeaders is a list of the harmless, as any other name may be an app's own for a credential.
var shownHeaders = []string{"host", "accept", "content-type", "content-length", "content-encoding", "user-agent", "idempotency-key"}

func (s *Server) handleJobs(all map[string]Operation) {
	handle(all, oncall.ListJobs, s.listJobs)
	handle(all, oncall.ShowJob, s.showJob)
	handle(all, oncall.ReplayJobs, s.changeJobs(store.Queue.Replay))
	handle(all, oncall.DropJobs, s.changeJobs(store.Queue.Drop))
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

func (s *Server) changeJobs(change func(store.Queue, context.Context, []string) ([]string, error)) func(context.Context, *Scope, []string) ([]string, error) {
	return func(ctx context.Context, scope *Scope, ids []string) (found []string, err error) {
		if len(ids) > maxListedJobs {
			return nil, fmt.Errorf("name at most %d jobs", maxListedJobs)
		}
		queues, err := s.store.Queues(ctx, scope.Namespace)
		for i := 0; i < len(queues) && err == nil; i++ {
			var more []string
			more, err = change(queues[i], ctx, ids)
			found = append(found, more...)
		}
		return found, s.conceal(err)
	}
}
