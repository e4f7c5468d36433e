package controllers

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/webhook"
)

// finding says how far a policy's generation is enforced.
type finding struct {
	reason, message string
	enforcing, pods int
}

// awaitsAcks reports whether newer acknowledgements could clear the finding.
func (f finding) awaitsAcks() bool {
	return f.reason == v1alpha1.ReasonPending || f.reason == v1alpha1.ReasonLimiterUnreachable
}

// auditor looks for ways in which traffic escapes a policy.
type auditor struct {
	pods          func(namespace string, selector map[string]string) []*corev1.Pod
	enforce       bool
	weirNamespace string
}

func (a auditor) assess(intent *plannedPolicy, heard acks) finding {
	found := gaps{}
	// A pod may be behind several targets, and enforces only if it does so for each.
	serving, lacking := map[types.UID]bool{}, map[types.UID]bool{}
	for _, placed := range intent.placements {
		service := &placed.target.snapshot
		if len(service.Selector) == 0 {
			found.add(noSelectorGap, "Service "+service.Name)
		}
		if placed.target.unsaved != nil {
			found.add(unsavedGap(placed.target.unsaved), "Service "+service.Name)
		}
		for _, pod := range a.pods(service.Namespace, service.Selector) {
			if !serves(pod, placed) {
				continue
			}
			g, escapes := a.gapOf(pod, placed, heard)
			if escapes {
				found.add(g, workloadOf(pod))
			}
			serving[pod.UID] = true
			if escapes || placed.policy.Generation != intent.generation {
				lacking[pod.UID] = true
			}
		}
	}

	if found[liftingGap] != nil {
		// Users wait for Disabled before they uninstall.
		delete(found, disabledGap)
	}

	f := finding{enforcing: len(serving) - len(lacking), pods: len(serving)}
	switch {
	case len(found) > 0:
		f.reason, f.message = found.explain()
	case f.pods == 0:
		f.reason, f.message = v1alpha1.ReasonNoPods, "No ready pod is behind the targets. If there should be one, check the Service's selector and targetPort."
	default:
		f.reason, f.message = v1alpha1.ReasonEnforced, "Every ready pod enforces this generation."
	}
	return f
}

// serves reports whether the pod gets traffic that the placement should limit.
func serves(pod *corev1.Pod, placed placement) bool {
	switch {
	case !cluster.Live(pod), !cluster.Ready(pod) && !placed.target.servesUnready:
		return false
	case pod.DeletionTimestamp != nil && webhook.Injected(pod):
		// Its sidecar leaves before the pod does. A pod without one counts to the end, for its open connections.
		return false
	}
	named := cluster.NamedPorts(pod)
	return len(placed.policy.Ports) == 0 || slices.ContainsFunc(placed.policy.Ports, func(p snapshot.Port) bool { return p.Resolve(named) != 0 })
}

func (a auditor) gapOf(pod *corev1.Pod, placed placement, heard acks) (_ gap, escapes bool) {
	ack, connected := heard.byPod[pod.UID]
	switch {
	case !a.enforce && connected && !ack.Disabled:
		return liftingGap, true
	case !a.enforce:
		return disabledGap, true
	case webhook.HasMeshProxy(pod):
		return meshGap, true
	case !webhook.Injected(pod):
		return a.noSidecarGap(pod), true
	case !connected && !heard.reachable:
		return limiterDownGap(a.weirNamespace), true
	case !connected:
		return unconnectedGap(a.weirNamespace), true
	}
	if port, found := encryptedPort(pod, placed.policy, ack.EncryptedPorts); found {
		return encryptedGap(port), true
	}
	switch {
	case ack.storeFailing && needsStore(placed.policy):
		return storeGap(a.weirNamespace), true
	case ack.Degraded && needsStore(placed.policy):
		return degradedGap(a.weirNamespace), true
	case ack.Disabled, !slices.Contains(placed.digests, ack.Digests[placed.target.snapshot.Name]):
		return pendingGap, true
	}
	return gap{}, false
}

func (a auditor) noSidecarGap(pod *corev1.Pod) gap {
	fix := fmt.Sprintf("run 'kubectl label namespace %s %s=%s' and restart the pods", pod.Namespace, webhook.InjectLabel, webhook.InjectEnabled)
	switch why := webhook.Unsupported(pod); {
	case why != "":
		fix = why
	case pod.Namespace == a.weirNamespace:
		fix = "pods in Weir's own namespace are never injected; move them to another"
	case pod.Labels[webhook.InjectLabel] == webhook.InjectDisabled:
		fix = fmt.Sprintf("remove the label %s=%s from the pod template", webhook.InjectLabel, webhook.InjectDisabled)
	}
	return gap{v1alpha1.ReasonNoSidecar, "No sidecar in", fix}
}

func encryptedPort(pod *corev1.Pod, policy *snapshot.Policy, encrypted []uint16) (_ uint16, found bool) {
	for _, port := range encrypted {
		if policy.Covers(port, cluster.NamedPorts(pod)) {
			return port, true
		}
	}
	return 0, false
}

func needsStore(policy *snapshot.Policy) bool {
	return slices.ContainsFunc(policy.Routes, func(route snapshot.Route) bool {
		return route.Defer != nil || slices.ContainsFunc(route.Limits, func(limit snapshot.Limit) bool { return !limit.PerPod })
	})
}
