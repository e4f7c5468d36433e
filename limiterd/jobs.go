package limiterd

import (
	"context"
	"errors"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
)

const (
	jobTimeout = 4 * time.Second
	// maxJobCalls bounds the calls of one stream that are under way. A sidecar makes fewer.
	maxJobCalls = 8
)

// queueGrant lets a sidecar store jobs in a queue.
type queueGrant struct {
	terms    *snapshot.Defer
	selector map[string]string
}

func grantQueues(assignment *snapshot.Assignment) map[snapshot.Queue]queueGrant {
	granted := map[snapshot.Queue]queueGrant{}
	for _, service := range assignment.Services {
		for queue, terms := range service.Queues() {
			granted[queue] = queueGrant{terms, service.Selector}
		}
	}
	return granted
}

// callJobs answers in the background, so that no batch waits behind stored requests.
func (st *stream) callJobs(payload []byte) error {
	call, err := wire.Decode[wire.JobCall](payload)
	if err != nil {
		return err
	}
	if max(len(call.Store), len(call.Outcomes), call.Claim) > wire.MaxJobs ||
		slices.ContainsFunc(call.Store, func(job wire.Job) bool { return !wire.ValidJobID(job.ID) || len(job.Record) == 0 }) ||
		slices.ContainsFunc(call.Outcomes, func(o wire.Outcome) bool { return o.Status < 0 || o.Wait > snapshot.MaxInterval }) {
		return errors.New("malformed call on jobs")
	}
	if st.jobCalls.Add(1) > maxJobCalls {
		st.jobCalls.Add(-1)
		return st.write(wire.Frame(wire.KindJobReply, wire.JobReply{Seq: call.Seq}))
	}
	go func() {
		defer st.jobCalls.Add(-1)
		_ = st.write(wire.Frame(wire.KindJobReply, st.answerJobs(&call))) // The reader finds the fault too.
	}()
	return nil
}

func (st *stream) answerJobs(call *wire.JobCall) wire.JobReply {
	ctx, cancel := context.WithTimeout(context.Background(), jobTimeout)
	defer cancel()
	s, reply := st.server, wire.JobReply{Seq: call.Seq}
	granted, defers := st.grant.Load().queues[call.Queue]
	if !defers {
		// A queue outlives its policy, and is still delivered to the pods that it last selected.
		granted.selector = s.backlogs.selector(st.peer.Namespace, call.Queue)
	}
	queue := s.store.Queue(st.peer.Namespace, call.Queue, granted.selector)
	if defers && len(call.Store) > 0 {
		st.storeJobs(ctx, queue, granted.terms, call.Store, &reply)
	}
	st.workOnJobs(ctx, queue, call, &reply)
	return reply
}

func (st *stream) storeJobs(ctx context.Context, queue store.Queue, terms *snapshot.Defer, jobs []wire.Job, reply *wire.JobReply) {
	stored, err := queue.Store(ctx, terms, jobs)
	reply.Stored, reply.Full = stored, err == nil && stored < len(jobs)
	if err != nil {
		st.server.jobComplaints.Do(func() { st.server.log.Error("requests cannot be deferred, and get 503", "error", err) })
	}
}

// workOnJobs records the call's outcomes and, if the pod is ready, claims jobs for it.
func (st *stream) workOnJobs(ctx context.Context, queue store.Queue, call *wire.JobCall, reply *wire.JobReply) {
	member, ready := st.serves(queue.Name, queue.Selector)
	if !ready {
		call.Claim = 0
	}
	switch {
	case len(call.Outcomes)+call.Claim == 0:
		reply.Settled = true
	case !member:
		// A pod can get its first assignment before limiterd has looked at the backlog.
		reply.Settled = st.server.backlogs.surveyed(st.peer.Namespace)
	default:
		claimed, next, err := queue.Work(ctx, call.Outcomes, call.Claim)
		reply.Claimed, reply.Settled = claimed, err == nil
		if ready {
			reply.Next = next
		}
	}
}

// serves reports whether the sidecar belongs to the queue's Service, and whether it may take jobs now.
func (st *stream) serves(queue snapshot.Queue, selector map[string]string) (member, ready bool) {
	service, _, _ := queue.Names()
	if pods, inCluster := st.server.directory.(PodDirectory); inCluster {
		return pods.Serves(st.peer, service, selector)
	}
	return st.peer.Service == service, st.peer.Service == service
}
