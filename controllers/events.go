package controllers

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"weir.dev/weir/api/v1alpha1"
)

// maxNoteBytes is the longest note that the API server accepts in an Event.
const maxNoteBytes = 1024

// announce records an Event if the reason of the policy's Ready condition has changed.
func announce(recorder events.EventRecorder, before v1alpha1.RateLimitPolicyStatus, policy *v1alpha1.RateLimitPolicy) {
	was := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionReady)
	ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady)
	if was != nil && was.Reason == ready.Reason {
		return
	}
	kind := corev1.EventTypeWarning
	if ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonPending {
		kind = corev1.EventTypeNormal
	}
	recorder.Eventf(policy, nil, kind, ready.Reason, "Enforce", "%s", clip(ready.Message, maxNoteBytes))
}
