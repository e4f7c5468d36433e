package pod

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"weir.dev/weir/internal/redirect"
	"weir.dev/weir/sidecar"
)

// dialTimeout matters only while the app's accept queue is full.
const dialTimeout = 30 * time.Second

var errOwnPort = errors.New("the connection is for the sidecar's own port")

// route sends a connection on to the port that its client dialled, from the client's address.
func (s Sidecar) route(client *net.TCPConn) (sidecar.Destination, error) {
	app, err := redirect.OriginalDestination(client)
	if err != nil {
		return sidecar.Destination{}, err
	}
	if app.Port() == s.ProxyPort {
		return sidecar.Destination{}, errOwnPort // Passed on, it would come back for ever.
	}
	from := redirect.Endpoint(client.RemoteAddr()).Addr()
	return sidecar.Destination{Port: app.Port(), Dial: func() (*net.TCPConn, error) { return dialApp(from, app) }}, nil
}

// dialDeferred opens the connection for a deferred request. The app sees the address of the client
// that sent it, and never loopback, which it may trust.
func dialDeferred(from netip.Addr, port uint16) (*net.TCPConn, error) {
	// This sends nothing: it asks the kernel for the pod's own address.
	route, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(from, port)))
	if err != nil {
		return nil, err
	}
	defer route.Close()
	own := route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	return dialApp(from, netip.AddrPortFrom(own, port))
}

func dialApp(from netip.Addr, app netip.AddrPort) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	return redirect.Dial(ctx, from, app)
}
