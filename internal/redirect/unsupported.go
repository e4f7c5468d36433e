//go:build !linux

package redirect

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"syscall"
)

var errNotLinux = errors.New("redirecting a pod's traffic needs Linux")

// Install needs Linux.
func (Rules) Install(*os.File, *slog.Logger) error { return errNotLinux }

// OriginalDestination needs Linux.
func OriginalDestination(*net.TCPConn) (netip.AddrPort, error) { return netip.AddrPort{}, errNotLinux }

func markSocket(_, _ string, _ syscall.RawConn) error { return errNotLinux }
