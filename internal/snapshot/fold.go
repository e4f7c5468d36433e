package snapshot

import (
	"unicode"
	"unicode/utf8"
)

// AppendFolded appends text in the one letter case in which policies and requests are
// compared. Going by way of upper case also joins letters such as ſ and s, as apps that
// ignore case do. Bytes that are not UTF-8 stay as they are.
func AppendFolded(dst, text []byte) []byte {
	for i := 0; i < len(text); {
		c := text[i]
		size := 1
		switch {
		case 'A' <= c && c <= 'Z':
			dst = append(dst, c+'a'-'A')
		case c < utf8.RuneSelf:
			dst = append(dst, c)
		default:
			var r rune
			r, size = utf8.DecodeRune(text[i:])
			if size == 1 {
				dst = append(dst, c)
			} else {
				dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
			}
		}
		i += size
	}
	return dst
}
