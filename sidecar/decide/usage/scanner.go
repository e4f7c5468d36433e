package usage

import (
	"bytes"
	"slices"
)

const (
	// maxDepth is how deep a figure can lie. What is deeper is only counted, to find its end.
	maxDepth = 32
	// maxWord is the longest key or number that is kept.
	maxWord = 256
)

// scanner follows JSON a byte at a time. It checks nothing: a body that is not JSON only yields no figure.
// Arrays do not show in a path, so usage.tokens is also found in [{"usage": {"tokens": 1}}].
type scanner struct {
	paths   []string
	figures map[string]int64

	open   []container
	deeper int
	// path has each key above the place, and a dot after each.
	path              []byte
	word              []byte
	inString, escaped bool
}

type container struct {
	object bool
	// pathLength is that of the container's own path.
	pathLength int
}

func (s *scanner) restart() {
	s.open, s.path, s.word = s.open[:0], s.path[:0], s.word[:0]
	s.deeper, s.inString, s.escaped = 0, false, false
}

func (s *scanner) feed(text []byte) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case s.escaped:
			s.escaped = false
			s.keep([]byte{'\\', c})
		case s.inString:
			run := bytes.IndexAny(text[i:], `"\`)
			if run < 0 {
				s.keep(text[i:])
				return
			}
			s.keep(text[i : i+run])
			i += run
			s.inString, s.escaped = text[i] != '"', text[i] == '\\'
		case c == '{' || c == '[':
			s.enter(c == '{')
		case len(s.open) == 0 || c <= ' ':
		case c == '"':
			s.inString = true
		case c == ':':
			s.endKey()
		case c == ',':
			s.endValue()
		case c == '}' || c == ']':
			s.endValue()
			s.leave()
		default:
			s.keep(text[i : i+1])
		}
	}
}

// keep adds to the word, up to a length that no path or figure has.
func (s *scanner) keep(text []byte) {
	s.word = append(s.word, text[:min(len(text), maxWord+1-len(s.word))]...)
}

func (s *scanner) enter(object bool) {
	s.word = s.word[:0]
	if len(s.open) == maxDepth {
		s.deeper++
	} else {
		s.open = append(s.open, container{object, len(s.path)})
	}
}

func (s *scanner) leave() {
	if s.deeper > 0 {
		s.deeper--
		return
	}
	s.path, s.open = s.path[:s.open[len(s.open)-1].pathLength], s.open[:len(s.open)-1]
}

func (s *scanner) endKey() {
	if top := s.open[len(s.open)-1]; top.object && s.deeper == 0 {
		s.path = append(append(s.path[:top.pathLength], s.word...), '.')
	}
	s.word = s.word[:0]
}

func (s *scanner) endValue() {
	if len(s.word) > 0 && len(s.word) <= maxWord && len(s.path) > 0 && s.deeper == 0 {
		here := s.path[:len(s.path)-1]
		if i := slices.IndexFunc(s.paths, func(path string) bool { return path == string(here) }); i >= 0 {
			if figure, valid := ParseFigure(s.word); valid {
				s.figures[s.paths[i]] = figure
			}
		}
	}
	s.word = s.word[:0]
}
