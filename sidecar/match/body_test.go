package match

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzValidJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, text := range []string{`{"a": 1, "a": 2}`, "{\"a\": \"\xff\"}", `["\ud800"]`, `{"a": 1} {}`, `{"a": 1,}`, "[\"\n\"]", `[01]`} {
		f.Add([]byte(text))
	}
	for _, depth := range []int{10_000, 10_001} {
		f.Add([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if got := validJSON(text); got != json.Valid(text) {
			t.Errorf("valid is %t for %.100q", got, text)
		}
	})
}
