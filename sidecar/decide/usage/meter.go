// Package usage finds what a response says that it cost, as the body streams by. It keeps a few
// hundred bytes however long the body is, which no JSON library that wants a whole value can do.
package usage

import (
	"compress/gzip"
	"io"
	"math"
	"strconv"

	"weir.dev/weir/internal/snapshot"
)

// GzipPrice is about the memory that it takes to read a compressed body.
const GzipPrice = 80 << 10

// Meter reads numbers from a body of JSON values, or from the data of an event stream. The last of each wins.
type Meter struct {
	scanner scanner
	events  *eventFilter
	// A compressed body goes through a pipe to a goroutine, as the library only pulls.
	pipe     *io.PipeWriter
	inflated chan struct{}
}

// NewMeter returns a meter of the fields at these dotted paths.
func NewMeter(paths []string, eventStream, gzipped bool) *Meter {
	m := &Meter{scanner: scanner{paths: paths, figures: map[string]int64{}}}
	if eventStream {
		m.events = &eventFilter{scanner: &m.scanner}
	}
	if gzipped {
		var compressed *io.PipeReader
		compressed, m.pipe = io.Pipe()
		m.inflated = make(chan struct{})
		go m.inflate(compressed)
	}
	return m
}

func (m *Meter) inflate(compressed *io.PipeReader) {
	defer close(m.inflated)
	defer compressed.Close()
	plain, err := gzip.NewReader(compressed)
	for buffer := make([]byte, 4<<10); err == nil; {
		var n int
		n, err = plain.Read(buffer)
		m.scan(buffer[:n])
	}
}

// Feed takes the next part of the body.
func (m *Meter) Feed(content []byte) {
	if m.pipe == nil {
		m.scan(content)
	} else {
		_, _ = m.pipe.Write(content) // After a fault in the compression, the rest is ignored.
	}
}

func (m *Meter) scan(plain []byte) {
	if m.events != nil {
		m.events.feed(plain)
	} else {
		m.scanner.feed(plain)
	}
}

// Close returns the figures that were found, by path.
func (m *Meter) Close() map[string]int64 {
	if m.pipe != nil {
		_ = m.pipe.Close()
		<-m.inflated
	}
	return m.scanner.figures
}

// ParseFigure reads a cost. A fraction is rounded up.
func ParseFigure(text []byte) (int64, bool) {
	figure, err := strconv.ParseFloat(string(text), 64)
	if err != nil || figure < 0 || math.IsNaN(figure) {
		return 0, false
	}
	return int64(min(math.Ceil(figure), snapshot.MaxCount)), true
}
