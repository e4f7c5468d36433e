package limiterd

import (
	"context"
	"net/netip"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Peer is a sidecar whose identity has been checked.
type Peer struct {
	// Namespace confines the counters that the sidecar can touch.
	Namespace string
	Pod       string
	UID       string
	// Service is set for policy files, where there is no pod to find Services by.
	Service string
	// Expires, unless zero, is when the sidecar must reconnect with a fresh token.
	Expires time.Time
}

// Directory knows who the sidecars are and what each must enforce. The cluster
// is one directory, and a set of policy files is another.
type Directory interface {
	// Identify checks a new stream. Its error is shown to the sidecar.
	Identify(ctx context.Context, hello wire.Hello) (Peer, error)
	// Follow calls send with the peer's assignment, at once and after each change,
	// until ctx ends, send fails or the peer no longer exists.
	Follow(ctx context.Context, peer Peer, send func(snapshot.Assignment) error) error
	// Caller names the pod that has the address, if any.
	Caller(addr netip.Addr) wire.Caller
}

// PodDirectory is a Directory whose sidecars are pods. In any other, each plays the one Service that it names.
type PodDirectory interface {
	// Serves reports whether the Service selects the peer, and whether that is ready too.
	// The selector is for a Service that has no snapshot any more.
	Serves(peer Peer, service string, selector map[string]string) (member, ready bool)
	// Deferring returns the namespaces in which a route defers.
	Deferring() []string
}
