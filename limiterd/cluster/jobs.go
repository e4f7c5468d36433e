package cluster

import (
	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/limiterd"
)

var _ limiterd.PodDirectory = (*Directory)(nil)

// Serves implements limiterd.PodDirectory.
func (v *View) Serves(peer limiterd.Peer, service string, selector map[string]string) (member, ready bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if current := v.services[types.NamespacedName{Namespace: peer.Namespace, Name: service}]; current != nil {
		selector = current.Selector
	}
	pod := v.pods[types.NamespacedName{Namespace: peer.Namespace, Name: peer.Pod}]
	member = pod != nil && string(pod.UID) == peer.UID && selects(selector, pod.Labels)
	return member, member && sharesLoad(pod)
}

// Deferring implements limiterd.PodDirectory.
func (v *View) Deferring() (namespaces []string) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for key, s := range v.services {
		for range s.Queues() {
			namespaces = append(namespaces, key.Namespace)
		}
	}
	return namespaces
}
