package pod

import (
	"context"
	"net"
	"net/netip"

	"weir.dev/weir/internal/redirect"
)

// dialApp opens the connection for a deferred request. The app sees the address of the client
// that sent it, and never loopback, which it may trust.
func dialApp(from netip.Addr, port uint16) (*net.TCPConn, error) {
	// This sends nothing: it asks the kernel for the pod's own address.
	route, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(from, port)))
	if err != nil {
		return nil, err
	}
	defer route.Close()
	own := route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	return redirect.Dial(ctx, from, netip.AddrPortFrom(own, port))
}
