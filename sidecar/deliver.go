package sidecar

import (
	"net"
	"net/netip"

	"weir.dev/weir/sidecar/jobs"
)

// appDialer returns the way to the app for deferred requests.
func (p *Proxy) appDialer(route Router) jobs.Dial {
	if p.options.DialApp != nil {
		return p.options.DialApp
	}
	return func(netip.Addr, uint16) (*net.TCPConn, error) {
		destination, err := route(nil)
		if err != nil {
			return nil, err
		}
		return destination.Dial()
	}
}
