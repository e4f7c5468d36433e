package traffic

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"math/rand/v2"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Sidecars stands in for the sidecars of pods that run nowhere, so that one node can hold thousands.
type Sidecars struct {
	Limiterd string
	CABundle []byte
	// Tokens holds one for each pod.
	Tokens []string
	// Stuck has them acknowledge only their first assignment.
	Stuck bool
}

// Play keeps a stream to limiterd for each token, in the background.
func (s Sidecars) Play() {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(s.CABundle)
	for _, token := range s.Tokens {
		go func() {
			for {
				// Spread out as the pods of a cluster are, and not all in one instant.
				time.Sleep(rand.N(time.Second + time.Duration(len(s.Tokens))*time.Millisecond))
				s.stream(config, token)
			}
		}()
	}
}

// stream returns when it breaks or is asked to move. A failed write shows as a failed read.
func (s Sidecars) stream(config *tls.Config, token string) {
	conn, err := tls.Dial("tcp", s.Limiterd, config)
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = conn.Write(wire.Frame(wire.KindHello, wire.Hello{Version: wire.Version, Token: token}))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go keepAlive(ctx, conn)

	for frames, acknowledged := wire.NewReader(conn), false; ; {
		kind, payload, err := frames.Next(wire.MaxDown)
		if err != nil || kind == wire.KindMove {
			return
		}
		if kind != wire.KindAssignment || s.Stuck && acknowledged {
			continue
		}
		assignment, err := wire.Decode[snapshot.Assignment](payload)
		if err != nil {
			return
		}
		_, _ = conn.Write(wire.Frame(wire.KindReport, wire.Report{Digests: assignment.Digests(), Disabled: assignment.Disabled}))
		acknowledged = true
	}
}

func keepAlive(ctx context.Context, conn *tls.Conn) {
	for {
		select {
		case <-time.After(10 * time.Second):
			_, _ = conn.Write(new(wire.Batch).AppendFrame(nil))
		case <-ctx.Done():
			return
		}
	}
}
