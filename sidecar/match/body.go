package match

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// addFromBody reads a field of a JSON or form body. Many apps parse JSON whatever the
// Content-Type says, so what looks like JSON is read as that too.
func (s *valueSet) addFromBody(name string) {
	r := s.request
	body := bytes.TrimSpace(bytes.TrimPrefix(r.Body, []byte("\ufeff")))
	s.unreadable = r.BodyUnreadable
	if len(body) == 0 {
		return
	}
	understood := false
	if body[0] == '{' || body[0] == '[' {
		understood = validJSON(body)
		if understood {
			s.addJSON(string(body), name)
		} else {
			s.unreadable = true
		}
	}
	for i := range r.Fields {
		switch field := &r.Fields[i]; {
		case !field.Is("content-type"):
		case HasPrefixFold(field.Value, "application/x-www-form-urlencoded"):
			// Zero bytes mark UTF-16, which some JSON parsers detect.
			s.unreadable = s.unreadable || bytes.IndexByte(body, 0) >= 0 || r.repeats(i)
			s.addForm(body, name)
			return
		case HasPrefixFold(field.Value, "multipart/form-data"):
			s.unreadable = !s.addMultipart(string(field.Value), name) || s.unreadable || r.repeats(i)
			return
		}
	}
	s.unreadable = s.unreadable || !understood
}

// validJSON accepts what encoding/json does, which is 10,000 levels at most, several times as fast.
func validJSON(text []byte) bool {
	return jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// repeats reports whether a later field has the name of field i.
func (r *Request) repeats(i int) bool {
	return Value(r.Fields[i+1:], string(r.Fields[i].Name)) != nil
}

func (s *valueSet) addMultipart(contentType, name string) (understood bool) {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return false
	}
	parts := multipart.NewReader(bytes.NewReader(s.request.Body), params["boundary"])
	for {
		part, err := parts.NextPart()
		if err != nil {
			// The end of a whole form is a bare EOF. One that is cut short gives a wrapped one.
			return errors.Is(err, io.EOF) && errors.Unwrap(err) == nil
		}
		if part.FormName() == "" {
			return false
		}
		if namesField([]byte(part.FormName()), name) {
			value, err := io.ReadAll(part)
			if err != nil {
				return false
			}
			s.add(value)
		}
	}
}

// addJSON adds every value at a dotted path of a valid document. A key may itself hold dots,
// a repeated key gives each of its values, and an array stands for its items.
func (s *valueSet) addJSON(document, path string) {
	s.walk(gjson.Parse(document), path, false)
}

func (s *valueSet) walk(node gjson.Result, path string, inArray bool) {
	switch {
	case node.IsArray() && !inArray:
		node.ForEach(func(_, item gjson.Result) bool {
			s.walk(item, path, true)
			return !s.full()
		})
	case node.IsObject() && path != "":
		node.ForEach(func(key, value gjson.Result) bool {
			if rest, found := s.cutKey(path, key.Str); found {
				s.walk(value, rest, false)
			}
			return !s.full()
		})
	case node.Type == gjson.JSON:
		s.unreadable = true
	case path == "":
		s.add(s.request.keep(node.String()))
	}
}

// cutKey takes the key off the front of the path. Go's own decoder matches keys in any case, so for bodies we do.
func (s *valueSet) cutKey(path, key string) (rest string, found bool) {
	for end := range len(path) + 1 {
		if (end == len(path) || path[end] == '.') && (path[:end] == key || (s.folds && strings.EqualFold(path[:end], key))) {
			return path[min(end+1, len(path)):], true
		}
	}
	return "", false
}
