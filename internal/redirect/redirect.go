// Package redirect turns a pod's inbound TCP to the sidecar, and lets the sidecar
// reach the app from the client's own address with no privilege.
//
// The sidecar dials the client's address, on the app's port, from a marked socket.
// Two NAT rules swap the addresses of that connection, so it never leaves the pod
// and the app sees the client. Connections that start inside the pod are untouched.
package redirect

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"
)

// Rules are the numbers that the rules and the sidecar must agree on.
type Rules struct {
	// ProxyPort receives every inbound connection but those to AdminPort.
	ProxyPort uint16 `json:"proxyPort"`
	AdminPort uint16 `json:"adminPort"`
	// UID is the sidecar's user. Only its marked sockets are turned around.
	UID uint32 `json:"uid"`
}

// turnPriority marks a socket. SO_PRIORITY needs no capability below 7, and no
// type of service maps to 5, so no socket gets it by accident.
const turnPriority = 5

// The sidecar picks its own source ports, above the ephemeral range. The kernel's
// choice would skip each port for a minute of TIME_WAIT, which allows one client
// 470 connections a second, and a pod may not set tcp_tw_reuse. A socket bound by
// hand takes over a TIME_WAIT entry regardless.
const (
	firstSourcePort = 61000
	sourcePorts     = 65536 - firstSourcePort
	sourcePortTries = 8
)

var nextSourcePort atomic.Uint32

// Listen opens a port on all of the pod's addresses.
func Listen(ctx context.Context, port uint16) (*net.TCPListener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // A multipath socket cannot tell its original destination.
	listener, err := config.Listen(ctx, "tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// Dial connects to the app, which sees a connection from client. Keep-alive probes
// hold the NAT entry for as long as the connection is open.
func Dial(ctx context.Context, client netip.Addr, app netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{Control: markSocket}
	dial := func(sourcePort uint16) (*net.TCPConn, error) {
		return dialer.DialTCP(ctx, "tcp",
			netip.AddrPortFrom(app.Addr(), sourcePort), netip.AddrPortFrom(client, app.Port()))
	}
	for range sourcePortTries {
		conn, err := dial(uint16(firstSourcePort + nextSourcePort.Add(1)%sourcePorts))
		if !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return conn, err
		}
	}
	// This client holds thousands of connections open; the ephemeral range has room for more.
	return dial(0)
}

// Check sends a connection through the rules, and fails unless they turned it
// around. They are installed all at once, so this vouches for the inbound ones too.
// Nothing leaves the loopback interface, whether or not the rules are there.
func Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	// Nothing listens at the pretended client's address, so only the rules can make this connect.
	conn, err := Dial(ctx, netip.AddrFrom4([4]byte{127, 0, 0, 2}), Endpoint(listener.Addr()))
	if err != nil {
		return fmt.Errorf("the redirect rules are not in force: %w", err)
	}
	return conn.Close()
}

// Endpoint returns a TCP address, with IPv4 as such even from a dual-stack socket.
func Endpoint(addr net.Addr) netip.AddrPort {
	endpoint := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(endpoint.Addr().Unmap(), endpoint.Port())
}
