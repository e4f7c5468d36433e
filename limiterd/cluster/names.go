// Package cluster is limiterd's directory in Kubernetes, and all that limiterd and
// the operator must agree on: where snapshots and certificates are kept, which
// snapshots a pod gets, and how acknowledgements are handed over.
package cluster

// What the chart calls limiterd's parts.
const (
	limiterdService = "weir-limiterd"
	// CertificateSecret holds limiterd's certificate, and the authority's under AuthorityKey.
	CertificateSecret = "weir-limiterd-tls"
	AuthorityKey      = "ca.crt"

	// StreamPort is for sidecars, and OperatorPort for acknowledgements and the CLI's calls.
	StreamPort   = "7443"
	OperatorPort = "7444"
)

// LimiterdHost is the name under which limiterd is dialled, and which its certificate bears.
func LimiterdHost(namespace string) string {
	return limiterdService + "." + namespace + ".svc"
}

// LimiterdLabels select limiterd's pods.
func LimiterdLabels() map[string]string {
	return map[string]string{"app.kubernetes.io/name": "weir", "app.kubernetes.io/component": "limiterd"}
}
