// Package snapshot holds compiled policies as plain data, and the grammar of the
// paths, sources and periods in them. A snapshot is valid by construction: its
// readers apply no defaults and repeat no checks.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/netip"
	"slices"
	"time"
)

// Version is the format of a stored Service.
const Version = 1

// Assignment is all that one sidecar enforces.
type Assignment struct {
	Services []Service `json:"services,omitempty"`
	// NamedPorts gives the number of each named container port of the pod.
	NamedPorts map[string]uint16 `json:"namedPorts,omitempty"`
	// ReadyPods counts each Service's ready pods, which share a limit in the
	// Local failure mode. It stays out of the digests so that scaling is no edit.
	ReadyPods map[string]int `json:"readyPods,omitempty"`
	// Disabled makes the sidecar pass everything.
	Disabled bool `json:"disabled,omitempty"`
}

// Digests maps each Service's name to its digest.
func (a *Assignment) Digests() map[string]string {
	digests := make(map[string]string, len(a.Services))
	for i := range a.Services {
		digests[a.Services[i].Name] = a.Services[i].Digest()
	}
	return digests
}

// Service is the snapshot of one Service: every policy that targets it, oldest first.
type Service struct {
	Version   int               `json:"version"`
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Selector  map[string]string `json:"selector,omitempty"`
	Policies  []Policy          `json:"policies"`
}

// Digest identifies the snapshot's content.
func (s *Service) Digest() string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(s) // Plain data always encodes.
	return hex.EncodeToString(sum.Sum(nil)[:12])
}

// Policy is one RateLimitPolicy, as it applies to one Service.
type Policy struct {
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	// Created is in Unix seconds. The older policy wins where only one setting can.
	Created int64 `json:"created,omitempty"`
	// Ports are the pod's ports that the policy covers; none means all.
	Ports           []Port        `json:"ports,omitempty"`
	ClientIP        ClientIP      `json:"clientIP,omitzero"`
	JWT             *JWT          `json:"jwt,omitempty"`
	MaxBodyBytes    int64         `json:"maxBodyBytes"`
	ResponseHeaders HeaderStyle   `json:"responseHeaders"`
	FailureMode     FailureMode   `json:"failureMode"`
	FailureTimeout  time.Duration `json:"failureTimeout"`
	Routes          []Route       `json:"routes"`
}

// Port is a container port, by number or by name.
type Port struct {
	Number uint16 `json:"number,omitempty"`
	Name   string `json:"name,omitempty"`
}

// Covers reports whether the policy applies to a port of a pod that has these named ports.
func (p *Policy) Covers(port uint16, named map[string]uint16) bool {
	return len(p.Ports) == 0 || (port != 0 && slices.ContainsFunc(p.Ports, func(own Port) bool { return own.Resolve(named) == port }))
}

// Resolve returns the port's number on a pod, or 0 if the pod has no port of that name.
func (p Port) Resolve(named map[string]uint16) uint16 {
	if p.Name != "" {
		return named[p.Name]
	}
	return p.Number
}

// ClientIP says where a client's address is read. With no Header it is the connection's.
type ClientIP struct {
	Header            string         `json:"header,omitempty"`
	TrustedCIDRs      []netip.Prefix `json:"trustedCIDRs,omitempty"`
	TrustedNamespaces []string       `json:"trustedNamespaces,omitempty"`
}

// JWT says how bearer tokens are verified before their claims are believed.
type JWT struct {
	Issuer           string   `json:"issuer,omitempty"`
	Audiences        []string `json:"audiences,omitempty"`
	JWKSURI          string   `json:"jwksURI,omitempty"`
	JWKS             string   `json:"jwks,omitempty"`
	VerifiedUpstream bool     `json:"verifiedUpstream,omitempty"`
}

// HeaderStyle selects the headers that tell a client its quota.
type HeaderStyle string

// The header styles.
const (
	HeadersXRateLimit HeaderStyle = "XRateLimit"
	HeadersIETF       HeaderStyle = "IETF"
	HeadersNone       HeaderStyle = "None"
)

// FailureMode is what a limit does while the shared counters give no answer.
type FailureMode string

// The failure modes.
const (
	FailLocal FailureMode = "Local"
	FailAllow FailureMode = "Allow"
	FailDeny  FailureMode = "Deny"
)

// Route selects requests and limits them.
type Route struct {
	Name    string        `json:"name"`
	Path    Pattern       `json:"path"`
	Except  []Pattern     `json:"except,omitempty"`
	Methods []string      `json:"methods,omitempty"`
	Hosts   []string      `json:"hosts,omitempty"`
	Headers []HeaderMatch `json:"headers,omitempty"`
	Refusal Refusal       `json:"refusal"`
	Limits  []Limit       `json:"limits,omitempty"`
	Defer   *Defer        `json:"defer,omitempty"`
}

// HeaderMatch asks that a header be absent, be present, or have a value. Name is in lower case.
type HeaderMatch struct {
	Name   string  `json:"name"`
	Value  *string `json:"value,omitempty"`
	Absent bool    `json:"absent,omitempty"`
}

// Refusal is the answer to a refused request. With no Body it is a problem document.
type Refusal struct {
	Status      int      `json:"status"`
	Body        *string  `json:"body,omitempty"`
	ContentType string   `json:"contentType,omitempty"`
	Headers     []Header `json:"headers,omitempty"`
	CORSOrigins []string `json:"corsOrigins,omitempty"`
}

// Header is one field of a response.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
