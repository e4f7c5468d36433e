package h2

import (
	"golang.org/x/net/http2"
)

const maxWindow = 1<<31 - 1

var (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
)

// handle acts on one frame. Frames of streams that have ended are dropped, as are priorities and unknown kinds.
func (r *relay) handle(from *peer, frame http2.Frame) error {
	s := from.streams[frame.Header().StreamID]
	switch frame := frame.(type) {
	case *http2.MetaHeadersFrame:
		switch {
		case s == nil && from == &r.client:
			return r.begin(frame)
		case s != nil:
			return r.headers(s, from, frame)
		}
	case *http2.DataFrame:
		return r.data(s, from, frame)
	case *http2.WindowUpdateFrame:
		return r.widen(s, from, frame)
	case *http2.RSTStreamFrame:
		if s != nil {
			r.reset(s, frame.ErrCode, from)
		}
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			return r.settings(from, frame)
		}
	case *http2.PingFrame:
		// They go end to end, so that keep-alives and graceful shutdowns mean what they did.
		_ = from.other.framer.WritePing(frame.IsAck(), frame.Data)
	case *http2.GoAwayFrame:
		r.goAway(from, frame)
	case *http2.PushPromiseFrame:
		return errProtocol
	}
	return nil
}

func (r *relay) settings(from *peer, frame *http2.SettingsFrame) error {
	var mirrored []http2.Setting
	err := frame.ForeachSetting(func(setting http2.Setting) error {
		switch setting.ID {
		case http2.SettingHeaderTableSize:
			from.encoder.SetMaxDynamicTableSizeLimit(min(setting.Val, headerTableSize))
		case http2.SettingInitialWindowSize:
			for _, s := range r.client.streams {
				r.flowTo(s, from).window += int(setting.Val) - from.streamWindow
			}
			from.streamWindow = int(setting.Val)
		case http2.SettingMaxConcurrentStreams, http2.SettingEnableConnectProtocol, http2.SettingMaxHeaderListSize:
			mirrored = append(mirrored, setting)
		default:
		}
		return setting.Valid()
	})
	if err != nil {
		return err
	}
	if from == &r.app {
		_ = r.client.framer.WriteSettings(mirrored...)
	}
	_ = from.framer.WriteSettingsAck()
	for _, s := range from.streams {
		r.flush(s, from)
	}
	return nil
}

func (r *relay) goAway(from *peer, frame *http2.GoAwayFrame) {
	last := frame.LastStreamID
	// The highest number only warns that the real one is coming.
	if from == &r.app && last != maxStreamID {
		for id, s := range r.app.streams {
			if id > last {
				r.reset(s, http2.ErrCodeRefusedStream, from)
			}
		}
		last = r.leave()
	}
	_ = from.other.framer.WriteGoAway(last, frame.ErrCode, frame.DebugData())
}

// leave takes no more streams, and returns the last that was taken. Those that are still being
// decided can no longer reach the app, so the client is told that it is safe to send them again.
func (r *relay) leave() uint32 {
	r.leaving = true
	for _, s := range r.client.streams {
		if !s.decided {
			r.reset(s, http2.ErrCodeRefusedStream, nil)
		}
	}
	return r.newestID
}

func (r *relay) widen(s *stream, from *peer, frame *http2.WindowUpdateFrame) error {
	if frame.StreamID == 0 {
		from.window += int(frame.Increment)
		if from.window > maxWindow {
			return errFlowControl
		}
		for s := range from.blocked {
			r.flush(s, from)
		}
		r.grantConnection(from.other)
	} else if s != nil {
		f := r.flowTo(s, from)
		f.window += int(frame.Increment)
		if f.window > maxWindow {
			return http2.StreamError{StreamID: frame.StreamID, Code: http2.ErrCodeFlowControl}
		}
		r.flush(s, from)
	}
	return nil
}
