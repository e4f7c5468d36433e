package limiterd

import (
	"fmt"
	"time"

	"weir.dev/weir/internal/wire"
)

func (st *stream) read() error {
	for {
		kind, payload, err := st.frames.Next(wire.MaxUp)
		if err != nil {
			return err
		}
		st.heard.Store(true)
		switch kind {
		case wire.KindBatch:
			err = st.decide(payload)
		case wire.KindKeepAlive:
			err = st.keepAlive(payload)
		case wire.KindReport:
			err = st.acknowledge(payload)
		case wire.KindSample:
			err = st.deliverSample(payload)
		case wire.KindJobCall:
			err = st.callJobs(payload)
		case wire.KindCaller:
			err = st.nameCaller(payload)
		default: // A newer sidecar may send kinds that this release does not know.
		}
		if err != nil {
			return err
		}
	}
}

func (st *stream) decide(payload []byte) error {
	if err := st.batch.Decode(payload); err != nil {
		return err
	}
	granted := st.grant.Load()
	// The reply says that the store failed, and watchStore logs why.
	began := time.Now()
	_ = st.session.Decide(granted.limits, &st.batch, &st.reply, granted.timeout)
	st.server.metrics.observe(&st.reply, time.Since(began))
	st.encoded = st.reply.AppendFrame(st.encoded[:0])
	return st.write(st.encoded)
}

// keepAlive spares Redis a call for each idle sidecar.
func (st *stream) keepAlive(payload []byte) error {
	if err := st.batch.Decode(payload); err != nil {
		return err
	}
	reply := wire.Reply{Seq: st.batch.Seq, Failed: st.server.StoreError() != nil}
	st.encoded = reply.AppendFrame(st.encoded[:0])
	return st.write(st.encoded)
}

func (st *stream) acknowledge(payload []byte) error {
	if len(payload) > maxReport {
		return fmt.Errorf("a report of %d bytes is over the limit of %d", len(payload), maxReport)
	}
	report, err := wire.Decode[wire.Report](payload)
	if err != nil {
		return err
	}
	st.server.mu.Lock()
	defer st.server.mu.Unlock()
	st.server.acks[st] = wire.Ack{Namespace: st.peer.Namespace, Pod: st.peer.Pod, UID: st.peer.UID, Report: report}
	return nil
}

func (st *stream) nameCaller(payload []byte) error {
	asked, err := wire.Decode[wire.Caller](payload)
	if err != nil {
		return err
	}
	caller := st.server.directory.Caller(asked.Addr)
	caller.Addr = asked.Addr
	return st.write(wire.Frame(wire.KindCaller, caller))
}
