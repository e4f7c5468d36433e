package webhook

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/pod/stamp"
)

// surroundings is all that a patch depends on besides the pod and the Config.
type surroundings struct {
	namespace  corev1.Namespace
	quotas     []corev1.ResourceQuota
	assignment snapshot.Assignment
	caBundle   []byte
	// secret is random, and used only if the pod has none yet.
	secret string
}

// inject returns the patch for a pod, or the reason to refuse it.
func (c Config) inject(pod *corev1.Pod, around surroundings) (*patch, error) {
	p := &patch{}
	var err error
	if Injected(pod) {
		err = adoptNewProbes(p, pod)
	} else {
		err = c.addSidecar(p, pod, around)
	}
	if err != nil {
		return nil, err
	}
	stampPod(p, pod, around)
	return p, nil
}

func (c Config) addSidecar(p *patch, pod *corev1.Pod, around surroundings) error {
	if err := checkNames(pod); err != nil {
		return err
	}
	t := tuning{pod: pod, namespace: &around.namespace}
	resources, err := t.resources(c.Resources, around.quotas)
	if err != nil {
		return err
	}
	settings := stamp.Settings{Secret: around.secret, Limiterd: c.Limiterd, MaxThreads: maxThreads(resources)}
	if settings.Rules, err = t.rules(); err != nil {
		return err
	}
	if settings.NodeAgent, err = t.needsNodeAgent(c.NodeAgent); err != nil {
		return err
	}
	// First, while the containers' indexes still hold.
	rewriteProbes(p, pod, 0, &settings)

	// Ours go first, so that the pod's own init containers and sidecars are covered and can be probed.
	ours := []corev1.Container{c.sidecar(settings, resources), c.initStep(settings, resources)}
	if pod.Spec.Resources != nil {
		// The pod has one budget for all its containers, which figures of our own could exceed.
		ours[0].Resources, ours[1].Resources = corev1.ResourceRequirements{}, corev1.ResourceRequirements{}
	}
	spec := &pod.Spec
	insert(p, "/spec/initContainers", len(spec.InitContainers), 0, ours)
	insert(p, "/spec/volumes", len(spec.Volumes), len(spec.Volumes), volumes())
	insert(p, "/spec/imagePullSecrets", len(spec.ImagePullSecrets), len(spec.ImagePullSecrets), c.missingPullSecrets(pod))
	return nil
}

// adoptNewProbes covers the containers that other webhooks have added since
// injection. Those placed before the sidecar start without it, and keep their probes.
func adoptNewProbes(p *patch, pod *corev1.Pod) error {
	settings, err := SettingsOf(pod)
	if err != nil {
		return err
	}
	for _, port := range []uint16{settings.ProxyPort, settings.AdminPort} {
		if owner, taken := declaredPorts(pod)[int64(port)]; taken {
			return fmt.Errorf("container %q uses port %d, which Weir's sidecar took before that container was added; "+
				"choose other ports with the annotations %s and %s", owner, port, proxyPortAnnotation, adminPortAnnotation)
		}
	}
	before := settings.Encode()
	sidecar := indexOf(pod.Spec.InitContainers, SidecarContainer)
	rewriteProbes(p, pod, sidecar+1, &settings)
	if after := settings.Encode(); after != before {
		variable := slices.IndexFunc(pod.Spec.InitContainers[sidecar].Env, isSettings)
		put(p, fmt.Sprintf("/spec/initContainers/%d/env/%d/value", sidecar, variable), after)
	}
	return nil
}

func checkNames(pod *corev1.Pod) error {
	for _, c := range allContainers(pod) {
		if c.Name == SidecarContainer || c.Name == initContainer {
			return nameTaken("container", c.Name)
		}
	}
	for _, v := range pod.Spec.Volumes {
		if v.Name == givenVolume || v.Name == stateVolume {
			return nameTaken("volume", v.Name)
		}
	}
	return nil
}

func nameTaken(kind, name string) error {
	return fmt.Errorf("the %s name %q is needed for Weir's sidecar; rename yours, or label the pod %s=%s",
		kind, name, InjectLabel, InjectDisabled)
}

func (c Config) missingPullSecrets(pod *corev1.Pod) (missing []corev1.LocalObjectReference) {
	for _, name := range c.ImagePullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(pod.Spec.ImagePullSecrets, secret) {
			missing = append(missing, secret)
		}
	}
	return missing
}
