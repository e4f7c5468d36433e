package socket_test

import (
	"net"
	"testing"

	"weir.dev/weir/sidecar/budget"
	"weir.dev/weir/sidecar/socket"
)

// receiving returns a connection on which size bytes are on their way.
func receiving(t *testing.T, memory *budget.Budget, size int) *socket.Conn {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	sender, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	if _, err := sender.Write(make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	tcp, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	conn := socket.New(tcp, memory)
	t.Cleanup(conn.Close)
	return conn
}

func TestStalledTransfersLeaveRoomForALargeHead(t *testing.T) {
	memory := budget.New(1 << 20)
	for range 32 {
		transfer := receiving(t, memory, 16<<10)
		for range 2 {
			transfer.Consume(len(transfer.Unread()))
			if err := transfer.Fill(); err != nil {
				t.Fatal(err)
			}
		}
	}
	if used, _ := memory.Used(); used == 0 {
		t.Error("no transfer got a large buffer")
	}
	if err := receiving(t, memory, 8<<10).Need(8 << 10); err != nil {
		t.Errorf("a head of 8 KiB cannot be read: %v", err)
	}
}
