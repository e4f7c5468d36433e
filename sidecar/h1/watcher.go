package h1

import (
	"bytes"

	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

// watcher shows a response's body and trailers to its exchange.
type watcher struct {
	exchange *decide.Exchange
	trailers []byte
}

func (w *watcher) content(p []byte) { w.exchange.Observe(p) }

func (w *watcher) trailer(c byte) { w.trailers = append(w.trailers, c) }

func (w *watcher) finish() {
	var fields []match.Field
	for line := range bytes.Lines(w.trailers) {
		fields = append(fields, looseField(bytes.TrimRight(line, "\r\n")))
	}
	w.exchange.Trail(fields)
	w.exchange.Done()
}
