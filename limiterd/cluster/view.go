package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// View holds the cluster's pods and snapshots, indexed so that a change costs no more
// than the pods that it concerns. What it returns is shared, and must not be edited.
type View struct {
	disabled bool

	mu          sync.RWMutex
	pods        map[types.NamespacedName]*corev1.Pod
	podsByLabel index[label, *corev1.Pod]
	podsByAddr  index[netip.Addr, *corev1.Pod]
	services    map[types.NamespacedName]*service
	// servicesByLabel files each Service under just one label of its selector.
	servicesByLabel index[label, *service]
	followers       map[types.NamespacedName][]chan struct{}
	podChanged      func(namespace string)
}

type service struct {
	*snapshot.Service
	filedUnder label
	readyPods  int
}

// NewView returns an empty view. Unless enforce is set, its assignments pass everything.
func NewView(enforce bool) *View {
	return &View{
		disabled:        !enforce,
		pods:            map[types.NamespacedName]*corev1.Pod{},
		podsByLabel:     index[label, *corev1.Pod]{},
		podsByAddr:      index[netip.Addr, *corev1.Pod]{},
		services:        map[types.NamespacedName]*service{},
		servicesByLabel: index[label, *service]{},
		followers:       map[types.NamespacedName][]chan struct{}{},
		podChanged:      func(string) {},
	}
}

// Assignment returns what the pod must enforce: the snapshots of the Services that
// select it. The pod need not exist yet.
func (v *View) Assignment(pod *corev1.Pod) snapshot.Assignment {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.assignment(pod)
}

func (v *View) assignment(pod *corev1.Pod) snapshot.Assignment {
	assignment := snapshot.Assignment{NamedPorts: NamedPorts(pod), ReadyPods: map[string]int{}, Disabled: v.disabled}
	for _, s := range v.servicesOf(pod) {
		assignment.Services = append(assignment.Services, *s.Service)
		assignment.ReadyPods[s.Name] = s.readyPods
		if !sharesLoad(pod) {
			// It may serve before it hears of another count, so it counts itself.
			assignment.ReadyPods[s.Name]++
		}
	}
	slices.SortFunc(assignment.Services, func(a, b snapshot.Service) int { return cmp.Compare(a.Name, b.Name) })
	return assignment
}

// Pods returns the pods that a Service's selector picks, in no order.
func (v *View) Pods(namespace string, selector map[string]string) []*corev1.Pod {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.podsOf(namespace, selector)
}

// Caller names the pod that has the address, if any.
func (v *View) Caller(addr netip.Addr) wire.Caller {
	v.mu.RLock()
	defer v.mu.RUnlock()
	caller := wire.Caller{Addr: addr}
	for _, pod := range v.podsByAddr[addr.Unmap()] {
		// An address can be given out again before its last pod has left the API.
		if caller.Namespace == "" || pod.DeletionTimestamp == nil {
			caller.Namespace, caller.ServiceAccount = pod.Namespace, pod.Spec.ServiceAccountName
		}
	}
	return caller
}

// OnPodChange sets the function that is told of each change to a pod. It must not call the view.
func (v *View) OnPodChange(changed func(namespace string)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.podChanged = changed
}

// SetPod records a pod, or its deletion if pod is nil.
func (v *View) SetPod(key types.NamespacedName, pod *corev1.Pod) {
	v.mu.Lock()
	defer v.mu.Unlock()
	readyDelta := map[*service]int{}
	if old := v.pods[key]; old != nil {
		delete(v.pods, key)
		for name, value := range old.Labels {
			v.podsByLabel.remove(label{key.Namespace, name, value}, key.Name)
		}
		for _, addr := range ownAddresses(old) {
			v.podsByAddr.remove(addr, key.String())
		}
		v.tally(readyDelta, old, -1)
	}
	if pod != nil {
		v.pods[key] = pod
		for name, value := range pod.Labels {
			v.podsByLabel.add(label{key.Namespace, name, value}, key.Name, pod)
		}
		for _, addr := range ownAddresses(pod) {
			v.podsByAddr.add(addr, key.String(), pod)
		}
		v.tally(readyDelta, pod, +1)
	}
	for s, delta := range readyDelta {
		if delta != 0 {
			s.readyPods += delta
			v.wakePodsOf(s)
		}
	}
	v.wake(key)
	v.podChanged(key.Namespace)
}

func (v *View) tally(readyDelta map[*service]int, pod *corev1.Pod, sign int) {
	if sharesLoad(pod) {
		for _, s := range v.servicesOf(pod) {
			readyDelta[s] += sign
		}
	}
}

// SetSnapshot records a Service's snapshot, or its deletion if compiled is nil.
func (v *View) SetSnapshot(key types.NamespacedName, compiled *snapshot.Service) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if old := v.services[key]; old != nil {
		delete(v.services, key)
		v.servicesByLabel.remove(old.filedUnder, key.Name)
		v.wakePodsOf(old)
	}
	if compiled == nil || len(compiled.Selector) == 0 {
		return
	}
	s := &service{Service: compiled, filedUnder: rarest(v.servicesByLabel, key.Namespace, compiled.Selector)}
	for _, pod := range v.podsOf(key.Namespace, s.Selector) {
		if sharesLoad(pod) {
			s.readyPods++
		}
	}
	v.services[key] = s
	v.servicesByLabel.add(s.filedUnder, key.Name, s)
	v.wakePodsOf(s)
}

func (v *View) podsOf(namespace string, selector map[string]string) (pods []*corev1.Pod) {
	for _, pod := range v.podsByLabel[rarest(v.podsByLabel, namespace, selector)] {
		if selects(selector, pod.Labels) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (v *View) servicesOf(pod *corev1.Pod) (services []*service) {
	for key, value := range pod.Labels {
		for _, s := range v.servicesByLabel[label{pod.Namespace, key, value}] {
			if selects(s.Selector, pod.Labels) {
				services = append(services, s)
			}
		}
	}
	return services
}

func (v *View) wakePodsOf(s *service) {
	for _, pod := range v.podsOf(s.Namespace, s.Selector) {
		v.wake(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	}
}

// rules returns the snapshots of a namespace.
func (v *View) rules(namespace string) snapshot.Assignment {
	v.mu.RLock()
	defer v.mu.RUnlock()
	rules := snapshot.Assignment{Disabled: v.disabled}
	for key, s := range v.services {
		if key.Namespace != namespace {
			continue
		}
		rules.Services = append(rules.Services, *s.Service)
	}
	slices.SortFunc(rules.Services, func(a, b snapshot.Service) int { return cmp.Compare(a.Name, b.Name) })
	return rules
}
