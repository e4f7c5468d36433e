package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

const (
	attemptTimeout = time.Minute
	// deliveryPrice is a goroutine, a connection and the head of a response.
	deliveryPrice   = 32 << 10
	maxResponseHead = 64 << 10
	chunkSize       = 4 << 10
	// keyedPause paces the search of a backlog for the clients that have quota left.
	keyedPause = 2 * time.Millisecond
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// deliver makes one attempt, unless the job must wait. pause is how long its queue should then claim no more.
func (c *Client) deliver(job *wire.Job, to *app) (_ wire.Outcome, pause time.Duration) {
	later := wire.Outcome{Fate: wire.Postponed, Wait: time.Second}
	price := deliveryPrice + len(job.Record)
	if !c.budget.Take(price) {
		return later, retryPause
	}
	defer c.budget.Give(price)
	record, err := wire.DecodeRecord(job.Record)
	if err != nil {
		return later, retryPause // It is left for a pod of the release that wrote it.
	}
	e := c.decider.Begin()
	defer e.Release()
	e.Method, e.Target = record.ReadHead(func(name, value []byte) { e.Fields = append(e.Fields, match.Field{Name: name, Value: value}) })
	// The connection comes first, so that no quota goes to an app that is not there.
	conn, err := to.connect(destination{record.Peer, cmp.Or((*c.namedPorts.Load())[record.PortName], record.Port)})
	if err != nil {
		return later, retryPause
	}
	defer to.release(conn)
	e.Peer, e.Local = record.Peer, conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	turn := e.AdmitStored(conn.port, record.Body)
	if turn.Wait > 0 && turn.Shared {
		return wire.Outcome{Fate: wire.Postponed}, turn.Wait
	} else if turn.Wait > 0 {
		return wire.Outcome{Fate: wire.Postponed, Wait: turn.Wait}, keyedPause
	}
	status := turn.Refused
	if status == 0 {
		status = conn.exchange(e, &record)
	}
	if status/100 == 2 {
		c.Delivered.Add(1)
		return wire.Outcome{Fate: wire.Delivered}, 0
	}
	c.Missed.Add(1)
	if job.Attempts+1 >= record.Retry.Attempts {
		return wire.Outcome{Fate: wire.Failed, Status: status}, 0
	}
	return wire.Outcome{Fate: wire.Retried, Status: status, Wait: record.Retry.After(job.Attempts + 1)}, 0
}

// exchange returns the app's status, or 0 if it gave none.
func (c *connection) exchange(e *decide.Exchange, record *wire.Record) int {
	head := record.Head
	if e.Edited {
		head = match.AppendFields(fmt.Appendf(nil, "%s %s HTTP/1.1\r\n", e.Method, e.Target), e.Fields)
	}
	c.broken = true
	_ = c.SetDeadline(time.Now().Add(attemptTimeout))
	// An app may answer without reading it all.
	_, unsent := (&net.Buffers{head, record.Body}).WriteTo(c.TCPConn)
	if errors.Is(unsent, os.ErrDeadlineExceeded) {
		return 0
	}
	c.limited.N = maxResponseHead
	var err error
	response := &http.Response{StatusCode: http.StatusContinue}
	for response.StatusCode < http.StatusOK {
		if response, err = http.ReadResponse(c.reader, &http.Request{Method: string(e.Method)}); err != nil { //nolint:bodyclose // It is read to its end, or its connection is closed.
			return 0
		}
	}
	var fields []match.Field
	if e.Watches() {
		for name, values := range response.Header {
			fields = append(fields, match.Field{Name: []byte(name), Value: []byte(values[0])})
		}
	}
	e.Respond(response.StatusCode, fields)
	c.limited.N = math.MaxInt64
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	_, err = io.CopyBuffer(observer{e}, response.Body, chunk[:])
	c.broken = unsent != nil || err != nil || response.Close || c.reader.Buffered() > 0
	return response.StatusCode
}

// observer shows a response's body to the exchange, which may charge by it.
type observer struct{ *decide.Exchange }

func (o observer) Write(content []byte) (int, error) {
	o.Observe(content)
	return len(content), nil
}
