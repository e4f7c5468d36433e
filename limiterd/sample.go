package limiterd

import (
	"context"
	"time"

	"weir.dev/weir/internal/wire"
)

const sampleTimeout = 3 * time.Second

// awaitedSample is shared by all who wait for a sidecar's next sample.
type awaitedSample struct {
	arrived chan struct{}
	sample  wire.Sample
}

// samples has each sidecar of the namespace watch its traffic, and leaves out those that are late.
func (s *Server) samples(ctx context.Context, namespace string) (samples []wire.Sample) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	var awaited []*awaitedSample
	for _, st := range s.streamsOf(namespace) {
		st.sample.CompareAndSwap(nil, &awaitedSample{arrived: make(chan struct{})})
		if next := st.sample.Load(); next != nil {
			awaited = append(awaited, next)
			// A sidecar that has stopped reading must not hold up the others.
			go func() { _ = st.write(wire.Frame(wire.KindSample, struct{}{})) }()
		}
	}
	for _, next := range awaited {
		select {
		case <-next.arrived:
		case <-ctx.Done():
		}
		select {
		case <-next.arrived:
			samples = append(samples, next.sample)
		default:
		}
	}
	return samples
}

func (st *stream) deliverSample(payload []byte) error {
	sample, err := wire.Decode[wire.Sample](payload)
	if err != nil {
		return err
	}
	if awaited := st.sample.Swap(nil); awaited != nil {
		awaited.sample = sample
		close(awaited.arrived)
	}
	return nil
}
