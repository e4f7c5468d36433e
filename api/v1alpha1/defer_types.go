package v1alpha1

// Defer stores a request, answers 202, and delivers it later until the app answers 2xx.
type Defer struct {
	// When is Always, or OverLimit for only the requests that a limit has no room for.
	When DeferWhen `json:"when"`

	// Delay is the time before the first attempt, up to 7d. There is none if it is omitted.
	Delay Duration `json:"delay,omitempty"`

	// Interval is the time from a failed attempt to the next, up to 1d. It is 10s if omitted.
	Interval Duration `json:"interval,omitempty"`

	// Attempts is how often delivery is tried before the request is kept as failed. It is 10 if omitted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10
	Attempts *int32 `json:"attempts,omitempty"`

	// Backoff is Fixed (if omitted), or Exponential, which doubles the interval after each attempt, up to 1d.
	// +kubebuilder:validation:Enum=Fixed;Exponential
	Backoff string `json:"backoff,omitempty"`

	// MaxPending is how many of the route's requests may wait; further ones get 429. It is 10000 if omitted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000000
	MaxPending *int64 `json:"maxPending,omitempty"`

	// MaxPendingBytes bounds the size of the route's stored requests, failed ones included; further
	// ones get 429. It is 67108864 (64 MiB) if omitted.
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=68719476736
	MaxPendingBytes *int64 `json:"maxPendingBytes,omitempty"`
}

// DeferWhen says which requests of a route are deferred.
// +kubebuilder:validation:Enum=Always;OverLimit
type DeferWhen string

// The choices.
const (
	DeferAlways    DeferWhen = "Always"
	DeferOverLimit DeferWhen = "OverLimit"
)

// BackoffExponential doubles the interval after each attempt.
const BackoffExponential = "Exponential"
