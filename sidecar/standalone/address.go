package standalone

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
)

// CheckUpstream refuses an --upstream that is malformed, or that is --listen again.
func CheckUpstream(upstream, listen string) error {
	if err := checkPeer("--upstream", upstream, "localhost:3000"); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(upstream)
	listenHost, listenPort, _ := net.SplitHostPort(listen)
	if port == listenPort && (host == listenHost || (isLocal(host) && isLocal(listenHost))) {
		return fmt.Errorf("--upstream %s leads back to --listen %s: give Weir a port other than the app's", upstream, listen)
	}
	return nil
}

func checkPeer(flag, address, example string) error {
	if address == "" {
		return fmt.Errorf("%s HOST:PORT is required", flag)
	}
	_, port, _ := net.SplitHostPort(address)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("%s %q is not HOST:PORT: write it like %s, with no scheme or path", flag, address, example)
	}
	return nil
}

func isLocal(host string) bool {
	ip := net.ParseIP(host)
	return host == "" || host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

// Listen opens the address that a flag gave.
func Listen(flag, address string) (*net.TCPListener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // As in a pod. It makes each new connection dearer.
	listener, err := config.Listen(context.Background(), "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another program is listening on %s: stop it, or pick another port with %s (with port 0 the system picks one)", address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%s takes a HOST:PORT of this machine, such as 127.0.0.1:8080: %w", flag, err)
	}
	return listener.(*net.TCPListener), nil
}
