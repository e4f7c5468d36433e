//go:build integration

// Package podnet gives a test program the network of a pod: a namespace of its own, joined
// to one other, the outside, from which clients call. Neither has a route to anything else.
package podnet

import (
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Family is the pod's address and that of the outside, in one version of IP.
type Family struct {
	Name         string
	Pod, Outside netip.Addr
}

// The pod has both.
var (
	IPv4     = Family{"IPv4", netip.MustParseAddr("10.1.0.2"), netip.MustParseAddr("10.1.0.1")}
	IPv6     = Family{"IPv6", netip.MustParseAddr("fd00:1::2"), netip.MustParseAddr("fd00:1::1")}
	Families = []Family{IPv4, IPv6}
)

// At is a port of the pod.
func (f Family) At(port uint16) netip.AddrPort { return netip.AddrPortFrom(f.Pod, port) }

const isolated = "PODNET_ISOLATED"

var outside = make(chan func())

// Main runs the tests again in a new network namespace. Call it from TestMain.
func Main(m *testing.M) {
	if os.Getenv(isolated) == "" {
		again := exec.Command(os.Args[0], os.Args[1:]...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), isolated+"=1"), os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		if err := again.Run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	go func() {
		runtime.LockOSThread()
		if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
			log.Fatal(err)
		}
		for job := range outside {
			job()
		}
	}()
	Outside(func() {
		ip("link add eth0 type veth peer name eth0 netns " + strconv.Itoa(os.Getpid()))
		bringUp(IPv4.Outside, IPv6.Outside)
	})
	bringUp(IPv4.Pod, IPv6.Pod)
	m.Run()
}

// The main thread stands for the process's namespace, so it must never be the one that goes outside.
func init() { runtime.LockOSThread() }

func bringUp(v4, v6 netip.Addr) {
	ip("link set lo up")
	ip(fmt.Sprintf("addr add %s/24 dev eth0", v4))
	ip(fmt.Sprintf("addr add %s/64 dev eth0 nodad", v6))
	ip("link set eth0 up")
}

func ip(command string) {
	if out, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
		log.Fatalf("ip %s: %v\n%s", command, err, out)
	}
}

// Outside runs job in the outside's namespace. Sockets that it opens stay there, and may be used anywhere.
func Outside(job func()) {
	done := make(chan struct{})
	outside <- func() {
		defer close(done)
		job()
	}
	<-done
}

// Dial connects from the outside.
func Dial(to netip.AddrPort) (conn net.Conn, err error) {
	Outside(func() { conn, err = net.DialTimeout("tcp", to.String(), 10*time.Second) })
	return conn, err
}

// ClearRules removes every nftables rule of the pod, as a new sandbox would.
func ClearRules(t *testing.T) {
	t.Helper()
	if out, err := exec.Command("nft", "flush", "ruleset").CombinedOutput(); err != nil {
		t.Fatalf("nft: %v\n%s", err, out)
	}
}
