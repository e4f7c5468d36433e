package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RateLimitPolicy limits the HTTP and gRPC requests that reach the pods of a Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=wrl
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.targetRefs[*].name`
// +kubebuilder:printcolumn:name="Pods",type=string,JSONPath=`.status.pods`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type RateLimitPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which requests are limited, and how.
	Spec RateLimitPolicySpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status RateLimitPolicyStatus `json:"status,omitzero"`
}

// RateLimitPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type RateLimitPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RateLimitPolicy `json:"items"`
}

// RateLimitPolicySpec says which requests are limited, and how.
type RateLimitPolicySpec struct {
	// TargetRefs are the Services, in the policy's namespace, whose pods are limited.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	TargetRefs []TargetRef `json:"targetRefs"`

	// Routes select requests and limit them. Every route that matches applies, so their
	// order does not matter. A request passes only if all their limits pass.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Routes []Route `json:"routes"`

	// ClientIP says where the client's address is read. It is required once a limit uses
	// that address.
	ClientIP *ClientIP `json:"clientIP,omitempty"`

	// JWT says how bearer tokens are verified. It is required once a limit reads a claim.
	JWT *JWT `json:"jwt,omitempty"`

	// MaxBodyBytes is the largest request body that a limit keyed on the body reads; a
	// larger one gets 413. It is 1048576 if omitted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16777216
	MaxBodyBytes int64 `json:"maxBodyBytes,omitempty"`

	// Refusal replaces the answer to refused requests, on routes that have none of their own.
	Refusal *Refusal `json:"refusal,omitempty"`

	// ResponseHeaders picks the headers that tell a client its quota. It is XRateLimit if omitted.
	// +kubebuilder:validation:Enum=XRateLimit;IETF;None
	ResponseHeaders string `json:"responseHeaders,omitempty"`

	// Mode is the mode of the limits that set none. It is Enforce if omitted.
	Mode Mode `json:"mode,omitempty"`

	// FailureMode applies while limiterd or Redis gives no answer in time. With Local, the
	// default, each pod enforces its share of each count. Allow passes every request, and
	// Deny answers 503.
	// +kubebuilder:validation:Enum=Local;Allow;Deny
	FailureMode string `json:"failureMode,omitempty"`

	// FailureTimeout is how long a request waits for that answer, from 10ms to 10s. It is
	// 250ms if omitted.
	FailureTimeout Duration `json:"failureTimeout,omitempty"`
}

// Duration is a length of time in whole days, hours, minutes, seconds and milliseconds,
// such as 500ms, 1m30s or 1d.
// +kubebuilder:validation:MaxLength=32
type Duration string

// Mode is Enforce, or Shadow: count and report, with no effect on any response.
// +kubebuilder:validation:Enum=Enforce;Shadow
type Mode string

// The modes.
const (
	ModeEnforce Mode = "Enforce"
	ModeShadow  Mode = "Shadow"
)

// TargetRef names a Service, in the shape that Gateway API policies use.
type TargetRef struct {
	// Group is empty, as a Service is in the core group.
	// +kubebuilder:validation:Enum="";core
	Group string `json:"group,omitempty"`

	// Kind is Service, also if omitted.
	// +kubebuilder:validation:Enum=Service
	Kind string `json:"kind,omitempty"`

	// Name is the Service's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// SectionName picks one port of the Service by name. If omitted, every TCP port is covered.
	// +kubebuilder:validation:MaxLength=63
	SectionName string `json:"sectionName,omitempty"`
}

// The sources of a client's address.
const (
	ClientIPConnection = "Connection"
	ClientIPHeader     = "Header"
)

// ClientIP says where the client's address is read.
type ClientIP struct {
	// Source is Connection when clients connect directly, and Header when they come
	// through an ingress or another proxy.
	// +kubebuilder:validation:Enum=Connection;Header
	Source string `json:"source"`

	// Header holds the address, such as Forwarded or X-Real-IP. It is X-Forwarded-For if omitted.
	Header HeaderName `json:"header,omitempty"`

	// TrustedProxies are the peers whose header is believed.
	TrustedProxies *TrustedProxies `json:"trustedProxies,omitempty"`
}

// HeaderName is the name of an HTTP header, in any letter case.
// +kubebuilder:validation:MaxLength=128
type HeaderName string

// TrustedProxies are the peers that may say who the client is.
type TrustedProxies struct {
	// CIDRs are address ranges, such as 10.0.0.0/8, or single addresses.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=64
	CIDRs []string `json:"cidrs,omitempty"`

	// Namespaces are trusted with all their pods, such as the ingress controller's.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	Namespaces []string `json:"namespaces,omitempty"`
}

// JWT says how bearer tokens are verified: by issuer, audiences and one of jwksURI and
// jwks, or by verifiedUpstream alone. A token that fails has no claims.
type JWT struct {
	// Issuer must equal the token's iss claim.
	// +kubebuilder:validation:MaxLength=512
	Issuer string `json:"issuer,omitempty"`

	// Audiences must include one of the token's aud values.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=512
	Audiences []string `json:"audiences,omitempty"`

	// JWKSURI is the URL from which each sidecar fetches the issuer's public keys.
	// +kubebuilder:validation:MaxLength=1024
	JWKSURI string `json:"jwksURI,omitempty"`

	// JWKS is the issuer's public keys, as a JSON Web Key Set.
	// +kubebuilder:validation:MaxLength=16384
	JWKS string `json:"jwks,omitempty"`

	// VerifiedUpstream believes any token that has not expired. Set it only if every
	// request has passed a proxy that verifies tokens.
	VerifiedUpstream bool `json:"verifiedUpstream,omitempty"`
}

// Refusal is the answer to a refused HTTP request. A gRPC call gets RESOURCE_EXHAUSTED,
// with the body as its message.
type Refusal struct {
	// Status is 429 if omitted. A 200 with a stock body lets a route degrade.
	// +kubebuilder:validation:Minimum=200
	// +kubebuilder:validation:Maximum=599
	Status int32 `json:"status,omitempty"`

	// Body replaces the problem document that names the limit.
	// +kubebuilder:validation:MaxLength=8192
	Body *string `json:"body,omitempty"`

	// ContentType describes the body. If omitted it is application/json for a JSON object
	// or array, and text/plain otherwise. Text is marked as UTF-8 unless it names a charset.
	// +kubebuilder:validation:MaxLength=128
	ContentType string `json:"contentType,omitempty"`

	// Headers are added to the answer, as name: value.
	// +kubebuilder:validation:MaxProperties=16
	Headers map[string]Value `json:"headers,omitempty"`

	// CORSOrigins are the origins whose scripts may read the refusal, such as
	// https://shop.example.com, or * for any.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=256
	CORSOrigins []string `json:"corsOrigins,omitempty"`
}

// Value is a short text.
// +kubebuilder:validation:MaxLength=1024
type Value string
