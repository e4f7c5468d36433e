package decide

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/match"
)

// The gRPC codes that the sidecar answers with.
const (
	grpcInvalidArgument   = 3
	grpcDeadlineExceeded  = 4
	grpcResourceExhausted = 8
	grpcUnavailable       = 14
)

// canned is the part of a response that is the same each time.
type canned struct {
	status  int
	content []byte
	// lines go with any response, and contentLines not with gRPC's.
	lines, contentLines []byte
	grpcCode            int
	grpcMessage         string
	ownRetryAfter       bool
}

var unavailable = cannedFailure(http.StatusServiceUnavailable, "Requests cannot be counted at the moment. Try again.")

// problem is the document of RFC 9457.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Limit  string `json:"limit,omitempty"`
}

func cannedRefusal(spec *snapshot.Refusal, limit, detail string) canned {
	c := canned{status: spec.Status, grpcCode: grpcResourceExhausted, grpcMessage: detail}
	contentType := "application/problem+json"
	if spec.Body == nil {
		c.content, _ = json.Marshal(problem{"about:blank", http.StatusText(spec.Status), spec.Status, detail, limit}) // Plain data always encodes.
		c.content = append(c.content, '\n')
	} else {
		c.content, contentType, c.grpcMessage = []byte(*spec.Body), spec.ContentType, cmp.Or(*spec.Body, detail)
	}
	if contentType != "" {
		c.contentLines = appendLine(c.contentLines, "Content-Type", contentType)
	}
	if spec.Status != http.StatusNoContent && spec.Status != http.StatusNotModified {
		c.contentLines = appendNumber(c.contentLines, "Content-Length", int64(len(c.content)))
	}
	sets := func(name string) bool {
		return slices.ContainsFunc(spec.Headers, func(header snapshot.Header) bool { return strings.EqualFold(header.Name, name) })
	}
	// A cache keeps no 429, but it would keep a stock 200 and serve it to everyone.
	if spec.Status != http.StatusTooManyRequests && !sets("Cache-Control") {
		c.contentLines = appendLine(c.contentLines, "Cache-Control", "no-store")
	}
	for _, header := range spec.Headers {
		c.lines = appendLine(c.lines, header.Name, header.Value)
	}
	c.ownRetryAfter = sets("Retry-After")
	return c
}

func cannedFailure(status int, detail string) canned {
	c := cannedRefusal(&snapshot.Refusal{Status: status}, "", detail)
	switch status {
	case http.StatusBadRequest:
		c.grpcCode = grpcInvalidArgument
	case http.StatusRequestTimeout:
		c.grpcCode = grpcDeadlineExceeded
	case http.StatusServiceUnavailable:
		c.grpcCode = grpcUnavailable
	}
	return c
}

// Fail makes the exchange's response a problem document, for a request that cannot be decided.
func (e *Exchange) Fail(status int, detail string) {
	response := cannedFailure(status, detail)
	e.Lines = e.Lines[:0]
	e.answer(&response, nil, 0)
}

// failBusy answers a request that the budget has no memory for.
func (e *Exchange) failBusy() {
	e.Fail(http.StatusServiceUnavailable, "Too many large requests are under way. Try again.")
}

// answer completes the sidecar's own response.
func (e *Exchange) answer(response *canned, origins []string, retryAfter time.Duration) {
	e.Lines = append(append(e.Lines, dateLine()...), response.lines...)
	if retryAfter > 0 && !response.ownRetryAfter {
		e.Lines = appendNumber(e.Lines, "Retry-After", seconds(retryAfter))
	}
	if len(origins) > 0 {
		e.allowOrigin(origins)
	}
	contentType := match.Value(e.Fields, "content-type")
	if !isGRPC(contentType) {
		e.Status, e.Content, e.Lines = response.status, response.content, append(e.Lines, response.contentLines...)
		if string(e.Method) == http.MethodHead {
			e.Content = nil
		}
		return
	}
	e.Status, e.Content = http.StatusOK, nil
	e.Lines = appendLine(e.Lines, "Content-Type", string(contentType))
	e.Lines = appendNumber(e.Lines, "Content-Length", 0)
	e.Lines = appendNumber(e.Lines, "Grpc-Status", int64(response.grpcCode))
	e.Lines = appendLine(e.Lines, "Grpc-Message", escapeGRPC(response.grpcMessage))
	if retryAfter > 0 {
		e.Lines = appendNumber(e.Lines, "Grpc-Retry-Pushback-Ms", (retryAfter + time.Millisecond - 1).Milliseconds())
	}
}

func (e *Exchange) allowOrigin(origins []string) {
	e.Lines = appendLine(e.Lines, "Vary", "Origin")
	origin := match.Value(e.Fields, "origin")
	if i := slices.IndexFunc(origins, func(allowed string) bool { return match.EqualFold(origin, allowed) }); i >= 0 && origins[i] != "*" {
		e.Lines = appendLine(appendLine(e.Lines, "Access-Control-Allow-Origin", origins[i]), "Access-Control-Allow-Credentials", "true")
	} else if origin != nil && slices.Contains(origins, "*") {
		e.Lines = appendLine(e.Lines, "Access-Control-Allow-Origin", "*")
	} else {
		return
	}
	e.Lines = appendLine(e.Lines, "Access-Control-Expose-Headers",
		"Retry-After, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy, Grpc-Status, Grpc-Message")
}

func isGRPC(contentType []byte) bool { return match.HasPrefixFold(contentType, "application/grpc") }

// escapeGRPC percent-encodes all but printable ASCII, as grpc-message asks.
func escapeGRPC(message string) string {
	var escaped []byte
	for _, c := range []byte(strings.TrimSpace(message)) {
		if c < ' ' || c > '~' || c == '%' {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}
