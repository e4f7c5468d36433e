package v1alpha1

// Route selects requests and limits them.
type Route struct {
	// Name is unique in the policy, and is part of the names of the route's counters.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Path is matched exactly, with {name} for any one segment and a final /* for a prefix
	// and all below it. Letter case, the query and extra slashes are ignored. It is /* if omitted.
	// +kubebuilder:validation:MaxLength=512
	Path string `json:"path,omitempty"`

	// Except lists paths that the route leaves out.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=512
	Except []string `json:"except,omitempty"`

	// Methods limits the route to these methods; GET covers HEAD. If omitted, all match.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=32
	Methods []string `json:"methods,omitempty"`

	// Hosts limits the route to these hosts, on any port. *.example.com covers every
	// name below example.com. If omitted, all match.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=253
	Hosts []string `json:"hosts,omitempty"`

	// Headers must all match.
	// +kubebuilder:validation:MaxItems=8
	Headers []HeaderMatch `json:"headers,omitempty"`

	// Limits must all pass. A refused request spends nothing from any of them.
	// Only a route that always defers may have none.
	// +kubebuilder:validation:MaxItems=8
	Limits []Limit `json:"limits,omitempty"`

	// Defer stores requests and answers 202, to deliver them later within the limits.
	Defer *Defer `json:"defer,omitempty"`

	// Refusal replaces the answer to the requests that this route refuses.
	Refusal *Refusal `json:"refusal,omitempty"`
}

// HeaderMatch tests one request header, by either value or present.
type HeaderMatch struct {
	// Name is the header's name.
	Name HeaderName `json:"name"`

	// Value must equal the header's value, or one of them if it has several.
	Value *Value `json:"value,omitempty"`

	// Present asks that the header be there (true) or not (false). An empty header is not there.
	Present *bool `json:"present,omitempty"`
}

// KeyType says which requests share a counter.
// +kubebuilder:validation:Enum=Route;RouteIP;IP;Key;KeyIP
type KeyType string

// The key types.
const (
	KeyTypeRoute   KeyType = "Route"
	KeyTypeRouteIP KeyType = "RouteIP"
	KeyTypeIP      KeyType = "IP"
	KeyTypeKey     KeyType = "Key"
	KeyTypeKeyIP   KeyType = "KeyIP"
)

// Algorithm is how a limit counts.
// +kubebuilder:validation:Enum=FixedWindow;SlidingWindow;TokenBucket;LeakyBucket;Concurrency
type Algorithm string

// The algorithms.
const (
	FixedWindow   Algorithm = "FixedWindow"
	SlidingWindow Algorithm = "SlidingWindow"
	TokenBucket   Algorithm = "TokenBucket"
	LeakyBucket   Algorithm = "LeakyBucket"
	Concurrency   Algorithm = "Concurrency"
)

// The scopes of a limit.
const (
	ScopeCluster = "Cluster"
	ScopePod     = "Pod"
)

// Limit allows a count of requests in a period.
type Limit struct {
	// Name is shown in refusals and logs. If omitted it is made from the route's name and the period.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`

	// Count is how many requests pass in a period, or are in flight at once for Concurrency. 0 refuses all.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000
	Count int64 `json:"count"`

	// Period is from 1ms to 366d. Every algorithm but Concurrency needs one.
	Period Duration `json:"period,omitempty"`

	// KeyType says which requests share a counter. Route, the default: all on the route.
	// RouteIP: each client's on the route. IP: each client's, over all of the Service's IP
	// limits. Key: all that name the same key in the namespace. KeyIP: that, for each client.
	KeyType KeyType `json:"keyType,omitempty"`

	// Key names the counter of a Key or KeyIP limit.
	// +kubebuilder:validation:MaxLength=128
	Key string `json:"key,omitempty"`

	// By splits the counter by values of the request: header.NAME, query.NAME, cookie.NAME,
	// param.NAME, path, method, host, bearer, jwt.CLAIM, body.FIELD, caller.namespace or
	// caller.serviceAccount.
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MaxLength=256
	By []string `json:"by,omitempty"`

	// OnMissing is for a request that lacks one of those values. Shared, the default, counts
	// all such requests together; Skip leaves them unlimited; Refuse refuses them.
	// +kubebuilder:validation:Enum=Shared;Skip;Refuse
	OnMissing string `json:"onMissing,omitempty"`

	// Algorithm is FixedWindow if omitted: a period starts with its first request.
	// SlidingWindow never passes more than count in any span of one period. TokenBucket
	// refills steadily, up to burst. LeakyBucket spaces requests evenly, and needs maxDelay.
	// Concurrency limits the requests in flight.
	Algorithm Algorithm `json:"algorithm,omitempty"`

	// Burst is the size of a TokenBucket. It is count if omitted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000000000
	Burst int64 `json:"burst,omitempty"`

	// Scope is Cluster, the default, for one count over all pods. With Pod each pod has a
	// token bucket of its own, and Redis is not asked.
	// +kubebuilder:validation:Enum=Cluster;Pod
	Scope string `json:"scope,omitempty"`

	// Overrides give some requests another count. The first that matches wins.
	// +kubebuilder:validation:MaxItems=32
	Overrides []Override `json:"overrides,omitempty"`

	// Cost is what one request spends. It is 1 if omitted.
	Cost *Cost `json:"cost,omitempty"`

	// CountOnly lists the outcomes that count, such as 401, 5xx or grpc-16. Every request is
	// charged up front, and refunded if it ends otherwise.
	// +kubebuilder:validation:MaxItems=16
	CountOnly []Outcome `json:"countOnly,omitempty"`

	// Ban shuts out a key that goes over the limit. It needs an IP key type or by.
	Ban *Ban `json:"ban,omitempty"`

	// MaxDelay holds a request for up to this long, at most 1m, instead of refusing it.
	MaxDelay Duration `json:"maxDelay,omitempty"`

	// Mode is the policy's mode if omitted.
	Mode Mode `json:"mode,omitempty"`
}

// Override gives the requests that match it another count, or none.
type Override struct {
	// When maps sources to values, such as jwt.plan: [pro]. Each source must have one of its
	// values. The source ip takes CIDRs, and sha256:HEX stands for a secret value.
	// A path or host is compared whole, with no wildcard.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=4
	When map[string]Values `json:"when"`

	// Count replaces the limit's count.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000000000
	Count *int64 `json:"count,omitempty"`

	// Burst is the size of the TokenBucket for these requests. If omitted it is the limit's
	// burst where that is set, and this count otherwise.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000000000
	Burst int64 `json:"burst,omitempty"`

	// Unlimited exempts these requests from the limit.
	Unlimited bool `json:"unlimited,omitempty"`
}

// Values are alternatives, of which one must match.
// +kubebuilder:validation:MinItems=1
// +kubebuilder:validation:MaxItems=64
type Values []Value

// Cost is what one request spends.
type Cost struct {
	// Fixed is charged before the request goes on. It is 1 if omitted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000000000
	Fixed int64 `json:"fixed,omitempty"`

	// FromResponse is where the response states the real cost: header.NAME, or a field of a
	// JSON body or event stream, such as body.usage.total_tokens. The fixed cost is corrected
	// to that figure, and stands if none comes.
	// +kubebuilder:validation:MaxLength=256
	FromResponse string `json:"fromResponse,omitempty"`
}

// Ban shuts out a key that goes over its limit.
type Ban struct {
	// Duration is the length of a first ban.
	Duration Duration `json:"duration"`

	// Max is the longest ban: each repeat doubles the last, until the key has been quiet for
	// this long. It is duration if omitted, so that bans do not grow.
	Max Duration `json:"max,omitempty"`
}
