package controllers

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/api/v1alpha1"
)

// maxFaultBytes keeps a message readable, and well within the schema's bound.
const maxFaultBytes = 4096

// statusOf returns the policy's next status. Conditions that keep their value keep their time.
func statusOf(policy *v1alpha1.RateLimitPolicy, intent *plannedPolicy, f finding) v1alpha1.RateLimitPolicyStatus {
	status := *policy.Status.DeepCopy()
	status.ObservedGeneration = policy.Generation
	status.Pods = fmt.Sprintf("%d/%d", f.enforcing, f.pods)
	set := func(kind string, holds bool, reason, message string) {
		value := metav1.ConditionFalse
		if holds {
			value = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: value, Reason: reason, Message: message, ObservedGeneration: policy.Generation,
		})
	}
	if intent.fault.Reason == "" {
		set(v1alpha1.ConditionAccepted, true, v1alpha1.ReasonAccepted, "The policy is valid, and its targets exist.")
	} else {
		f.reason, f.message = intent.fault.Reason, faultMessage(intent)
		set(v1alpha1.ConditionAccepted, false, f.reason, f.message)
	}
	enforced := f.reason == v1alpha1.ReasonEnforced
	set(v1alpha1.ConditionEnforced, enforced, f.reason, f.message)
	set(v1alpha1.ConditionReady, enforced || f.reason == v1alpha1.ReasonNoPods, f.reason, f.message)
	return status
}

func faultMessage(intent *plannedPolicy) string {
	var causes []string
	for _, err := range intent.fault.Errors {
		causes = append(causes, err.Error())
	}
	message := clip(strings.Join(causes, "; "), maxFaultBytes)
	for _, placed := range intent.placements {
		if placed.policy.Generation != intent.generation {
			return fmt.Sprintf("%s. Generation %d stays in force.", message, placed.policy.Generation)
		}
	}
	return message
}

// clip shortens text to at most size bytes, between two characters.
func clip(text string, size int) string {
	const mark = "..."
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len(mark)], "") + mark
}
