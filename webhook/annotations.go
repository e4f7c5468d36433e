package webhook

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"weir.dev/weir/sidecar/pod/stamp"
)

// maxStamp bounds the packed assignment, which every watcher of pods must carry.
const maxStamp = 64 << 10

// evictableVolumes lists the volumes that need not keep the cluster autoscaler from removing a node.
const evictableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

// stampPod gives the sidecar what it needs to start while limiterd is down.
func stampPod(p *patch, pod *corev1.Pod, around surroundings) {
	evictable := strings.FieldsFunc(pod.Annotations[evictableVolumes], func(r rune) bool { return r == ',' })
	if !slices.Contains(evictable, stateVolume) {
		evictable = append(evictable, stateVolume)
	}
	wanted := map[string]string{
		assignmentAnnotation: stamp.EncodeAssignment(around.assignment),
		caBundleAnnotation:   string(around.caBundle),
		evictableVolumes:     strings.Join(evictable, ","),
	}
	if len(wanted[assignmentAnnotation]) > maxStamp || !annotationsFit(pod.Annotations, wanted) {
		wanted[assignmentAnnotation] = ""
		p.warnings = append(p.warnings, "this pod's rate limit policies do not fit in its annotations, so it cannot start while limiterd is down")
	}
	p.annotate(pod.Annotations, wanted)
}

func annotationsFit(existing, wanted map[string]string) bool {
	all := map[string]string{}
	maps.Copy(all, existing)
	maps.Copy(all, wanted)
	return apivalidation.ValidateAnnotationsSize(all) == nil
}
