package webhook

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"weir.dev/weir/sidecar/pod/probe"
	"weir.dev/weir/sidecar/pod/stamp"
)

// check is a probe or hook with which the kubelet would connect to the pod.
type check struct {
	// field is its place in the container, and action the member there that says what to do.
	field, action string
	probe         probe.Probe
}

// rewriteProbes points the kubelet at the admin port, and records in settings
// what to do for it there. Timing and thresholds stay with the kubelet.
func rewriteProbes(p *patch, pod *corev1.Pod, firstInitContainer int, settings *stamp.Settings) {
	rewrite := func(path string, c corev1.Container) {
		for _, found := range checksOf(c) {
			if found.probe.Port == settings.AdminPort {
				continue // Rewritten already.
			}
			key := c.Name + "/" + found.field
			if settings.Probes == nil {
				settings.Probes = map[string]probe.Probe{}
			}
			settings.Probes[key] = found.probe
			p.remove(path + found.field + "/" + found.action)
			put(p, path+found.field+"/httpGet", adminGet(*settings, stamp.ProbePrefix+key))
		}
	}
	for i := firstInitContainer; i < len(pod.Spec.InitContainers); i++ {
		rewrite(fmt.Sprintf("/spec/initContainers/%d/", i), pod.Spec.InitContainers[i])
	}
	for i, c := range pod.Spec.Containers {
		rewrite(fmt.Sprintf("/spec/containers/%d/", i), c)
	}
}

func adminGet(settings stamp.Settings, path string) *corev1.HTTPGetAction {
	return &corev1.HTTPGetAction{
		Path: path,
		Port: intstr.FromInt32(int32(settings.AdminPort)),
		// A failed probe's URL is published in an event, and its headers are not.
		HTTPHeaders: []corev1.HTTPHeader{{Name: stamp.SecretHeader, Value: settings.Secret}},
	}
}

// probedPorts maps ports to containers, which need not declare the ports that they are probed on.
func probedPorts(pod *corev1.Pod) map[int64]string {
	owners := map[int64]string{}
	for _, c := range allContainers(pod) {
		for _, found := range checksOf(c) {
			owners[int64(found.probe.Port)] = c.Name
		}
	}
	return owners
}

// checksOf leaves out those that name another host or a port that does not exist, which the kubelet deals with as ever.
func checksOf(c corev1.Container) []check {
	checks := []check{
		probeCheck(c, "startupProbe", c.StartupProbe),
		probeCheck(c, "readinessProbe", c.ReadinessProbe),
		probeCheck(c, "livenessProbe", c.LivenessProbe),
	}
	if c.Lifecycle != nil {
		checks = append(checks, hookCheck(c, "lifecycle/postStart", c.Lifecycle.PostStart), hookCheck(c, "lifecycle/preStop", c.Lifecycle.PreStop))
	}
	return slices.DeleteFunc(checks, func(found check) bool { return found.probe.Port == 0 })
}

func probeCheck(c corev1.Container, field string, p *corev1.Probe) check {
	switch {
	case p == nil:
	case p.HTTPGet != nil:
		return getCheck(c, field, probe.HTTP, p.HTTPGet)
	case p.TCPSocket != nil && p.TCPSocket.Host == "":
		return check{field, "tcpSocket", probe.Probe{Kind: probe.TCP, Port: portNumber(c, p.TCPSocket.Port)}}
	case p.GRPC != nil:
		return check{field, "grpc", probe.Probe{
			Kind:    probe.GRPC,
			Port:    portNumber(c, intstr.FromInt32(p.GRPC.Port)),
			TLS:     ptr.Deref(p.GRPC.Mode, "") == corev1.GRPCProbeModeTLS,
			Service: ptr.Deref(p.GRPC.Service, ""),
		}}
	}
	return check{}
}

func hookCheck(c corev1.Container, field string, hook *corev1.LifecycleHandler) check {
	if hook == nil || hook.HTTPGet == nil {
		return check{}
	}
	return getCheck(c, field, probe.Hook, hook.HTTPGet)
}

func getCheck(c corev1.Container, field string, kind probe.Kind, get *corev1.HTTPGetAction) check {
	if get.Host != "" {
		return check{}
	}
	header := http.Header{}
	for _, h := range get.HTTPHeaders {
		header.Add(h.Name, h.Value)
	}
	return check{field, "httpGet", probe.Probe{
		Kind:   kind,
		Port:   portNumber(c, get.Port),
		TLS:    get.Scheme == corev1.URISchemeHTTPS,
		HTTP2:  ptr.Deref(get.Protocol, "") == corev1.HTTPProtocolHTTP2,
		Path:   get.Path,
		Header: header,
	}}
}

// portNumber returns 0 for a port that is out of range, or that the container does not name.
func portNumber(c corev1.Container, port intstr.IntOrString) uint16 {
	for _, declared := range c.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			port = intstr.FromInt32(declared.ContainerPort)
		}
	}
	number, err := strconv.ParseUint(port.String(), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(number)
}
