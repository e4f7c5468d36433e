package policyfile

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Fault is one mistake in a file.
type Fault struct {
	File string
	Line int
	// Field is a path such as spec.routes[0].path, or empty if the text could not be parsed.
	Field   string
	Message string
}

// String gives the FILE:LINE form that editors and CI logs link to, always on one line.
func (f Fault) String() string {
	text := f.Message
	if f.Field != "" {
		text = f.Field + ": " + text
	}
	return printable(fmt.Sprintf("%s:%d: %s", f.File, f.Line, text))
}

// Faults is every mistake found, by file and line.
type Faults []Fault

func (faults Faults) Error() string {
	lines := make([]string, len(faults))
	for i, fault := range faults {
		lines[i] = fault.String()
	}
	return strings.Join(lines, "\n")
}

// printable escapes what a terminal would act on or hide, such as a no-break space in a field's name.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
