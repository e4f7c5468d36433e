package snapshot

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Pattern is a route's path.
type Pattern struct {
	Segments []Segment `json:"segments,omitempty"`
	// Prefix makes the pattern cover all that is below it too.
	Prefix bool `json:"prefix,omitempty"`
}

// Segment is either a literal, decoded and in lower case, or a parameter.
type Segment struct {
	Literal string `json:"literal,omitempty"`
	Param   string `json:"param,omitempty"`
}

var paramSyntax = regexp.MustCompile(`^\{([A-Za-z_][\w-]*)\}$`)

// ParsePattern reads a path such as /users/{id}/files/*.
func ParsePattern(text string) (Pattern, error) {
	if !strings.HasPrefix(text, "/") {
		return Pattern{}, errors.New("start the path with /, such as /login or /api/*")
	}
	if strings.ContainsAny(text, "?#;") {
		return Pattern{}, errors.New("leave out all from ?, # or ; on: matching ignores it (to count by a query value, use by: [query.NAME])")
	}
	var pattern Pattern
	text, pattern.Prefix = strings.CutSuffix(text, "/*")
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' }) {
		segment, err := parseSegment(part)
		if err != nil {
			return Pattern{}, err
		}
		if pattern.ParamIndex(segment.Param) >= 0 {
			return Pattern{}, fmt.Errorf("{%s} stands twice: give each parameter its own name", segment.Param)
		}
		pattern.Segments = append(pattern.Segments, segment)
	}
	return pattern, nil
}

func parseSegment(text string) (Segment, error) {
	if name := paramSyntax.FindStringSubmatch(text); name != nil {
		return Segment{Param: name[1]}, nil
	}
	literal, err := url.PathUnescape(text)
	switch {
	case strings.Contains(text, "*"):
		return Segment{}, errors.New("* stands only in a final /*, as in /api/*; for one segment write {name}")
	case strings.ContainsAny(text, "{}"):
		return Segment{}, errors.New("a parameter is a whole segment, named with letters, digits, - and _, as in /users/{id}")
	case strings.HasPrefix(text, ":"):
		return Segment{}, fmt.Errorf("write a parameter as {%s}, or a literal colon as %%3A", text[1:])
	case err != nil:
		return Segment{}, errors.New("% must be followed by two hex digits; write a literal one as %25")
	case !utf8.ValidString(literal):
		return Segment{}, errors.New("the escapes do not spell UTF-8 text: write the characters themselves, or {name} for the segment")
	case literal == "." || literal == "..":
		return Segment{}, errors.New("write the path without . and .. segments")
	case text != strings.TrimSpace(text):
		return Segment{}, errors.New("remove the space around the segment, or write it as %20")
	}
	return Segment{Literal: string(AppendFolded(nil, []byte(literal)))}, nil
}

// ParamIndex returns the place of the named parameter, or -1.
func (p *Pattern) ParamIndex(name string) int {
	for i, segment := range p.Segments {
		if name != "" && segment.Param == name {
			return i
		}
	}
	return -1
}

// MoreSpecific reports whether p is narrower than other: at the first place where
// they differ in kind, a literal beats a parameter, and either beats a final /*.
func (p *Pattern) MoreSpecific(other *Pattern) bool {
	for i := range min(len(p.Segments), len(other.Segments)) {
		if mine, theirs := p.Segments[i].Param == "", other.Segments[i].Param == ""; mine != theirs {
			return mine
		}
	}
	if len(p.Segments) != len(other.Segments) {
		return len(p.Segments) > len(other.Segments)
	}
	return !p.Prefix && other.Prefix
}
