package match

import "bytes"

// unescaped decodes %XX, and + if it stands for a space. Like most servers it leaves a stray % as it is.
func (r *Request) unescaped(text []byte, plusIsSpace bool) []byte {
	if bytes.IndexByte(text, '%') < 0 && (!plusIsSpace || bytes.IndexByte(text, '+') < 0) {
		return text
	}
	start := len(r.text)
	for i := 0; i < len(text); i++ {
		c := text[i]
		if escaped, ok := escapeAt(text, i); ok {
			c, i = escaped, i+2
		} else if c == '+' && plusIsSpace {
			c = ' '
		}
		r.text = append(r.text, c)
	}
	return r.text[start:]
}

func escapeAt(text []byte, i int) (byte, bool) {
	if text[i] != '%' || i+2 >= len(text) {
		return 0, false
	}
	high, low := HexDigit(text[i+1]), HexDigit(text[i+2])
	return byte(high<<4 | low), high >= 0 && low >= 0
}

// HexDigit returns the value of a hexadecimal digit, or -1.
func HexDigit(c byte) int {
	switch c = lower(c); {
	case '0' <= c && c <= '9':
		return int(c - '0')
	case 'a' <= c && c <= 'f':
		return int(c-'a') + 10
	default:
		return -1
	}
}
