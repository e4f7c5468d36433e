// Package probe runs a pod's probes and HTTP hooks as the kubelet would. The
// kubelet's own connections would be counted, since nothing in them can be
// trusted to tell them from a client's.
package probe

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
)

// Kind is how a probe judges the app.
type Kind string

// The kinds of probe. A Hook is a lifecycle hook's GET, for which any answer is success.
const (
	HTTP Kind = "http"
	TCP  Kind = "tcp"
	GRPC Kind = "grpc"
	Hook Kind = "hook"
)

// Probe is one probe or hook of a container.
type Probe struct {
	Kind Kind   `json:"kind"`
	Port uint16 `json:"port"`
	// TLS is used with no check of the certificate.
	TLS bool `json:"tls,omitempty"`
	// HTTP2 is spoken from the first byte.
	HTTP2  bool        `json:"http2,omitempty"`
	Path   string      `json:"path,omitempty"`
	Header http.Header `json:"header,omitempty"`
	// Service is the name that a gRPC health check asks about.
	Service string `json:"service,omitempty"`
}

// Target is the pod to probe.
type Target struct {
	Addr netip.Addr
	// Dial connects to one of the pod's ports.
	Dial func(ctx context.Context, port uint16) (net.Conn, error)
	// UserAgent is the kubelet's.
	UserAgent string
}

// maxBody is how much of an answer the kubelet waits for.
const maxBody = 10 << 10

// Run probes until ctx ends. It returns the HTTP status that gives the kubelet
// the same verdict, or an error if the app gave no healthy answer to pass on.
func (p Probe) Run(ctx context.Context, target Target) (int, error) {
	switch p.Kind {
	case TCP:
		conn, err := target.Dial(ctx, p.Port)
		if err != nil {
			return 0, err
		}
		return http.StatusOK, conn.Close()
	case GRPC:
		return http.StatusOK, p.checkHealth(ctx, target)
	default:
		return p.get(ctx, target)
	}
}

func (p Probe) url(target Target, path string) string {
	u, err := url.Parse(path)
	if err != nil {
		u = &url.URL{Path: path} // The kubelet escapes what it cannot parse.
	}
	u.Scheme, u.Host = "http", netip.AddrPortFrom(target.Addr, p.Port).String()
	if p.TLS {
		u.Scheme = "https"
	}
	return u.String()
}

// transport only ever dials the pod, and keeps no connection.
func (p Probe) transport(target Target) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(!p.HTTP2)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(p.HTTP2)
	return &http.Transport{
		Protocols:          &protocols,
		DisableKeepAlives:  true,
		DisableCompression: true,
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: true}, // As in the kubelet.
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			// A redirect may name another port.
			_, portText, err := net.SplitHostPort(address)
			if err != nil {
				return nil, err
			}
			port, err := strconv.ParseUint(portText, 10, 16)
			if err != nil {
				return nil, fmt.Errorf("bad port in %q: %w", address, err)
			}
			return target.Dial(ctx, uint16(port))
		},
	}
}

func readBody(response *http.Response) ([]byte, error) {
	return io.ReadAll(io.LimitReader(response.Body, maxBody))
}
