package webhook

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	cpu    = corev1.ResourceCPU
	memory = corev1.ResourceMemory
)

// leastMemory is what the sidecar needs to start and serve a little.
var leastMemory = resource.MustParse("32Mi")

func (t tuning) resources(configured corev1.ResourceRequirements, quotas []corev1.ResourceQuota) (corev1.ResourceRequirements, error) {
	requests := corev1.ResourceList{cpu: resource.MustParse("10m"), memory: leastMemory}
	limits := corev1.ResourceList{memory: resource.MustParse("384Mi")}
	maps.Copy(requests, configured.Requests)
	maps.Copy(limits, configured.Limits)
	for _, setting := range []struct {
		annotation string
		list       corev1.ResourceList
		name       corev1.ResourceName
	}{
		{cpuRequestAnnotation, requests, cpu}, {memoryRequestAnnotation, requests, memory},
		{cpuLimitAnnotation, limits, cpu}, {memoryLimitAnnotation, limits, memory},
	} {
		text, set := t.get(setting.annotation)
		if !set {
			continue
		}
		quantity, err := resource.ParseQuantity(text)
		if err != nil || quantity.Sign() <= 0 {
			return corev1.ResourceRequirements{}, fmt.Errorf(
				"annotation %s is %q; use a positive quantity, such as 100m of CPU or 128Mi of memory", setting.annotation, text)
		}
		setting.list[setting.name] = quantity
	}
	if limits.Memory().Cmp(leastMemory) < 0 {
		return corev1.ResourceRequirements{}, fmt.Errorf("the sidecar's memory limit is %s; set the annotation %s to %s or more",
			limits.Memory(), memoryLimitAnnotation, &leastMemory)
	}
	// A CPU limit would throttle the app's traffic, but such a quota refuses a container without one.
	if _, set := limits[cpu]; !set && slices.ContainsFunc(quotas, countsCPULimits) {
		limits[cpu] = larger(resource.MustParse("500m"), requests[cpu])
	}
	for _, name := range []corev1.ResourceName{cpu, memory} {
		if limit, set := limits[name]; set && limit.Cmp(requests[name]) < 0 {
			request := requests[name]
			return corev1.ResourceRequirements{}, fmt.Errorf(
				"the sidecar's %[1]s request of %[2]s is over its limit of %[3]s; change the annotation weir.dev/sidecar-%[1]s-request or -limit",
				name, &request, &limit)
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}, nil
}

func countsCPULimits(quota corev1.ResourceQuota) bool {
	_, counted := quota.Spec.Hard[corev1.ResourceLimitsCPU]
	return counted
}

// initResources keeps the init step's memory limit low, since a quota adds it to the sidecar's.
func initResources(sidecar corev1.ResourceRequirements) corev1.ResourceRequirements {
	step := *sidecar.DeepCopy()
	step.Limits[memory] = larger(leastMemory, step.Requests[memory])
	return step
}

// maxThreads keeps a sidecar with no CPU limit from spreading over every core of
// a large node, which costs memory and wake-ups. Asking for more CPU raises it.
func maxThreads(resources corev1.ResourceRequirements) int {
	const usual = 4
	return int(max(usual, resources.Requests.Cpu().Value(), resources.Limits.Cpu().Value()))
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}
