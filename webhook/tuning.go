package webhook

import (
	"fmt"
	"maps"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/internal/redirect"
)

// The first numbers tried. The UID is below 65536, which is all that a pod with its own user namespace has.
const (
	defaultProxyPort = 15470
	defaultAdminPort = 15471
	defaultUID       = 15470
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// tuning reads the annotations of a pod and its namespace.
type tuning struct {
	pod       *corev1.Pod
	namespace *corev1.Namespace
}

func (t tuning) get(annotation string) (string, bool) {
	if value, ok := t.pod.Annotations[annotation]; ok {
		return value, true
	}
	value, ok := t.namespace.Annotations[annotation]
	return value, ok
}

func (t tuning) needsNodeAgent(installed bool) (bool, error) {
	level := t.namespace.Labels[podSecurityLabel]
	var why string
	switch method, set := t.get(redirectAnnotation); {
	case method == redirectByInit:
	case method == redirectByNodeAgent:
		why = fmt.Sprintf("the annotation %s asks for it", redirectAnnotation)
	case set:
		return false, fmt.Errorf("annotation %s is %q; use %q or %q", redirectAnnotation, method, redirectByInit, redirectByNodeAgent)
	case level == "baseline" || level == "restricted":
		why = fmt.Sprintf("the namespace's Pod Security level, %s, forbids an init container with NET_ADMIN", level)
	}
	if why != "" && !installed {
		return false, fmt.Errorf("this pod needs Weir's node agent, since %s; turn it on with "+
			"helm upgrade --reuse-values --set nodeAgent.enabled=true, or label the pod %s=%s", why, InjectLabel, InjectDisabled)
	}
	return why != "", nil
}

func (t tuning) rules() (redirect.Rules, error) {
	const lowestPort, highestPort = 1024, 32767 // Neither privileged nor ephemeral.
	ports := declaredPorts(t.pod)
	maps.Copy(ports, probedPorts(t.pod))
	proxy, err := t.number(proxyPortAnnotation, defaultProxyPort, lowestPort, highestPort, ports)
	if err != nil {
		return redirect.Rules{}, err
	}
	ports[proxy] = SidecarContainer
	admin, err := t.number(adminPortAnnotation, defaultAdminPort, lowestPort, highestPort, ports)
	if err != nil {
		return redirect.Rules{}, err
	}
	uid, err := t.number(uidAnnotation, defaultUID, 1, math.MaxInt32, declaredUIDs(t.pod))
	return redirect.Rules{ProxyPort: uint16(proxy), AdminPort: uint16(admin), UID: uint32(uid)}, err
}

// number returns the annotation's value, or else the first free one from preferred. taken maps numbers to containers.
func (t tuning) number(annotation string, preferred, lowest, highest int64, taken map[int64]string) (int64, error) {
	text, set := t.get(annotation)
	if !set {
		for n := preferred; n <= highest; n++ {
			if _, clash := taken[n]; !clash {
				return n, nil
			}
		}
		return 0, fmt.Errorf("the pod uses every number from %d to %d; set the annotation %s to a free one", preferred, highest, annotation)
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < lowest || n > highest {
		return 0, fmt.Errorf("annotation %s is %q; use a number from %d to %d", annotation, text, lowest, highest)
	}
	if owner, clash := taken[n]; clash {
		return 0, fmt.Errorf("annotation %s is %d, which container %q uses; choose another", annotation, n, owner)
	}
	return n, nil
}

func declaredPorts(pod *corev1.Pod) map[int64]string {
	owners := map[int64]string{}
	for _, c := range allContainers(pod) {
		for _, port := range c.Ports {
			if c.Name != SidecarContainer && (port.Protocol == "" || port.Protocol == corev1.ProtocolTCP) {
				owners[int64(port.ContainerPort)] = c.Name
			}
		}
	}
	return owners
}

func declaredUIDs(pod *corev1.Pod) map[int64]string {
	owners := map[int64]string{}
	for _, c := range allContainers(pod) {
		if own := c.SecurityContext; own != nil && own.RunAsUser != nil {
			owners[*own.RunAsUser] = c.Name
		} else if shared := pod.Spec.SecurityContext; shared != nil && shared.RunAsUser != nil {
			owners[*shared.RunAsUser] = c.Name
		}
	}
	return owners
}
