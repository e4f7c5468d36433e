package usage

import "bytes"

const dataField = "data:"

// eventFilter passes on the data of server-sent events, and starts afresh with each event.
type eventFilter struct {
	scanner *scanner
	// column counts the bytes of the line, as far as the length of dataField.
	column  int
	skipped bool
	afterCR bool
}

func (f *eventFilter) feed(stream []byte) {
	for len(stream) > 0 {
		c, n := stream[0], 1
		switch {
		case c == '\n' && f.afterCR:
		case c == '\n' || c == '\r':
			if f.column == 0 {
				f.scanner.restart()
			} else {
				f.scanner.feed([]byte("\n"))
			}
			f.column, f.skipped = 0, false
		case f.column < len(dataField):
			f.skipped = f.skipped || c != dataField[f.column]
			f.column++
		default:
			if n = bytes.IndexAny(stream, "\r\n"); n < 0 {
				n = len(stream)
			}
			if !f.skipped {
				f.scanner.feed(stream[:n])
			}
		}
		f.afterCR, stream = c == '\r', stream[n:]
	}
}
