//go:build integration

package redirect

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"weir.dev/weir/test/podnet"
)

func TestMain(m *testing.M) { podnet.Main(m) }

const appPort = 8080

var testRules = Rules{ProxyPort: 15470, AdminPort: 15471, UID: uint32(os.Getuid())}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// install puts the rules in force until the test ends, and returns the sidecar's listener.
func install(t *testing.T) *net.TCPListener {
	t.Helper()
	t.Cleanup(func() { podnet.ClearRules(t) })
	must(t, testRules.Install(nil, slog.New(slog.NewTextHandler(t.Output(), nil))))
	proxy, err := Listen(t.Context(), testRules.ProxyPort)
	must(t, err)
	t.Cleanup(func() { proxy.Close() })
	return proxy
}

func listen(t *testing.T, network, host string, port uint16) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP(network, &net.TCPAddr{IP: net.ParseIP(host), Port: int(port)})
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func acceptOne(t *testing.T, listener *net.TCPListener) *net.TCPConn {
	t.Helper()
	must(t, listener.SetDeadline(time.Now().Add(10*time.Second)))
	conn, err := listener.AcceptTCP()
	must(t, err)
	return conn
}

func passes(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	must(t, err)
	receives(t, to, text)
}

func receives(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	conn.SetReadDeadline(time.Now().Add(10 * time.Second))
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != text {
		t.Fatalf("received %q (%v), want %q", got, err, text)
	}
}

// path is the four sockets of one redirected connection.
type path struct{ client, front, back, app net.Conn }

func connect(t *testing.T, proxy, app *net.TCPListener, family podnet.Family) path {
	t.Helper()
	client, err := podnet.Dial(family.At(appPort))
	must(t, err)
	front := acceptOne(t, proxy)
	original, err := OriginalDestination(front)
	must(t, err)
	if original != family.At(appPort) {
		t.Fatalf("the original destination is %s, want %s", original, family.At(appPort))
	}
	back, err := Dial(t.Context(), Endpoint(front.RemoteAddr()).Addr(), original)
	must(t, err)
	p := path{client, front, back, acceptOne(t, app)}
	t.Cleanup(func() { _ = errors.Join(p.client.Close(), p.front.Close(), p.back.Close(), p.app.Close()) })
	return p
}

func (p path) works(t *testing.T) {
	t.Helper()
	passes(t, p.client, p.front, "up")
	passes(t, p.back, p.app, "up")
	passes(t, p.app, p.back, "down")
	passes(t, p.front, p.client, "down")
}

func TestAppSeesTheClientHoweverItBinds(t *testing.T) {
	proxy := install(t)
	for _, bind := range []struct {
		family        podnet.Family
		network, host string
	}{
		{podnet.IPv4, "tcp4", podnet.IPv4.Pod.String()}, {podnet.IPv4, "tcp4", "0.0.0.0"}, {podnet.IPv4, "tcp", "::"},
		{podnet.IPv6, "tcp6", podnet.IPv6.Pod.String()}, {podnet.IPv6, "tcp6", "::"}, {podnet.IPv6, "tcp", "::"},
	} {
		t.Run(fmt.Sprint(bind.family.Name, " to ", bind.network, " ", bind.host), func(t *testing.T) {
			p := connect(t, proxy, listen(t, bind.network, bind.host, appPort), bind.family)
			p.works(t)
			if peer, own := Endpoint(p.app.RemoteAddr()), Endpoint(p.app.LocalAddr()); peer.Addr() != bind.family.Outside || own != bind.family.At(appPort) {
				t.Errorf("the app sees %s calling %s", peer, own)
			}
		})
	}
}

func TestWhatWasClosedStaysClosed(t *testing.T) {
	install(t)
	listen(t, "tcp4", "127.0.0.1", appPort)
	listen(t, "tcp6", "::1", appPort)
	for _, family := range podnet.Families {
		for name, port := range map[string]uint16{"an app on loopback": appPort, "an unused port": 9999, "the proxy's port": testRules.ProxyPort} {
			if _, err := podnet.Dial(family.At(port)); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("%s, %s: got %v, want a refused connection", family.Name, name, err)
			}
		}
	}
}

func TestRulesForOlderKernelsRedirectToo(t *testing.T) {
	proxy := install(t)
	must(t, replaceTable(nil, testRules.chains([]rule{testRules.redirect()})))
	app := listen(t, "tcp", "::", appPort)
	for _, family := range podnet.Families {
		connect(t, proxy, app, family).works(t)
	}
}

func TestOtherTrafficIsUntouched(t *testing.T) {
	var server *net.TCPListener
	var err error
	podnet.Outside(func() { server, err = net.ListenTCP("tcp", &net.TCPAddr{Port: appPort}) })
	must(t, err)
	defer server.Close()
	direct := func(t *testing.T, listener *net.TCPListener, to netip.Addr) (client, accepted net.Conn) {
		client, err := net.Dial("tcp", netip.AddrPortFrom(to, appPort).String())
		must(t, err)
		accepted = acceptOne(t, listener)
		t.Cleanup(func() { _ = errors.Join(client.Close(), accepted.Close()) })
		if client.LocalAddr().String() != accepted.RemoteAddr().String() {
			t.Errorf("a connection from %s arrived from %s", client.LocalAddr(), accepted.RemoteAddr())
		}
		return client, accepted
	}
	early, earlyServer := direct(t, server, podnet.IPv4.Outside)
	install(t)
	passes(t, early, earlyServer, "a call that is older than the rules")
	passes(t, earlyServer, early, "its answer")

	app, admin := listen(t, "tcp", "::", appPort), listen(t, "tcp", "::", testRules.AdminPort)
	datagrams, err := net.ListenUDP("udp", &net.UDPAddr{Port: appPort})
	must(t, err)
	defer datagrams.Close()
	for _, family := range podnet.Families {
		direct(t, server, family.Outside)
		direct(t, app, family.Pod)
		kubelet, err := podnet.Dial(family.At(testRules.AdminPort))
		must(t, err)
		passes(t, kubelet, acceptOne(t, admin), "probe")
		var sender net.Conn
		podnet.Outside(func() { sender, err = net.Dial("udp", family.At(appPort).String()) })
		must(t, err)
		passes(t, sender, datagrams, "datagram")
	}
}

func TestCheckTestsTheLiveRules(t *testing.T) {
	if Check(t.Context()) == nil {
		t.Error("the check passed before there were rules")
	}
	install(t)
	must(t, Check(t.Context()))
	another := testRules
	another.UID++
	must(t, another.Install(nil, slog.Default()))
	if Check(t.Context()) == nil {
		t.Error("another user's marked socket was turned around")
	}
}

func TestOpenConnectionsSurviveASecondInstall(t *testing.T) {
	proxy, app := install(t), listen(t, "tcp", "::", appPort)
	p := connect(t, proxy, app, podnet.IPv4)
	own, err := os.Open("/proc/self/ns/net")
	must(t, err)
	defer own.Close()
	podnet.Outside(func() { err = testRules.Install(own, slog.Default()) }) // As the node agent does.
	must(t, err)
	p.works(t)
	connect(t, proxy, app, podnet.IPv4).works(t)
}

func TestAppsBytesStayInThePodWhenAnEntryIsLost(t *testing.T) {
	proxy, app := install(t), listen(t, "tcp", "::", appPort)
	for family, network := range map[podnet.Family]string{podnet.IPv4: "ip4:tcp", podnet.IPv6: "ip6:tcp"} {
		p := connect(t, proxy, app, family)
		var wire net.PacketConn
		var err error
		podnet.Outside(func() { wire, err = net.ListenPacket(network, family.Outside.String()) })
		must(t, err)
		defer wire.Close()
		lost := exec.Command("conntrack", "--delete", "--family", strings.ToLower(family.Name), "--orig-src", family.Pod.String())
		if out, err := lost.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		_, err = io.WriteString(p.app, "private")
		must(t, err)
		_, err = io.WriteString(p.front, "public")
		must(t, err)
		must(t, wire.SetReadDeadline(time.Now().Add(10*time.Second)))
		for seen := ""; !strings.Contains(seen, "public"); {
			packet := make([]byte, 2000)
			n, _, err := wire.ReadFrom(packet)
			must(t, err)
			if seen = string(packet[:n]); strings.Contains(seen, "private") {
				t.Fatalf("%s: the app's bytes left the pod", family.Name)
			}
		}
		passes(t, p.back, p.app, "restores the entry")
		receives(t, p.back, "private")
	}
}

// Each count is beyond the source ports that one client has, so ports in TIME_WAIT must be taken over.
func TestOneClientNeverRunsOutOfPorts(t *testing.T) {
	install(t)
	app := listen(t, "tcp", "::", appPort)
	for closer, count := range map[string]int{"sidecar": 40_000, "app": 10_000} {
		for i := range count {
			back, err := Dial(t.Context(), podnet.IPv4.Outside, podnet.IPv4.At(appPort))
			if err != nil {
				t.Fatalf("connection %d, closed by the %s: %v", i, closer, err)
			}
			first, second := back, acceptOne(t, app)
			if closer == "app" {
				first, second = second, first
			}
			first.Close()
			_, _ = io.Copy(io.Discard, second)
			second.Close()
		}
	}
}

func TestOneClientHoldsMoreConnectionsThanOurSourcePorts(t *testing.T) {
	install(t)
	app := listen(t, "tcp", "::", appPort)
	for range sourcePorts + 100 {
		back, err := Dial(t.Context(), podnet.IPv4.Outside, podnet.IPv4.At(appPort))
		must(t, err)
		accepted := acceptOne(t, app)
		t.Cleanup(func() { _ = errors.Join(back.Close(), accepted.Close()) })
		passes(t, back, accepted, "x")
	}
}

// Both are redirected to one port, where they would have the same four numbers.
func TestOneSourcePortReachesTwoPortsOfTheApp(t *testing.T) {
	proxy := install(t)
	for _, port := range []uint16{appPort, appPort + 1} {
		listen(t, "tcp", "::", port)
		var client net.Conn
		var err error
		dialer := net.Dialer{Control: markSocket, LocalAddr: &net.TCPAddr{Port: firstSourcePort}, Timeout: 10 * time.Second}
		podnet.Outside(func() { client, err = dialer.Dial("tcp", podnet.IPv4.At(port).String()) })
		must(t, err)
		front := acceptOne(t, proxy)
		t.Cleanup(func() { _ = errors.Join(client.Close(), front.Close()) })
		if original, err := OriginalDestination(front); err != nil || original.Port() != port {
			t.Errorf("a connection to port %d was taken for one to %s (%v)", port, original, err)
		}
		passes(t, front, client, "down")
	}
}
