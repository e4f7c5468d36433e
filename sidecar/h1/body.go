package h1

import "weir.dev/weir/sidecar/match"

const (
	errChunk = malformed("The chunked body is malformed.")
	// maxChunkText bounds the line before a chunk, and the trailers.
	maxChunkText = 64 << 10
	// maxChunkSize leaves room in an int64 for one more digit.
	maxChunkSize = 1 << 56
)

type bodyState uint8

const (
	counted bodyState = iota // `left` more bytes, and the body is over
	untilClose
	sizeStart
	sizeDigits
	sizeSpace
	extension
	chunkData
	chunkEnd
	trailerStart
	trailerName
	trailerValue
)

// body finds the end of a message's body, as its bytes pass in any pieces. The zero value is no body.
type body struct {
	state bodyState
	left  int64
	// text counts the bytes since the last chunk's data. afterCR says that LF must come next.
	text    int
	afterCR bool
	// lenient lets a line end in LF alone.
	lenient bool
}

// bodySink takes what a body holds.
type bodySink interface {
	content(p []byte)
	// trailer takes the trailer lines, a byte at a time.
	trailer(c byte)
}

func (b *body) ended() bool { return b.state == counted && b.left == 0 }

// scan returns how much of p belongs to the body. With an error, that is the part before the fault.
func (b *body) scan(p []byte, sink bodySink) (int, error) {
	at := 0
	for at < len(p) && !b.ended() {
		if b.state != counted && b.state != untilClose && b.state != chunkData {
			if sink != nil && b.state >= trailerStart {
				sink.trailer(p[at])
			}
			if !b.step(p[at]) {
				return at, errChunk
			}
			at++
			continue
		}
		n := len(p) - at
		if b.state != untilClose {
			n = int(min(int64(n), b.left))
			if b.left -= int64(n); b.left == 0 && b.state == chunkData {
				b.state, b.text = chunkEnd, 0
			}
		}
		if sink != nil {
			sink.content(p[at : at+n])
		}
		at += n
	}
	return at, nil
}

// step takes one byte of the lines around the chunks.
func (b *body) step(c byte) bool {
	if b.text++; b.text > maxChunkText {
		return false
	}
	if b.afterCR || c == '\n' {
		proper := c == '\n' && (b.afterCR || b.lenient)
		b.afterCR = false
		return proper && b.endLine()
	}
	if c == '\r' {
		b.afterCR = true
		return true
	}
	switch b.state {
	case sizeStart, sizeDigits:
		if digit := match.HexDigit(c); digit >= 0 {
			b.state, b.left = sizeDigits, b.left<<4|int64(digit)
			return b.left < maxChunkSize
		} else if b.state == sizeStart {
			return false
		}
		fallthrough
	case sizeSpace:
		b.state = sizeSpace
		if c == ';' {
			b.state = extension
		}
		return c == ';' || c == ' ' || c == '\t'
	case trailerStart, trailerName:
		if c == ':' && b.state == trailerName {
			b.state = trailerValue
			return true
		}
		b.state = trailerName
		return tokenBytes[c] || b.lenient
	case extension, trailerValue:
		return c >= ' ' || c == '\t'
	default:
		return false
	}
}

func (b *body) endLine() bool {
	switch b.state {
	case sizeDigits, sizeSpace, extension:
		b.state = chunkData
		if b.left == 0 {
			b.state = trailerStart
		}
	case chunkEnd:
		b.state = sizeStart
	case trailerStart:
		b.state = counted
	case trailerValue:
		b.state = trailerStart
	default:
		return false
	}
	return true
}
