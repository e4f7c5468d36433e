package webhook

// InjectLabel, on a namespace or a pod, asks for the sidecar. The pod's value wins.
const (
	InjectLabel    = "weir.dev/inject"
	InjectEnabled  = "enabled"
	InjectDisabled = "disabled"
)

// TokenAudience is the audience of the token that a sidecar shows to limiterd.
const TokenAudience = "limiterd.weir.dev"

// The containers that injection adds.
const (
	SidecarContainer = "weir-sidecar"
	initContainer    = "weir-init"
)

// metricsPortName names the sidecar's admin port, for a PodMonitor.
const metricsPortName = "weir-metrics"

// Annotations that tune injection, on a pod or its namespace. The pod's value wins.
const (
	redirectAnnotation      = "weir.dev/redirect"
	proxyPortAnnotation     = "weir.dev/proxy-port"
	adminPortAnnotation     = "weir.dev/admin-port"
	uidAnnotation           = "weir.dev/sidecar-uid"
	cpuRequestAnnotation    = "weir.dev/sidecar-cpu-request"
	cpuLimitAnnotation      = "weir.dev/sidecar-cpu-limit"
	memoryRequestAnnotation = "weir.dev/sidecar-memory-request"
	memoryLimitAnnotation   = "weir.dev/sidecar-memory-limit"
)

// The values of redirectAnnotation.
const (
	redirectByInit      = "init"
	redirectByNodeAgent = "node-agent"
)

// Annotations that injection writes.
const (
	assignmentAnnotation = "weir.dev/assignment"
	caBundleAnnotation   = "weir.dev/ca-bundle"
)
