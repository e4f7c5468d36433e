package webhook

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/sidecar/pod/stamp"
)

// tokenSeconds is a day. The kubelet renews a token with a fifth of its life left, which is then
// how long the API server can be down before a sidecar loses its stream.
const tokenSeconds = 24 * 60 * 60

const (
	givenVolume = "weir-given"
	stateVolume = "weir-state"
)

// sidecar has no probes, each of which would delay the pod. The init step after it holds
// the app back instead, and the kubelet marks a pod unready while its sidecar is down.
func (c Config) sidecar(settings stamp.Settings, resources corev1.ResourceRequirements) corev1.Container {
	sidecar := c.container(SidecarContainer, stamp.SidecarCommand, settings)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	sidecar.Resources = resources
	sidecar.Ports = []corev1.ContainerPort{{Name: metricsPortName, ContainerPort: int32(settings.AdminPort)}}
	// The rest of the limit is for what the Go runtime does not count: the kernel's sockets and their buffers.
	heap := resources.Limits.Memory().Value() / 3 * 2
	sidecar.Env = append(sidecar.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: strconv.FormatInt(heap, 10)})
	sidecar.VolumeMounts = []corev1.VolumeMount{
		{Name: givenVolume, MountPath: stamp.GivenDir, ReadOnly: true},
		{Name: stateVolume, MountPath: stamp.StateDir},
	}
	return sidecar
}

// initStep ends once the sidecar is ready. It installs the rules, unless the node agent does.
func (c Config) initStep(settings stamp.Settings, resources corev1.ResourceRequirements) corev1.Container {
	step := c.container(initContainer, stamp.InitCommand, stamp.Settings{Rules: settings.Rules, NodeAgent: settings.NodeAgent, Secret: settings.Secret})
	step.Resources = initResources(resources)
	if !settings.NodeAgent {
		// Only root keeps an added capability.
		security := step.SecurityContext
		security.RunAsUser, security.RunAsNonRoot = new(int64(0)), new(false)
		security.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	}
	return step
}

func (c Config) container(name, command string, settings stamp.Settings) corev1.Container {
	return corev1.Container{
		Name:                     name,
		Image:                    c.Image,
		ImagePullPolicy:          c.ImagePullPolicy,
		Command:                  []string{"/weir-sidecar", command},
		Env:                      []corev1.EnvVar{{Name: stamp.SettingsVariable, Value: settings.Encode()}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser:                new(int64(settings.UID)),
			RunAsGroup:               new(int64(settings.UID)),
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func volumes() []corev1.Volume {
	annotation := func(key, file string) corev1.DownwardAPIVolumeFile {
		return corev1.DownwardAPIVolumeFile{Path: file, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"}}
	}
	given := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: TokenAudience, Path: stamp.TokenFile, ExpirationSeconds: new(int64(tokenSeconds))}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			annotation(caBundleAnnotation, stamp.CABundleFile),
			annotation(assignmentAnnotation, stamp.AssignmentFile),
		}}},
	}}
	return []corev1.Volume{
		{Name: givenVolume, VolumeSource: corev1.VolumeSource{Projected: given}},
		{Name: stateVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	}
}
