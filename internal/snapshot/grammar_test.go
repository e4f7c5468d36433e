package snapshot

import (
	"bytes"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// checkGrammar holds a parser to its table: each good text gives its value, and each bad one an error.
func checkGrammar[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v and %v, want %+v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q gave %+v, want an error", text, got)
		}
	}
}

// fuzzGrammar holds that whatever a parser accepts, it reads the same once written out again.
func fuzzGrammar[T any](f *testing.F, parse func(string) (T, error), seeds map[string]T, write func(T) string) {
	for text := range seeds {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := parse(text); err == nil {
			checkGrammar(t, parse, map[string]T{write(value): value})
		}
	})
}

var periods = map[string]time.Duration{
	"1ms": time.Millisecond, "1000ms": time.Second, "1m30s": 90 * time.Second, "5m5ms": 5*time.Minute + 5*time.Millisecond,
	"0d1h": time.Hour, "366d": MaxPeriod, "8784h": MaxPeriod,
}

func TestPeriods(t *testing.T) {
	checkGrammar(t, ParsePeriod, periods, "", "60", "0s", "-1d", "1.5d", "1s1m", "1M", "1 s", "1s\n", "1us", "366d1ms", "106752d", "99999999999999999999s")
}

func FuzzParsePeriod(f *testing.F) { fuzzGrammar(f, ParsePeriod, periods, FormatPeriod) }

var sources = map[string]Source{
	"header.X-Api-Key": {SourceHeader, "x-api-key"}, "cookie.SID": {SourceCookie, "SID"}, "query.Q": {SourceQuery, "Q"},
	"body.a.b": {SourceBody, "a.b"}, "jwt.https://example.com/plan": {SourceJWT, "https://example.com/plan"},
	"caller.namespace": {SourceCaller, CallerNamespace}, "bearer": {Kind: SourceBearer},
}

func TestSources(t *testing.T) {
	checkGrammar(t, ParseSource, sources, "", "header", "header.", "header.a b", "Header.a", "body.a..b", "query. a", "path.", "host.a", "caller.pod")
}

func FuzzParseSource(f *testing.F) { fuzzGrammar(f, ParseSource, sources, Source.String) }

var statuses = map[string]Status{
	"401": {From: 401, To: 401}, "5xx": {From: 500, To: 599}, "2XX": {From: 200, To: 299},
	"grpc-0": {GRPC: true}, "grpc-16": {From: 16, To: 16, GRPC: true},
}

func TestStatuses(t *testing.T) {
	checkGrammar(t, ParseStatus, statuses, "", "101", "600", "40x", "4011", "xxx", "grpc-17", "grpc-01", "grpc-", "16")
}

func FuzzParseStatus(f *testing.F) {
	fuzzGrammar(f, ParseStatus, statuses, func(s Status) string {
		switch {
		case s.GRPC:
			return fmt.Sprint("grpc-", s.From)
		case s.From < s.To:
			return fmt.Sprint(s.From/100, "xx")
		}
		return fmt.Sprint(s.From)
	})
}

var patterns = map[string]Pattern{
	"/": {}, "/*": {Prefix: true},
	"//%4Cogin/":    {Segments: []Segment{{Literal: "login"}}},
	"/v1/a:cancel":  {Segments: []Segment{{Literal: "v1"}, {Literal: "a:cancel"}}},
	"/Users/{ID}/*": {Segments: []Segment{{Literal: "users"}, {Param: "ID"}}, Prefix: true},
}

func TestPatterns(t *testing.T) {
	checkGrammar(t, ParsePattern, patterns, "", "login", "/a?b", "/a;b", "/a*", "/*/a", "/{a}/{a}", "/{}", "/v{n}", "/:id", "/%zz", "/%2e%2e", "/a ", "/%ff")
}

func FuzzParsePattern(f *testing.F) {
	fuzzGrammar(f, ParsePattern, patterns, func(p Pattern) string {
		text := "/"
		for _, segment := range p.Segments {
			if segment.Param != "" {
				text += "{" + segment.Param + "}/"
			} else {
				// A snapshot travels as JSON, which would replace bytes that are not UTF-8.
				text += strings.ReplaceAll(url.PathEscape(strings.ToValidUTF8(segment.Literal, "?")), ":", "%3A") + "/"
			}
		}
		if p.Prefix {
			text += "*"
		}
		return text
	})
}

func TestMoreSpecific(t *testing.T) {
	narrowestFirst := []string{"/a/b", "/a/b/*", "/a/{x}", "/a", "/a/*", "/{x}/b", "/{x}/*", "/", "/*"}
	for i, one := range narrowestFirst {
		for j, other := range narrowestFirst {
			a, _ := ParsePattern(one)
			b, _ := ParsePattern(other)
			if got := a.MoreSpecific(&b); got != (i < j) {
				t.Errorf("%s is more specific than %s: %t", one, other, got)
			}
		}
	}
}

func FuzzAppendFolded(f *testing.F) {
	for _, text := range []string{"Login", "ſK", "İı", "\xffÄ", "请求"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		folded := AppendFolded(nil, text)
		if again := AppendFolded(nil, folded); !bytes.Equal(again, folded) {
			t.Errorf("%q folds to %q, and then to %q", text, folded, again)
		}
		if upper := AppendFolded(nil, bytes.ToUpper(text)); utf8.Valid(text) && !bytes.Equal(upper, folded) {
			t.Errorf("%q folds to %q, but in upper case to %q", text, folded, upper)
		}
	})
}
