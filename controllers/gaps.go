package controllers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/limiterd/cluster"
)

// A message names at most this many gaps, and this many workloads for each.
const maxNamed = 5

// gap is one cause of a policy not being enforced. It reads "PROBLEM workloads: FIX."
type gap struct {
	reason, problem, fix string
}

// precedence puts first the reasons for which requests are not limited at all.
var precedence = []string{
	v1alpha1.ReasonDisabled, v1alpha1.ReasonMeshUnsupported, v1alpha1.ReasonNoSidecar, v1alpha1.ReasonEncryptedTraffic,
	v1alpha1.ReasonLimiterUnreachable, v1alpha1.ReasonStoreUnavailable, v1alpha1.ReasonPending,
}

var (
	disabledGap = gap{v1alpha1.ReasonDisabled, "Every request passes in",
		"Weir is installed with enforce=false; upgrade the chart with enforce=true"}
	liftingGap = gap{v1alpha1.ReasonPending, "The setting enforce=false has not yet reached",
		"wait for the rollout of weir-limiterd"}
	meshGap = gap{v1alpha1.ReasonMeshUnsupported, "An Istio or Linkerd proxy takes the connections of",
		"take the pods out of the mesh, or limit them with the mesh's own means"}
	noSelectorGap = gap{v1alpha1.ReasonNoSidecar, "Weir cannot find the pods of",
		"it has no selector; target a Service that selects the pods"}
	pendingGap = gap{v1alpha1.ReasonPending, "This generation is not acknowledged yet by",
		"if this lasts, read the log of the weir-sidecar container, and restart pods that are older than the last upgrade of Weir"}
)

func unsavedGap(err error) gap {
	return gap{v1alpha1.ReasonPending, "The operator is still trying to store the snapshot of", err.Error()}
}

func limiterDownGap(weirNamespace string) gap {
	return gap{v1alpha1.ReasonLimiterUnreachable, "No limiterd answers the operator, so the failure mode may apply in",
		fmt.Sprintf("see 'kubectl -n %s describe deployment weir-limiterd'", weirNamespace)}
}

func unconnectedGap(weirNamespace string) gap {
	return gap{v1alpha1.ReasonLimiterUnreachable, "Sidecars are not connected to limiterd, so the failure mode applies in",
		fmt.Sprintf("let the pods resolve and reach %s:%s, and read the log of the weir-sidecar container", cluster.LimiterdHost(weirNamespace), cluster.StreamPort)}
}

func storeGap(weirNamespace string) gap {
	return gap{v1alpha1.ReasonStoreUnavailable, "Redis is down, full or refusing limiterd, so the failure mode applies in",
		fmt.Sprintf("'kubectl -n %s logs deployment/weir-limiterd' gives the cause", weirNamespace)}
}

func degradedGap(weirNamespace string) gap {
	return gap{v1alpha1.ReasonStoreUnavailable, "Counting in Redis fails or takes longer than failureTimeout, so the failure mode applies in",
		fmt.Sprintf("the log of the weir-sidecar container gives the cause; check the load on Redis and on weir-limiterd in %s, or raise failureTimeout", weirNamespace)}
}

func encryptedGap(port uint16) gap {
	return gap{v1alpha1.ReasonEncryptedTraffic, fmt.Sprintf("TLS passes unlimited on port %d of", port),
		"end TLS in front of the pods, or target only a cleartext port with sectionName"}
}

// gaps holds the workloads that have each gap.
type gaps map[gap]map[string]bool

func (g gaps) add(found gap, workload string) {
	if g[found] == nil {
		g[found] = map[string]bool{}
	}
	g[found][workload] = true
}

// explain returns the gravest reason, and a message that is the same for the same gaps.
func (g gaps) explain() (reason, message string) {
	ordered := slices.SortedFunc(maps.Keys(g), func(a, b gap) int {
		return cmp.Or(slices.Index(precedence, a.reason)-slices.Index(precedence, b.reason), cmp.Compare(a.problem, b.problem), cmp.Compare(a.fix, b.fix))
	})
	var sentences []string
	for _, found := range ordered[:min(len(ordered), maxNamed)] {
		workloads := slices.Sorted(maps.Keys(g[found]))
		named := strings.Join(workloads[:min(len(workloads), maxNamed)], ", ")
		if len(workloads) > maxNamed {
			named += fmt.Sprintf(" and %d more", len(workloads)-maxNamed)
		}
		sentences = append(sentences, fmt.Sprintf("%s %s: %s.", found.problem, named, found.fix))
	}
	return ordered[0].reason, strings.Join(sentences, " ")
}

// workloadOf names what a user would edit or restart to change the pod.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "Pod " + pod.Name
	}
	if name, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		return "Deployment " + name
	}
	return owner.Kind + " " + owner.Name
}
