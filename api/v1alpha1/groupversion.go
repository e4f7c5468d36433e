// Package v1alpha1 defines the RateLimitPolicy API.
//
// The schema holds shapes, bounds and enumerations. Every other rule is in
// internal/compile, where its message can name the fix. No field has a schema
// default, so a stored policy is what its author wrote.
//
// +kubebuilder:object:generate=true
// +groupName=weir.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of a policy.
const Kind = "RateLimitPolicy"

// GroupVersion is the API's group and version.
var GroupVersion = schema.GroupVersion{Group: "weir.dev", Version: "v1alpha1"}

// AddToScheme registers the API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RateLimitPolicy{}, &RateLimitPolicyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
