package v1alpha1

import "encoding/json"

// Outcome is a status such as 401, a class such as 5xx, or a gRPC code such as grpc-16.
// ---
// It is not an intstr.IntOrString, which cannot decode every integer that the
// schema accepts: one such object would stall the operator's cache.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:MaxLength=16
type Outcome string

// UnmarshalJSON accepts a string or a number.
func (o *Outcome) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(o))
	}
	*o = Outcome(data)
	return nil
}
