package cluster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Ready reports whether the pod passes its readiness checks, as one that is being deleted still may.
func Ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Live reports whether the pod holds an address. A finished pod's may be another's by now.
func Live(pod *corev1.Pod) bool {
	return len(pod.Status.PodIPs) > 0 && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// sharesLoad reports whether the pod's Services send it new connections.
func sharesLoad(pod *corev1.Pod) bool {
	return Ready(pod) && pod.DeletionTimestamp == nil
}

// NamedPorts gives the number of each of the pod's named TCP ports. As for a
// Service's endpoints, containers come before native sidecars and the first name wins.
func NamedPorts(pod *corev1.Pod) map[string]uint16 {
	var ports map[string]uint16
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if i >= len(pod.Spec.Containers) && (container.RestartPolicy == nil || *container.RestartPolicy != corev1.ContainerRestartPolicyAlways) {
			continue
		}
		for _, port := range container.Ports {
			if _, taken := ports[port.Name]; taken || port.Name == "" || !IsTCP(port.Protocol) {
				continue
			}
			if ports == nil {
				ports = map[string]uint16{}
			}
			ports[port.Name] = uint16(port.ContainerPort)
		}
	}
	return ports
}

// IsTCP reports whether a port's protocol is TCP, as it is if unset.
func IsTCP(protocol corev1.Protocol) bool {
	return protocol == "" || protocol == corev1.ProtocolTCP
}

// ownAddresses returns the addresses that identify the pod. With hostNetwork it shares the node's.
func ownAddresses(pod *corev1.Pod) []netip.Addr {
	if pod.Spec.HostNetwork || !Live(pod) {
		return nil
	}
	var addresses []netip.Addr
	for _, ip := range pod.Status.PodIPs {
		if addr, err := netip.ParseAddr(ip.IP); err == nil {
			addresses = append(addresses, addr.Unmap())
		}
	}
	return addresses
}

// trimPod keeps only what Weir reads of a pod, since every pod of the cluster is held in memory.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, OwnerReferences: pod.OwnerReferences, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec: corev1.PodSpec{
			ServiceAccountName: pod.Spec.ServiceAccountName, HostNetwork: pod.Spec.HostNetwork,
			OS: pod.Spec.OS, NodeSelector: pod.Spec.NodeSelector,
			InitContainers: trimContainers(pod.Spec.InitContainers), Containers: trimContainers(pod.Spec.Containers),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
	if hash, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		trimmed.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: hash}
	}
	if Ready(pod) {
		trimmed.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return trimmed
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	trimmed := make([]corev1.Container, len(containers))
	for i, container := range containers {
		trimmed[i] = corev1.Container{Name: container.Name, Ports: container.Ports, RestartPolicy: container.RestartPolicy}
	}
	return trimmed
}
