package match

import (
	"bytes"
	"iter"
)

// Field is a header, as it was sent but for the space around its value.
type Field struct{ Name, Value []byte }

// Is reports whether the field has the name, which is given in lower case.
func (f *Field) Is(name string) bool { return EqualFold(f.Name, name) }

// resembles is Is for the servers that read - and _ alike.
func (f *Field) resembles(name string) bool {
	if len(f.Name) != len(name) {
		return false
	}
	for i, c := range f.Name {
		if want := name[i]; lower(c) != want && (c != '_' || want != '-') && (c != '-' || want != '_') {
			return false
		}
	}
	return true
}

// EqualFold reports whether two ASCII texts differ only in letter case.
func EqualFold(text []byte, other string) bool {
	if len(text) != len(other) {
		return false
	}
	for i, c := range text {
		if lower(c) != lower(other[i]) {
			return false
		}
	}
	return true
}

// HasPrefixFold is EqualFold for the start of text.
func HasPrefixFold(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && EqualFold(text[:len(prefix)], prefix)
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// Value returns the value of the first field of that name that has one.
func Value(fields []Field, name string) []byte {
	for i := range fields {
		if fields[i].Is(name) && len(fields[i].Value) > 0 {
			return fields[i].Value
		}
	}
	return nil
}

// AppendFields writes the fields as HTTP/1 does, with the empty line that ends a head.
func AppendFields(dst []byte, fields []Field) []byte {
	for _, field := range fields {
		dst = append(append(append(append(dst, field.Name...), ": "...), field.Value...), "\r\n"...)
	}
	return append(dst, "\r\n"...)
}

// Tokens yields the items of a comma-separated value.
func Tokens(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest, more := value, true; more; {
			var token []byte
			token, rest, more = bytes.Cut(rest, []byte(","))
			if !yield(bytes.Trim(token, " \t")) {
				return
			}
		}
	}
}
