package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RateLimitPolicyStatus says whether a policy is in force.
type RateLimitPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Pods is how many of the targets' ready pods enforce this generation, such as 2/3.
	// +kubebuilder:validation:MaxLength=32
	Pods string `json:"pods,omitempty"`

	// Deferred is the backlog of the routes that defer, if there is one.
	Deferred Backlog `json:"deferred,omitempty,omitzero"`

	// Conditions are Accepted, Enforced, and Ready, which sums them up.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Backlog counts the deferred requests that are stored.
type Backlog struct {
	// Pending are yet to be delivered.
	Pending int64 `json:"pending,omitempty"`

	// Failed have used all their attempts.
	Failed int64 `json:"failed,omitempty"`
}

// The types of condition.
const (
	ConditionAccepted = "Accepted"
	ConditionEnforced = "Enforced"
	ConditionReady    = "Ready"
)

// The reasons of the Accepted condition.
const (
	ReasonAccepted       = "Accepted"
	ReasonInvalid        = "Invalid"
	ReasonConflict       = "Conflict"
	ReasonTargetNotFound = "TargetNotFound"
)

// The reasons of the Enforced condition.
const (
	ReasonEnforced           = "Enforced"
	ReasonPending            = "Pending"
	ReasonNoSidecar          = "NoSidecar"
	ReasonNoPods             = "NoPods"
	ReasonLimiterUnreachable = "LimiterUnreachable"
	ReasonStoreUnavailable   = "StoreUnavailable"
	ReasonEncryptedTraffic   = "EncryptedTraffic"
	ReasonMeshUnsupported    = "MeshUnsupported"
	ReasonDisabled           = "Disabled"
)
