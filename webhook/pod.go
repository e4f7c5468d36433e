package webhook

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/sidecar/pod/stamp"
)

// Injected reports whether the pod has the sidecar.
func Injected(pod *corev1.Pod) bool {
	return indexOf(pod.Spec.InitContainers, SidecarContainer) >= 0
}

// SettingsOf returns what injection told the pod's sidecar.
func SettingsOf(pod *corev1.Pod) (stamp.Settings, error) {
	if sidecar := indexOf(pod.Spec.InitContainers, SidecarContainer); sidecar >= 0 {
		env := pod.Spec.InitContainers[sidecar].Env
		if variable := slices.IndexFunc(env, isSettings); variable >= 0 {
			return stamp.DecodeSettings(env[variable].Value)
		}
	}
	return stamp.Settings{}, nameTaken("container", SidecarContainer)
}

func isSettings(v corev1.EnvVar) bool { return v.Name == stamp.SettingsVariable }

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
