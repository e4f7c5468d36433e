package rig

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// Protocol is a version of HTTP.
type Protocol string

// The protocols.
const (
	HTTP1 Protocol = "HTTP1"
	HTTP2 Protocol = "HTTP2"
)

// EachProtocol runs a test once for each protocol, side by side.
func EachProtocol(t *testing.T, test func(t *testing.T, protocol Protocol)) {
	t.Helper()
	t.Parallel()
	for _, protocol := range []Protocol{HTTP1, HTTP2} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// Client calls one address. It adds no header that it can leave out.
type Client struct {
	HTTP *http.Client
	URL  string
	t    testing.TB
}

// Response is a response with its whole body. Its status is 0 if the request failed.
type Response struct {
	*http.Response
	Text string
}

// NewClient returns a client that keeps its connections open.
func NewClient(t testing.TB, protocol Protocol, address string) *Client {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, MaxIdleConnsPerHost: 1024, ExpectContinueTimeout: Patience}
	transport.Protocols.SetHTTP1(protocol == HTTP1)
	transport.Protocols.SetUnencryptedHTTP2(protocol == HTTP2)
	if protocol == HTTP2 {
		// Or a cold client dials once for each request that waits.
		transport.MaxConnsPerHost = 8
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{HTTP: &http.Client{Transport: transport, Timeout: 2 * Patience}, URL: "http://" + address, t: t}
}

// Get sends a GET with headers such as "X-Key: a".
func (c *Client) Get(path string, headers ...string) Response {
	c.t.Helper()
	return c.Do(http.MethodGet, path, nil, headers...)
}

// Post sends a POST.
func (c *Client) Post(path, body string, headers ...string) Response {
	c.t.Helper()
	return c.Do(http.MethodPost, path, strings.NewReader(body), headers...)
}

// Do sends a request, and fails the test if no response comes. Any goroutine may call it.
func (c *Client) Do(method, path string, body io.Reader, headers ...string) Response {
	c.t.Helper()
	response, err := c.Try(method, path, body, headers...)
	if err != nil {
		c.t.Errorf("%s %s: %v", method, path, err)
	}
	return response
}

// Try is Do for a request that may fail.
func (c *Client) Try(method, path string, body io.Reader, headers ...string) (Response, error) {
	failed := Response{Response: &http.Response{}}
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, body)
	if err != nil {
		return failed, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return failed, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return failed, err
	}
	return Response{response, string(text)}, nil
}
