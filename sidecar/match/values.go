package match

import (
	"bytes"
	"slices"

	"weir.dev/weir/internal/snapshot"
)

const (
	// maxValues is how many distinct keys one request may have under one limit.
	maxValues = 8
	// maxListed bounds the values read from one source. A token may list many roles for overrides to test.
	maxListed = 256
)

// valueSet gathers the distinct values of one source, at the end of the request's arena.
type valueSet struct {
	request *Request
	start   int
	folds   bool
	// unreadable is set if the app may find a value that we did not.
	unreadable bool
}

func (s *valueSet) list() [][]byte { return s.request.values[s.start:] }

func (s *valueSet) full() bool { return len(s.list()) >= maxListed }

func (s *valueSet) add(value []byte) {
	if value = bytes.TrimSpace(value); len(value) == 0 || s.full() {
		return
	}
	if s.folds {
		value = s.request.folded(value)
	}
	if !slices.ContainsFunc(s.list(), func(known []byte) bool { return bytes.Equal(known, value) }) {
		s.request.values = append(s.request.values, value)
	}
}

// read returns the request's values for a source other than the client's address.
func (r *Request) read(source snapshot.Source, route *Route, facts Facts) (values [][]byte, unreadable bool) {
	s := valueSet{request: r, start: len(r.values), folds: source.IgnoresCase()}
	switch source.Kind {
	case snapshot.SourceHeader:
		for i := range r.Fields {
			if r.Fields[i].resembles(source.Name) {
				s.add(r.Fields[i].Value)
			}
		}
	case snapshot.SourceQuery:
		s.addForm(r.query, source.Name)
	case snapshot.SourceCookie:
		s.addCookies(source.Name)
	case snapshot.SourceParam, snapshot.SourcePath:
		s.addFromPath(&route.Path, source.Name)
	case snapshot.SourceMethod:
		s.add(r.Method)
	case snapshot.SourceHost:
		s.addHosts()
	case snapshot.SourceBearer:
		s.addBearers()
	case snapshot.SourceJWT:
		s.addClaims(route.Policy.JWT, source.Name, facts)
	case snapshot.SourceBody:
		s.addFromBody(source.Name)
	case snapshot.SourceCaller:
		if caller := facts.Caller(r.Peer); source.Name == snapshot.CallerNamespace {
			s.add(r.keep(caller.Namespace))
		} else if caller.Namespace != "" {
			s.add(r.keep(caller.Namespace + "/" + caller.ServiceAccount))
		}
	case snapshot.SourceIP:
	}
	return s.list(), s.unreadable
}

// addForm reads a query or a URL-encoded form. Some servers end a pair at ; or #, so we do.
func (s *valueSet) addForm(form []byte, name string) {
	for len(form) > 0 && !s.full() {
		end := slices.IndexFunc(form, func(c byte) bool { return c == '&' || c == ';' || c == '#' })
		if end < 0 {
			end = len(form)
		}
		key, value, _ := bytes.Cut(form[:end], []byte("="))
		form = form[min(end+1, len(form)):]
		if namesField(s.request.unescaped(key, true), name) {
			s.add(s.request.unescaped(value, true))
		}
	}
}

// namesField reports whether a form's key is the name, which many frameworks also let be
// written name[], or a[b] for a.b.
func namesField(key []byte, name string) bool {
	key = bytes.TrimSuffix(bytes.TrimSpace(key), []byte("[]"))
	if bytes.EqualFold(key, []byte(name)) {
		return true
	}
	if !bytes.HasSuffix(key, []byte("]")) {
		return false
	}
	return bytes.EqualFold(bytes.ReplaceAll(bytes.ReplaceAll(key, []byte("]"), nil), []byte("["), []byte(".")), []byte(name))
}

func (s *valueSet) addCookies(name string) {
	for i := range s.request.Fields {
		field := &s.request.Fields[i]
		if !field.Is("cookie") {
			continue
		}
		for pair := range bytes.SplitSeq(field.Value, []byte(";")) {
			if key, value, _ := bytes.Cut(pair, []byte("=")); EqualFold(s.request.unescaped(bytes.TrimSpace(key), false), name) {
				s.add(s.request.unescaped(bytes.Trim(value, "\" \t"), false))
			}
		}
	}
}

// addFromPath adds the named parameter, or with no name the whole path, of each reading that fits.
func (s *valueSet) addFromPath(pattern *snapshot.Pattern, param string) {
	r := s.request
	for _, reading := range r.readings {
		if !fits(pattern, reading) {
			continue
		}
		if param != "" {
			s.add(reading[pattern.ParamIndex(param)])
			continue
		}
		start := len(r.text)
		for _, segment := range reading {
			r.text = append(append(r.text, '/'), segment...)
		}
		if len(reading) == 0 {
			r.text = append(r.text, '/')
		}
		s.add(r.text[start:])
	}
}

func (s *valueSet) addHosts() {
	s.add(hostname(s.request.authority))
	for i := range s.request.Fields {
		if field := &s.request.Fields[i]; field.Is("host") {
			s.add(hostname(field.Value))
		}
	}
}

// hostname drops the port, the brackets of an IPv6 address and a final dot.
func hostname(host []byte) []byte {
	if inner, bracketed := bytes.CutPrefix(host, []byte("[")); bracketed {
		host, _, _ = bytes.Cut(inner, []byte("]"))
		return host
	}
	host, _, _ = bytes.Cut(host, []byte(":"))
	return bytes.TrimSuffix(host, []byte("."))
}

func (s *valueSet) addBearers() {
	for i := range s.request.Fields {
		s.add(bearerToken(&s.request.Fields[i]))
	}
}

// bearerToken returns the first word after the scheme, where the most lenient servers stop reading.
func bearerToken(field *Field) []byte {
	const scheme = "bearer"
	if !field.Is("authorization") || !HasPrefixFold(field.Value, scheme) {
		return nil
	}
	token, _, _ := bytes.Cut(bytes.TrimSpace(field.Value[len(scheme):]), []byte(" "))
	return token
}

func (s *valueSet) addClaims(check *snapshot.JWT, name string, facts Facts) {
	tokens := 0
	for i := range s.request.Fields {
		token := bearerToken(&s.request.Fields[i])
		if len(token) == 0 {
			continue
		}
		// Each costs a signature check.
		tokens++
		if tokens > maxValues {
			s.unreadable = true
			return
		}
		s.addJSON(facts.Claims(check, token), name)
	}
}
