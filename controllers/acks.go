package controllers

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/cluster"
)

// ackGrace is how long an acknowledgement outlives its stream. A sidecar that
// moves from one replica to another can be missing from both for a moment.
const ackGrace = 3 * time.Second

// ack is the latest word of one sidecar.
type ack struct {
	wire.Report
	storeFailing bool
}

// acks is what limiterd's replicas know together. It is replaced, never edited.
type acks struct {
	// reachable is set if any replica answered.
	reachable bool
	byPod     map[types.UID]heardAck
	backlogs  map[types.NamespacedName]v1alpha1.Backlog
}

type heardAck struct {
	ack
	namespace string
	at        time.Time
}

// merge returns the state after a poll, in which the later of two answers about a pod
// wins, and the namespaces whose acknowledgements have changed.
func (a acks) merge(answers []cluster.Acks, now time.Time) (next acks, changed map[string]bool) {
	next = acks{reachable: len(answers) > 0, byPod: make(map[types.UID]heardAck, len(a.byPod)), backlogs: backlogsOf(answers)}
	for _, answer := range answers {
		for _, sidecar := range answer.Sidecars {
			next.byPod[types.UID(sidecar.UID)] = heardAck{ack{sidecar.Report, answer.StoreFailing}, sidecar.Namespace, now}
		}
	}
	changed = map[string]bool{}
	for _, backlogs := range []map[types.NamespacedName]v1alpha1.Backlog{a.backlogs, next.backlogs} {
		for policy := range backlogs {
			if a.backlogs[policy] != next.backlogs[policy] {
				changed[policy.Namespace] = true
			}
		}
	}
	for uid, heard := range next.byPod {
		if before, known := a.byPod[uid]; !known || !reflect.DeepEqual(before.ack, heard.ack) {
			changed[heard.namespace] = true
		}
	}
	for uid, before := range a.byPod {
		if _, heard := next.byPod[uid]; heard {
			continue
		}
		if now.Sub(before.at) < ackGrace {
			next.byPod[uid] = before
		} else {
			changed[before.namespace] = true
		}
	}
	return next, changed
}

// backlogsOf sums each policy's queues. Replicas see the same queues, so the fullest view stands.
func backlogsOf(answers []cluster.Acks) map[types.NamespacedName]v1alpha1.Backlog {
	fullest := map[types.NamespacedName]v1alpha1.Backlog{}
	for _, answer := range answers {
		sums := map[types.NamespacedName]v1alpha1.Backlog{}
		for _, queue := range answer.Backlogs {
			_, name, _ := queue.Queue.Names()
			policy := types.NamespacedName{Namespace: queue.Namespace, Name: name}
			sums[policy] = v1alpha1.Backlog{Pending: sums[policy].Pending + queue.Pending, Failed: sums[policy].Failed + queue.Failed}
		}
		for policy, sum := range sums {
			fullest[policy] = v1alpha1.Backlog{Pending: max(fullest[policy].Pending, sum.Pending), Failed: max(fullest[policy].Failed, sum.Failed)}
		}
	}
	return fullest
}
