// Package wire is the protocol between a sidecar and limiterd: one stream of
// frames, with assignments going down and batches going up. Control messages
// are JSON, which a newer release can extend; batches are packed for speed.
package wire

import "net/netip"

// Version is the protocol that this release speaks.
const Version = 1

// Hello opens a stream.
type Hello struct {
	Version int `json:"version"`
	// Token is the pod's projected ServiceAccount token.
	Token string `json:"token,omitempty"`
	// Service picks the Service when limiterd reads policy files.
	Service string `json:"service,omitempty"`
	// Holder tells this sidecar's Concurrency slots from those of others. It is below 2^48.
	Holder uint64 `json:"holder"`
}

// Rejection says why limiterd ends a stream.
type Rejection struct {
	Reason string `json:"reason"`
}

// Report is what a sidecar says of itself, after each assignment and each change.
type Report struct {
	// Digests maps each Service to the digest of the snapshot in force.
	Digests map[string]string `json:"digests,omitempty"`
	// Disabled is set while the sidecar passes everything.
	Disabled bool `json:"disabled,omitempty"`
	// Degraded is set while the sidecar follows the failure modes, and does not wait for the store.
	Degraded bool `json:"degraded,omitempty"`
	// EncryptedPorts are the ports on which the app has answered in TLS.
	EncryptedPorts []uint16 `json:"encryptedPorts,omitempty"`
}

// Ack is the latest report of one connected sidecar, as limiterd hands it to the operator.
type Ack struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	UID       string `json:"uid"`
	Report
}

// Caller is the pod behind an address. A sidecar sends it with Addr alone, and
// limiterd fills in the rest, which stays empty if no pod has that address.
type Caller struct {
	Addr           netip.Addr `json:"addr"`
	Namespace      string     `json:"namespace,omitempty"`
	ServiceAccount string     `json:"serviceAccount,omitempty"`
}
