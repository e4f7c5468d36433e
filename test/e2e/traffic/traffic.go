// Package traffic sends the requests of the cluster tests from inside a pod, and
// defines what the tests and that pod say to each other.
package traffic

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	keptReplies    = 200
	keptErrors     = 10
)

// Plan describes a run of requests.
type Plan struct {
	// URLs are used in turn.
	URLs   []string
	Method string
	Header map[string]string
	Body   string
	// Raw is sent as it is to the URL's host, on a new connection, in place of a request.
	Raw string
	// Count is the number of requests in all. Zero means until stopped.
	Count int
	// Workers send at once, each waiting Pause between its requests. There is one if unset.
	Workers int
	Pause   time.Duration
	// NewConnections gives each request a connection of its own.
	NewConnections bool
	// HTTP2 speaks cleartext HTTP/2, as gRPC does.
	HTTP2 bool
	// Until ends the run at the first reply with this status.
	Until int
}

// Reply is one response.
type Reply struct {
	Status  int
	Header  http.Header
	Trailer http.Header
	Body    string
	Took    time.Duration
}

// Result sums up a run.
type Result struct {
	// Statuses counts the replies of each status.
	Statuses map[int]int
	// Failed counts the requests that got no whole reply, and Errors holds the first causes.
	Failed int
	Errors []string
	// Replies holds the first replies, in the order of their arrival.
	Replies []Reply
	Took    time.Duration
}

// Run follows the plan until it is done or ctx ends. Requests in flight always finish.
func Run(ctx context.Context, plan Plan) Result {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	transport := newTransport(plan)
	defer transport.CloseIdleConnections()

	var (
		started atomic.Int64
		mu      sync.Mutex
		workers sync.WaitGroup
	)
	result := Result{Statuses: map[int]int{}}
	begin := time.Now()
	for range max(plan.Workers, 1) {
		workers.Go(func() {
			for ctx.Err() == nil {
				n := int(started.Add(1)) - 1
				if plan.Count > 0 && n >= plan.Count {
					return
				}
				reply, err := send(transport, plan, plan.URLs[n%len(plan.URLs)])
				mu.Lock()
				result.add(reply, err)
				mu.Unlock()
				if err == nil && reply.Status == plan.Until {
					stop()
					return
				}
				time.Sleep(plan.Pause)
			}
		})
	}
	workers.Wait()
	result.Took = time.Since(begin)
	return result
}

func (r *Result) add(reply Reply, err error) {
	if err != nil {
		if r.Failed++; r.Failed <= keptErrors {
			r.Errors = append(r.Errors, time.Now().Format("15:04:05.000 ")+err.Error())
		}
		return
	}
	r.Statuses[reply.Status]++
	if len(r.Replies) < keptReplies {
		r.Replies = append(r.Replies, reply)
	}
}

func newTransport(plan Plan) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(!plan.HTTP2)
	protocols.SetUnencryptedHTTP2(plan.HTTP2)
	return &http.Transport{
		Protocols:           &protocols,
		DisableKeepAlives:   plan.NewConnections,
		DisableCompression:  true,
		MaxIdleConnsPerHost: max(plan.Workers, 1),
		// The test app signs its own certificate.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
}

func send(transport *http.Transport, plan Plan, url string) (Reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, plan.Method, url, strings.NewReader(plan.Body))
	if err != nil {
		return Reply{}, err
	}
	for name, value := range plan.Header {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	begin := time.Now()
	roundTrip := transport.RoundTrip
	if plan.Raw != "" {
		roundTrip = rawRequest(plan.Raw).roundTrip
	}
	response, err := roundTrip(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, response.Trailer, string(body), time.Since(begin)}, err
}

type rawRequest string

// roundTrip keeps the connection until the request's context ends.
func (raw rawRequest) roundTrip(request *http.Request) (*http.Response, error) {
	conn, err := new(net.Dialer).DialContext(request.Context(), "tcp", net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(request.Context(), func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, string(raw)); err != nil {
		return nil, err
	}
	return http.ReadResponse(bufio.NewReader(conn), request)
}
