package limiterd

import (
	"context"
	"errors"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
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
	queue := s.store.Queue(st.peer.Namespace, call.Queue, granted.selector)
	var err error
	if defers && len(call.Store) > 0 {
		reply.Stored, err = queue.Store(ctx, granted.terms, call.Store)
		reply.Full = err == nil && reply.Stored < len(call.Store)
		s.backlogs.complain(s.log, err)
	}
	if !defers {
		queue.Selector = s.backlogs.selector(st.peer.Namespace, call.Queue)
	}
	member, ready := st.serves(queue.Name, queue.Selector)
	if !ready {
		call.Claim = 0
	}
	if reply.Settled = !member || len(call.Outcomes)+call.Claim == 0; reply.Settled {
		// A pod can get its first assignment before limiterd has looked at the backlog.
		reply.Settled = member || len(call.Outcomes) == 0 || s.backlogs.surveyed(st.peer.Namespace)
		return reply
	}
	reply.Claimed, reply.Next, err = queue.Work(ctx, call.Outcomes, call.Claim)
	if reply.Settled = err == nil; !ready {
		reply.Next = nil
	}
	return reply
}

// serves reports whether the sidecar belongs to the queue's Service, and whether it may take jobs now.
func (st *stream) serves(queue snapshot.Queue, selector map[string]string) (member, ready bool) {
	service, _, _ := queue.Names()
	if pods, inCluster := st.server.directory.(PodDirectory); inCluster {
		return pods.Serves(st.peer, service, selector)
	}
	return st.peer.Service == service, st.peer.Service == service
}

// PodDirectory is a Directory whose sidecars are pods. In any other, each plays the one Service that it names.
type PodDirectory interface {
	// Serves reports whether the Service selects the peer, and whether that is ready too.
	// The selector is for a Service that has no snapshot any more.
	Serves(peer Peer, service string, selector map[string]string) (member, ready bool)
	// Deferring returns the namespaces in which a route defers.
	Deferring() []string
}
