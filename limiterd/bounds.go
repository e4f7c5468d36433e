package limiterd

import (
	"net"
	"sync"
)

const (
	// maxGreetings bounds the connections from one address that have not yet shown who they are.
	maxGreetings = 256
	// maxPodStreams leaves room for a sidecar's dead streams, which linger until they are found quiet.
	maxPodStreams = 16
	// maxReport bounds what limiterd, and the operator after it, keep for a stream.
	maxReport = 64 << 10
)

// tally counts what each peer has open, so that one peer can use up only its own share.
type tally struct {
	mu   sync.Mutex
	open map[string]int
}

// enter counts one more for the peer, unless it has the most already. Each success needs a leave.
func (t *tally) enter(peer string, most int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[peer] >= most {
		return false
	}
	if t.open == nil {
		t.open = map[string]int{}
	}
	t.open[peer]++
	return true
}

func (t *tally) leave(peer string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[peer]--
	if t.open[peer] == 0 {
		delete(t.open, peer)
	}
}

func hostOf(conn net.Conn) string {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return host
}
