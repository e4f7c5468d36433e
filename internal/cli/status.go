package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/webhook"
)

type policyStatus struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Pods      string `json:"pods"`
	Ready     bool   `json:"ready"`
	Reason    string `json:"reason"`
	// Message has the fix, for a missing sidecar too.
	Message string `json:"message"`
}

type status struct {
	Policies []policyStatus `json:"policies"`
	// Restarts are the commands that replace outdated sidecars.
	Restarts []string `json:"restarts"`
}

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "List the policies, and what keeps any from being enforced", Args: cobra.NoArgs}
	all := command.Flags().BoolP("all-namespaces", "A", false, "look in every namespace")
	connect, out := addClusterFlags(command), newOutput(command)
	command.RunE = func(*cobra.Command, []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		namespace := c.namespace
		if *all {
			namespace = metav1.NamespaceAll
		}
		var result status
		if result.Policies, err = policyStatuses(command.Context(), c, namespace); err != nil {
			return err
		}
		if result.Restarts, err = restarts(command.Context(), c, namespace); err != nil {
			command.PrintErrln("warning: cannot tell which sidecars are outdated, and the status may be stale:", err)
		}
		return show(out, result, func() { printStatus(out, result, cmp.Or(namespace, "any namespace")) })
	}
	return command
}

func policyStatuses(ctx context.Context, c *cluster, namespace string) (statuses []policyStatus, err error) {
	policies, err := list[v1alpha1.RateLimitPolicy](ctx, c, v1alpha1.GroupVersion.WithResource("ratelimitpolicies"), namespace)
	for _, policy := range policies {
		s := policyStatus{
			Namespace: policy.Namespace, Name: policy.Name, Pods: cmp.Or(policy.Status.Pods, "-"),
			Reason: v1alpha1.ReasonPending, Message: "the operator has not seen the latest edit yet",
		}
		if ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.ObservedGeneration == policy.Generation {
			s.Ready, s.Reason, s.Message = ready.Status == metav1.ConditionTrue, ready.Reason, ready.Message
		}
		statuses = append(statuses, s)
	}
	return statuses, err
}

// restarts returns a command for each workload whose sidecars have another image than a new one would.
func restarts(ctx context.Context, c *cluster, namespace string) (commands []string, err error) {
	image, err := callVerb(ctx, c, oncall.Image, struct{}{})
	if err != nil {
		return nil, err
	}
	pods, err := list[corev1.Pod](ctx, c, corev1.SchemeGroupVersion.WithResource("pods"), namespace)
	for _, pod := range pods {
		outdated := func(c corev1.Container) bool { return c.Name == webhook.SidecarContainer && c.Image != image[0] }
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Spec.InitContainers, outdated) {
			commands = append(commands, restartOf(&pod))
		}
	}
	slices.Sort(commands)
	return slices.Compact(commands), err
}

func restartOf(pod *corev1.Pod) string {
	kubectl, owner := "kubectl -n "+pod.Namespace, metav1.GetControllerOf(pod)
	if owner == nil {
		return kubectl + " delete pod " + pod.Name + "  # then create it again"
	}
	if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); hashed && owner.Kind == "ReplicaSet" {
		return kubectl + " rollout restart deployment/" + name
	}
	if owner.Kind == "StatefulSet" || owner.Kind == "DaemonSet" {
		return kubectl + " rollout restart " + strings.ToLower(owner.Kind) + "/" + owner.Name
	}
	return kubectl + " delete pod " + pod.Name
}

func printStatus(out *output, result status, where string) {
	rows := []string{"NAMESPACE\tPOLICY\tPODS\tSTATE"}
	if len(result.Policies) == 0 {
		rows[0] = "No policies in " + where + "."
	}
	var fixes []string
	for _, policy := range result.Policies {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", policy.Namespace, policy.Name, policy.Pods, out.paint(policy.Ready, policy.Reason)))
		if !policy.Ready {
			fixes = append(fixes, fmt.Sprintf("\n%s/%s: %s", policy.Namespace, policy.Name, policy.Message))
		}
	}
	out.table(slices.Concat(rows, fixes))
	if len(result.Restarts) > 0 {
		out.printf("\nSome sidecars are outdated. To replace them:\n  %s\n", strings.Join(result.Restarts, "\n  "))
	}
}
