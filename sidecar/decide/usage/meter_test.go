package usage

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func measure(body string, eventStream bool, piece int) (int64, bool) {
	m := NewMeter([]string{"other", "usage.total"}, eventStream, false)
	for part := range slices.Chunk([]byte(body), piece) {
		m.Feed(part)
	}
	figure, found := m.Close()["usage.total"]
	return figure, found
}

const none = -1

var bodies = map[string]int64{
	`{"usage": {"in": {"total": 1}, "total": 42, "out": [3]}}`:            42,
	`{"usage": {"total": "42"}}`:                                          42,
	`{"usage": {"total": 4.11e1}}`:                                        42,
	`{"usage": {"total": 1e99}}`:                                          1e12,
	`[{"usage": {"total": 1}}, {"usage": {"total": 42}}]`:                 42,
	"{\"usage\": {\"total\": 1}}\n{\"usage\": {\"total\": 42}}\n":         42,
	`{"usage": {"total": 42}, "text": "\\\", \"usage\": {\"total\": 0}"}`: 42,
	`{"x": {"usage": {"total": 1}}, "total": 2}`:                          none,
	`{"usage": {"total": null}}`:                                          none,
	`{"usage": {"total": "NaN"}}`:                                         none,
	`{"usage": {"total": 4`:                                               none,
	`]}<html>:,"`:                                                         none,
	`{"deep": ` + strings.Repeat(`{"a":`, 999) + "1" + strings.Repeat("}", 999) + `, "usage": {"total": 42}}`: 42,
	"event: {\r\ndata:{\"usage\": {\"total\": 42}}\r\n\r\n: {\"usage\": {\"total\": 1}}\r\n\r\n":              42,
	"event: x\ndata: {\"cut\": \"short\n\ndata: {\"usage\":\ndata: {\"total\": 42}}\n\ndata: [DONE]\n\n":      42,
}

func TestLastFigureIsFoundHoweverTheBodyIsCut(t *testing.T) {
	for body, want := range bodies {
		for _, piece := range []int{1, 2, 7, len(body)} {
			if got, found := measure(body, strings.HasPrefix(body, "event"), piece); found != (want != none) || (found && got != want) {
				t.Errorf("%.80q in pieces of %d: got %d (%t), want %d", body, piece, got, found, want)
			}
		}
	}
}

// FuzzMeter puts any JSON beside a figure, which must still be the one found.
func FuzzMeter(f *testing.F) {
	for body := range bodies {
		f.Add(body, uint8(3))
	}
	f.Fuzz(func(t *testing.T, other string, piece uint8) {
		measure(other, true, int(piece)+1)
		if !json.Valid([]byte(other)) {
			quoted, _ := json.Marshal(other)
			other = string(quoted)
		}
		body := `{"a": ` + other + `, "usage": {"b": ` + other + `, "total": 42, "c": ` + other + `}, "d": ` + other + `}`
		if got, _ := measure(body, false, int(piece)+1); got != 42 {
			t.Errorf("got %d", got)
		}
	})
}
