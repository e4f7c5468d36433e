package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// SourceKind is a part of a request or response that a value is read from.
type SourceKind string

// The kinds of source.
const (
	SourceHeader SourceKind = "header"
	SourceQuery  SourceKind = "query"
	SourceCookie SourceKind = "cookie"
	SourceParam  SourceKind = "param"
	SourceJWT    SourceKind = "jwt"
	SourceBody   SourceKind = "body"
	SourceCaller SourceKind = "caller"
	SourcePath   SourceKind = "path"
	SourceMethod SourceKind = "method"
	SourceHost   SourceKind = "host"
	SourceBearer SourceKind = "bearer"
	SourceIP     SourceKind = "ip"
)

// The names that SourceCaller takes.
const (
	CallerNamespace      = "namespace"
	CallerServiceAccount = "serviceAccount"
)

// Source is where a value is read, such as header.x-api-key.
type Source struct {
	Kind SourceKind `json:"kind"`
	Name string     `json:"name,omitempty"`
}

var errUnknownSource = errors.New("use header.NAME, query.NAME, cookie.NAME, param.NAME, path, method, host, " +
	"bearer, jwt.CLAIM, body.FIELD, caller.namespace or caller.serviceAccount")

// ParseSource reads a source. A header's name comes back in lower case.
func ParseSource(text string) (Source, error) {
	kind, name, dotted := strings.Cut(text, ".")
	source := Source{SourceKind(kind), name}
	switch source.Kind {
	case SourcePath, SourceMethod, SourceHost, SourceBearer, SourceIP:
		if dotted {
			return Source{}, fmt.Errorf("%s takes no name: write just %s", kind, kind)
		}
	case SourceHeader, SourceCookie:
		if !httpguts.ValidHeaderFieldName(name) {
			return Source{}, fmt.Errorf("write %s.NAME, with a name of letters, digits, - and _", kind)
		}
		if source.Kind == SourceHeader {
			source.Name = strings.ToLower(name)
		}
	case SourceQuery, SourceParam, SourceJWT, SourceBody:
		if slices.Contains(strings.Split(name, "."), "") || name != strings.TrimSpace(name) {
			return Source{}, fmt.Errorf("write %s.NAME, with no empty part and no space around the name", kind)
		}
	case SourceCaller:
		if name != CallerNamespace && name != CallerServiceAccount {
			return Source{}, errors.New("use caller.namespace or caller.serviceAccount")
		}
	default:
		return Source{}, errUnknownSource
	}
	return source, nil
}

// String returns the source as a policy spells it.
func (s Source) String() string {
	if s.Name == "" {
		return string(s.Kind)
	}
	return string(s.Kind) + "." + s.Name
}

// IgnoresCase reports whether the source's values are compared in lower case.
func (s Source) IgnoresCase() bool {
	switch s.Kind {
	case SourceQuery, SourceParam, SourceBody, SourcePath, SourceMethod, SourceHost:
		return true
	default:
		return false
	}
}
