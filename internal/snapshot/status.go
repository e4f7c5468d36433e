package snapshot

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Status is a range of HTTP statuses, or one gRPC code.
type Status struct {
	From int  `json:"from"`
	To   int  `json:"to"`
	GRPC bool `json:"grpc,omitempty"`
}

// Covers reports whether a status, or a code for gRPC, is in the range.
func (s Status) Covers(code int) bool { return s.From <= code && code <= s.To }

var statusSyntax = regexp.MustCompile(`^(?:[2-5](?:\d\d|xx)|grpc-(?:\d|1[0-6]))$`)

// ParseStatus reads an outcome such as 401, 5xx or grpc-16.
func ParseStatus(text string) (Status, error) {
	text = strings.ToLower(text)
	if !statusSyntax.MatchString(text) {
		return Status{}, errors.New("use a status from 200 to 599, a class such as 5xx, or a gRPC code from grpc-0 to grpc-16")
	}
	text, grpc := strings.CutPrefix(text, "grpc-")
	from, _ := strconv.Atoi(strings.ReplaceAll(text, "x", "0"))
	to, _ := strconv.Atoi(strings.ReplaceAll(text, "x", "9"))
	return Status{From: from, To: to, GRPC: grpc}, nil
}
