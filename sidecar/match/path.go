package match

import (
	"bytes"
	"slices"
)

// dialect is one way to read a path: a set of the choices on which servers differ.
type dialect uint8

const (
	escapedSlashSplits dialect = 1 << iota
	backslashSplits
	fragmentStays
	// emptySegmentsCount makes /a//../b into /a/b, as RFC 3986 does, and not /b.
	emptySegmentsCount
	// dotsStay is for routers that never resolve them, to which /api/../x is below /api.
	dotsStay
)

// readTarget splits the target, and works out each reading of its path as folded segments.
func (r *Request) readTarget() {
	r.text, r.segments, r.readings, r.values = r.text[:0], r.segments[:0], r.readings[:0], r.values[:0]
	path, query, _ := bytes.Cut(r.Target, []byte("?"))
	r.query = query
	r.authority, path = cutAuthority(path)

	choices := choicesIn(path)
	// Each subset of the choices is one dialect.
	for d := range choices + 1 {
		if d&^choices != 0 {
			continue
		}
		start := len(r.segments)
		r.split(path, d)
		reading := r.segments[start:]
		if slices.ContainsFunc(r.readings, func(known [][]byte) bool { return slices.EqualFunc(known, reading, bytes.Equal) }) {
			r.segments = r.segments[:start]
		} else {
			r.readings = append(r.readings, reading)
		}
	}
}

// cutAuthority takes the scheme and host off a target in absolute form.
func cutAuthority(target []byte) (authority, path []byte) {
	if len(target) == 0 || target[0] == '/' {
		return nil, target
	}
	scheme, rest, _ := bytes.Cut(target, []byte(":"))
	if bytes.IndexByte(scheme, '/') >= 0 || !bytes.HasPrefix(rest, []byte("/")) {
		return nil, target
	}
	rest, hasAuthority := bytes.CutPrefix(rest, []byte("//"))
	if !hasAuthority {
		return nil, rest
	}
	end := bytes.IndexAny(rest, `/\#`)
	if end < 0 {
		end = len(rest)
	}
	return rest[bytes.LastIndexByte(rest[:end], '@')+1 : end], rest[end:]
}

// choicesIn returns the choices that could change the path's reading. Most paths have none.
func choicesIn(path []byte) (choices dialect) {
	previous := byte('/')
	for i := 0; i < len(path); i++ {
		c := path[i]
		if c == '#' {
			choices |= fragmentStays
		} else if escaped, ok := escapeAt(path, i); ok {
			c, i = escaped, i+2
			if c == '/' {
				choices |= escapedSlashSplits
			}
		}
		if c == '\\' {
			choices |= backslashSplits
		} else if c == '.' && (previous == '/' || previous == '\\') {
			choices |= emptySegmentsCount | dotsStay
		}
		previous = c
	}
	return choices
}

func (r *Request) split(path []byte, d dialect) {
	if d&fragmentStays == 0 {
		path, _, _ = bytes.Cut(path, []byte("#"))
	}
	first := len(r.segments)
	for path = bytes.TrimPrefix(path, []byte("/")); len(path) > 0; {
		var raw []byte
		raw, path = d.cutSegment(path)
		raw, _, _ = bytes.Cut(raw, []byte(";"))
		segment := r.unescaped(raw, false)
		switch {
		case len(segment) == 0 && d&emptySegmentsCount == 0:
		case d&dotsStay == 0 && string(segment) == ".":
		case d&dotsStay == 0 && string(segment) == "..":
			r.segments = r.segments[:max(len(r.segments)-1, first)]
		default:
			r.segments = append(r.segments, r.folded(segment))
		}
	}
	if d&emptySegmentsCount != 0 {
		kept := slices.DeleteFunc(r.segments[first:], func(segment []byte) bool { return len(segment) == 0 })
		r.segments = r.segments[:first+len(kept)]
	}
}

func (d dialect) cutSegment(path []byte) (segment, rest []byte) {
	if d&(escapedSlashSplits|backslashSplits) == 0 {
		segment, rest, _ = bytes.Cut(path, []byte("/"))
		return segment, rest
	}
	for i, c := range path {
		width := 1
		if escaped, ok := escapeAt(path, i); ok && (escaped != '/' || d&escapedSlashSplits != 0) {
			c, width = escaped, 3
		}
		if c == '/' || (c == '\\' && d&backslashSplits != 0) {
			return path[:i], path[i+width:]
		}
	}
	return path, nil
}
