package store

import (
	"math"
	"strings"

	golua "github.com/yuin/gopher-lua"
)

// packStruct and unpackStruct know formats such as >I6I7. They are many times as fast as lua.Embedded's.
func packStruct(l *golua.LState) int {
	format, packed := l.CheckString(1), make([]byte, 0, 64)
	for i := 2; i < len(format); i += 2 {
		packed = pack(packed, uint64(format[i]-'0'), uint64(math.Floor(float64(l.CheckNumber(1+i/2)))))
	}
	l.Push(golua.LString(packed))
	return 1
}

func unpackStruct(l *golua.LState) int {
	format, data, at := l.CheckString(1), l.CheckString(2), l.CheckInt(3)-1
	for i := 2; i < len(format); i += 2 {
		size := int(format[i] - '0')
		l.Push(golua.LNumber(unpack(data[at : at+size])))
		at += size
	}
	l.Push(golua.LNumber(at + 1))
	return len(format)/2 + 1
}

// concatenate is table.concat with no separator. This Lua's own overflows its stack on long lists.
func concatenate(l *golua.LState) int {
	var text strings.Builder
	parts := l.CheckTable(1)
	for i := range parts.Len() {
		text.WriteString(parts.RawGetInt(i + 1).String())
	}
	l.Push(golua.LString(text.String()))
	return 1
}
