package decide

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"weir.dev/weir/sidecar/match"
)

// workPerByte is what it takes to read values from a body, in copies of it.
const workPerByte = 3

// loadBody reads the body for a route that is keyed on it. It reports false if it has answered the request instead.
func (e *Exchange) loadBody(rt *route, framing Framing) bool {
	most := int(rt.Policy.MaxBodyBytes)
	body, err := framing.ReadBody(most)
	if err == nil {
		err = e.decodeBody(body, most)
	}
	if err == nil {
		return true
	}
	if !slices.ContainsFunc(rt.limits, func(lim limit) bool { return lim.readsBody && !lim.Shadow }) {
		e.Body, e.BodyUnreadable = nil, true
		return true
	}
	e.failBody(err, most)
	return false
}

// failBody answers a request whose body could not be read.
func (e *Exchange) failBody(err error, most int) {
	switch {
	case errors.Is(err, ErrBodyTooLarge):
		e.Fail(http.StatusRequestEntityTooLarge, fmt.Sprintf("Send a body of at most %d bytes.", most))
	case errors.Is(err, ErrBodyTooSlow):
		e.Fail(http.StatusRequestTimeout, "The body did not arrive in time.")
	case errors.Is(err, ErrBusy):
		e.failBusy()
	default:
		e.Fail(http.StatusBadRequest, "The body is cut short or wrongly framed.")
	}
}

// decodeBody undoes the compression that apps undo. Any other leaves the body unreadable.
func (e *Exchange) decodeBody(body []byte, most int) error {
	e.Body, e.BodyUnreadable = body, false
	coding := match.Value(e.Fields, "content-encoding")
	var plain io.Reader
	var err error
	switch {
	case len(body) == 0 || coding == nil || match.EqualFold(coding, "identity"):
		if !e.pay(workPerByte * len(body)) {
			return ErrBusy
		}
		return nil
	case isGzip(coding):
		plain, err = gzip.NewReader(bytes.NewReader(body))
	case match.EqualFold(coding, "deflate"):
		plain, err = zlib.NewReader(bytes.NewReader(body))
	default:
		err = errors.ErrUnsupported
	}
	var decoded bytes.Buffer
	// Each step doubles what is decoded and is paid for first, so a small body cannot inflate unpaid.
	for step := 32 << 10; err == nil; step = min(decoded.Len(), most+1-decoded.Len()) {
		if decoded.Len() > most {
			return ErrBodyTooLarge
		} else if !e.pay((1 + workPerByte) * step) {
			return ErrBusy
		}
		_, err = io.CopyN(&decoded, plain, int64(step))
	}
	switch {
	case decoded.Len() > most:
		return ErrBodyTooLarge
	case decoded.Len() > 0 && errors.Is(err, io.EOF):
		e.Body = decoded.Bytes()
	default:
		// An app that ignores the header reads the bytes as they are.
		e.BodyUnreadable = true
	}
	return nil
}

func isGzip(coding []byte) bool {
	return match.EqualFold(coding, "gzip") || match.EqualFold(coding, "x-gzip")
}
