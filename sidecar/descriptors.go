package sidecar

import (
	"net"

	"golang.org/x/sys/unix"
)

// reservedDescriptors cost the kernel 8 bytes each.
const reservedDescriptors = 16384

// reserveDescriptors grows the process's table of open files once, at the start. Linux
// doubles it on demand, and each time holds up a process with threads for tens of milliseconds.
func reserveDescriptors(listener *net.TCPListener) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // Without the room, the table only grows later.
		if high, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, reservedDescriptors-1); err == nil {
			_ = unix.Close(high)
		}
	})
}
