package policyfile

import (
	"bytes"
	"regexp"
	"sort"
	"strings"
)

// pasted are what a copy from a web page or chat brings along, and the library's errors do not name.
var pasted = []struct {
	mark    *regexp.Regexp
	message string
}{
	{regexp.MustCompile("^```"), "this is a Markdown fence, not YAML: remove the lines that start with ```"},
	{regexp.MustCompile(`^(?:[ -]*|[ -]*[\w.]+:)[^\P{Zs} ]`), "this line has a no-break or wide space, which YAML reads as text: replace it with a plain one"},
}

// badSyntax reports YAML that does not parse.
func (r *reader) badSyntax(at place, text []byte, err error) {
	line, lines := failingLine(text, err), bytes.Split(text, newline)
	// A line with such a mark may itself parse, and fail only with the next.
	for n := max(line-1, 1); n <= line; n++ {
		for _, known := range pasted {
			if known.mark.Match(lines[n-1]) {
				r.faults = append(r.faults, Fault{File: at.file, Line: at.linesBefore + n, Message: known.message})
				return
			}
		}
	}
	r.unparsed(at, line, err)
}

// failingLine finds the first line with which text gives err. The library names the line
// where the enclosing block starts, which may be far above, or none.
func failingLine(text []byte, err error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, _, got := parseYAML(text[:ends[i]], new(maxExpandedBytes))
		return got != nil && got.Error() == err.Error()
	})
}

var libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxFixes are keyed by words of the YAML library's errors.
var syntaxFixes = []struct{ symptom, fix string }{
	{"cannot start any token", "indent with spaces, not tabs, and put a value that starts with @, % or ` in quotes"},
	{"tab character", "indent with spaces, not tabs"},
	{"mapping values are not allowed", "check the indentation here and just above, and put a value that holds ': ' in quotes"},
	{"expected ',' or", "here or just below, look for a missing comma or bracket, or a value with { or [ that needs quotes"},
	{"did not find expected key", "line it up with the other fields or entries of its block"},
	{"did not find expected '-'", "line it up with the other fields or entries of its block"},
	{"could not find expected ':'", "write each field as name: value, with a space after the colon"},
	{"alphabetic or numeric", "put a value that starts with * or & in quotes"},
	{"unknown anchor", "put a value that starts with * in quotes"},
	{"end of stream", "close the quotes"},
	{"invalid map key", "if this is a template, check its output instead: helm template ... | weir check -"},
}

func (r *reader) unparsed(at place, line int, err error) {
	message := "cannot read this as YAML or JSON: " + libraryPrefix.ReplaceAllString(err.Error(), "")
	for _, known := range syntaxFixes {
		if strings.Contains(message, known.symptom) {
			message += "; " + known.fix
			break
		}
	}
	r.faults = append(r.faults, Fault{File: at.file, Line: at.linesBefore + line, Message: message})
}
