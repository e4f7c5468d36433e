package controllers

import (
	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/limiterd/cluster"
)

// backlogsOf sums each policy's queues. Replicas see the same queues, so the fullest view stands.
func backlogsOf(answers []cluster.Acks) map[types.NamespacedName]v1alpha1.Backlog {
	all := map[types.NamespacedName]v1alpha1.Backlog{}
	for _, answer := range answers {
		seen := map[types.NamespacedName]v1alpha1.Backlog{}
		for _, queue := range answer.Backlogs {
			_, policy, _ := queue.Queue.Names()
			key := types.NamespacedName{Namespace: queue.Namespace, Name: policy}
			seen[key] = v1alpha1.Backlog{Pending: seen[key].Pending + queue.Pending, Failed: seen[key].Failed + queue.Failed}
			all[key] = v1alpha1.Backlog{Pending: max(all[key].Pending, seen[key].Pending), Failed: max(all[key].Failed, seen[key].Failed)}
		}
	}
	return all
}
