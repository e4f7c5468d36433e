package redirect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// OriginalDestination returns the address that a redirected client dialled.
func OriginalDestination(client *net.TCPConn) (netip.AddrPort, error) {
	raw, err := client.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	local := Endpoint(client.LocalAddr()).Addr()
	read := originalIPv6
	if local.Is4() {
		read = originalIPv4
	}
	var original netip.AddrPort
	var readErr error
	err = raw.Control(func(fd uintptr) { original, readErr = read(int(fd)) })
	if err := errors.Join(err, readErr); err != nil {
		return netip.AddrPort{}, fmt.Errorf("cannot read a connection's original destination: %w", err)
	}
	return netip.AddrPortFrom(original.Addr().WithZone(local.Zone()), original.Port()), nil
}

// Package unix has no getter for a socket address, so these borrow ones whose results start with room for it.

func originalIPv4(fd int) (netip.AddrPort, error) {
	result, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	sockaddr := result.Multiaddr
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), binary.BigEndian.Uint16(sockaddr[2:])), nil
}

func originalIPv6(fd int) (netip.AddrPort, error) {
	result, err := unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, result.Addr.Port))
	return netip.AddrPortFrom(netip.AddrFrom16(result.Addr.Addr), port), nil
}

func markSocket(_, _ string, raw syscall.RawConn) error {
	var setErr error
	err := raw.Control(func(fd uintptr) {
		setErr = errors.Join(
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PRIORITY, turnPriority),
			// One source port serves many clients.
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			// With port 0, leave the choice to connect, which takes no port from the app's own use.
			unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		)
	})
	return errors.Join(err, setErr)
}
