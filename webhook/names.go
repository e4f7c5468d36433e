package webhook

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// InjectLabel, on a namespace or a pod, asks for the sidecar. The pod's value wins.
const (
	InjectLabel    = "weir.dev/inject"
	InjectEnabled  = "enabled"
	InjectDisabled = "disabled"
)

// TokenAudience is the audience of the token that a sidecar shows to limiterd.
const TokenAudience = "limiterd.weir.dev"

// The containers that injection adds.
const (
	SidecarContainer = "weir-sidecar"
	InitContainer    = "weir-init"
)

// MetricsPortName names the sidecar's admin port, for a PodMonitor.
const MetricsPortName = "weir-metrics"

// Annotations that tune injection, on a pod or its namespace. The pod's value wins.
const (
	RedirectAnnotation      = "weir.dev/redirect"
	ProxyPortAnnotation     = "weir.dev/proxy-port"
	AdminPortAnnotation     = "weir.dev/admin-port"
	UIDAnnotation           = "weir.dev/sidecar-uid"
	CPURequestAnnotation    = "weir.dev/sidecar-cpu-request"
	CPULimitAnnotation      = "weir.dev/sidecar-cpu-limit"
	MemoryRequestAnnotation = "weir.dev/sidecar-memory-request"
	MemoryLimitAnnotation   = "weir.dev/sidecar-memory-limit"
)

// The values of RedirectAnnotation.
const (
	RedirectByInit      = "init"
	RedirectByNodeAgent = "node-agent"
)

// Annotations that injection writes.
const (
	AssignmentAnnotation = "weir.dev/assignment"
	CABundleAnnotation   = "weir.dev/ca-bundle"
)

// Injected reports whether the pod has the sidecar.
func Injected(pod *corev1.Pod) bool {
	return indexOf(pod.Spec.InitContainers, SidecarContainer) >= 0
}

// HasMeshProxy reports whether the pod has an Istio or Linkerd proxy.
func HasMeshProxy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(allContainers(pod), func(c corev1.Container) bool {
		return c.Name == "istio-proxy" || c.Name == "linkerd-proxy"
	})
}

// Unsupported says why the pod can never have the sidecar, or returns "" if it can.
func Unsupported(pod *corev1.Pod) string {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case pod.Spec.HostNetwork:
		return "with hostNetwork the sidecar would take over the node's ports; remove spec.hostNetwork"
	case pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows,
		pod.Spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return "the sidecar runs only on Linux"
	case mirror:
		return "a static pod runs from its file on the node, which admission cannot change"
	case HasMeshProxy(pod):
		return "its mesh proxy already takes over its inbound connections; take the pod out of the mesh"
	}
	return ""
}

func allContainers(pod *corev1.Pod) []corev1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}

func indexOf(containers []corev1.Container, name string) int {
	return slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
}
