package sidecar

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"

	"weir.dev/weir/sidecar/h1"
	"weir.dev/weir/sidecar/jobs"
	"weir.dev/weir/sidecar/link"
	"weir.dev/weir/sidecar/socket"
)

const (
	// connectionPrice is two goroutines, two sockets and their small buffers.
	connectionPrice = 20 << 10
	acceptPause     = 50 * time.Millisecond
	drainTimeout    = 5 * time.Second
	drainPoll       = 10 * time.Millisecond
	upstreamTimeout = 10 * time.Second
)

// Destination is where a client's connection leads.
type Destination struct {
	// Port is the app's port, by which policies are chosen.
	Port uint16
	Dial func() (*net.TCPConn, error)
}

// Router finds the destination of a connection. With an error the connection is closed.
type Router func(*net.TCPConn) (Destination, error)

// Upstream leads every connection to one address.
func Upstream(hostPort string) Router {
	_, portText, _ := net.SplitHostPort(hostPort)
	port, _ := strconv.ParseUint(portText, 10, 16) // A bad address fails when it is dialled.
	destination := Destination{Port: uint16(port), Dial: func() (*net.TCPConn, error) {
		conn, err := net.DialTimeout("tcp", hostPort, upstreamTimeout)
		if err != nil {
			return nil, err
		}
		return conn.(*net.TCPConn), nil
	}}
	return func(*net.TCPConn) (Destination, error) { return destination, nil }
}

// Serve relays the listener's connections until ctx ends. It then lets the requests under way
// finish, for a few seconds at most, and closes every connection.
func (p *Proxy) Serve(ctx context.Context, listener *net.TCPListener, route Router) error {
	reserveDescriptors(listener)
	open, closeAll := context.WithCancel(context.WithoutCancel(ctx))
	defer closeAll()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	p.jobs.DeliverTo(ctx, p.appDialer(route))
	for ctx.Err() == nil {
		// With no memory for another, connections wait in the kernel's queue.
		if !p.budget.Open(connectionPrice) {
			time.Sleep(acceptPause)
			continue
		}
		conn, err := listener.AcceptTCP()
		if err == nil {
			go p.serveConn(open, conn, route)
			continue
		}
		p.budget.Close(connectionPrice)
		if ctx.Err() != nil {
			break
		}
		if errors.Is(err, net.ErrClosed) {
			return err
		}
		p.complain("cannot accept a connection", err)
		time.Sleep(acceptPause)
	}
	p.drain()
	return nil
}

// drain waits for the requests under way, and tells the store what they owe.
func (p *Proxy) drain() {
	deadline := time.Now().Add(drainTimeout)
	for (p.decider.Pending() > 0 || p.jobs.Busy()) && time.Now().Before(deadline) {
		time.Sleep(drainPoll)
	}
	p.quota.Flush()
}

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

func (p *Proxy) serveConn(open context.Context, conn *net.TCPConn, route Router) {
	p.connections.Add(1)
	defer p.connections.Add(-1)
	defer p.budget.Close(connectionPrice)
	client := socket.New(conn, p.budget)
	destination, err := route(conn)
	if err != nil {
		client.Reset()
		return
	}
	defer context.AfterFunc(open, client.Close)()
	h1.Serve(&link.Link{
		Client: client, Peer: addressOf(conn.RemoteAddr()), Local: addressOf(conn.LocalAddr()), Port: destination.Port,
		Encrypted: p.noteEncrypted, Decider: p.decider, Budget: p.budget,
		Dial: func() (*socket.Conn, error) {
			app, err := destination.Dial()
			if err != nil {
				p.complain("cannot reach the app", err)
				return nil, err
			}
			return socket.New(app, p.budget), nil
		},
	})
}

func addressOf(addr net.Addr) netip.Addr {
	return addr.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
}

// complain logs at most one line a minute on faults that every connection may meet. It leaves out clients' addresses.
func (p *Proxy) complain(message string, err error) {
	if !p.complained.Swap(true) {
		time.AfterFunc(time.Minute, func() { p.complained.Store(false) })
		p.options.Log.Warn(message, "error", rootCause(err))
	}
}
