package decide

import (
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

func appendLine(lines []byte, name, value string) []byte {
	return append(append(append(append(lines, name...), ": "...), value...), "\r\n"...)
}

func appendNumber(lines []byte, name string, value int64) []byte {
	return append(strconv.AppendInt(append(append(lines, name...), ": "...), value, 10), "\r\n"...)
}

// seconds rounds up, so that a client that waits that long is never early.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

type datedLine struct {
	second int64
	line   []byte
}

var lastDate atomic.Pointer[datedLine]

func dateLine() []byte {
	now, date := time.Now(), lastDate.Load()
	if date == nil || date.second != now.Unix() {
		date = &datedLine{now.Unix(), appendLine(nil, "Date", now.UTC().Format(http.TimeFormat))}
		lastDate.Store(date)
	}
	return date.line
}
