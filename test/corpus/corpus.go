// Package corpus is one set of policies, most of them bad, on which `weir check` and a
// real API server must agree.
package corpus

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

//go:embed testdata/policies.txt
var policies string

// Case is a policy with at most one mistake.
type Case struct {
	// Name is the part of the policy that is under test.
	Name string
	YAML string
	// Field has the mistake, which `weir check` reports on Line with Fix. It is empty for a good policy.
	Field string
	Line  int
	Fix   string
}

// parts are where a case can put its text in the template, with the line and path of that place.
var parts = map[string]struct {
	line int
	path string
}{
	"metadata": {3, "metadata."},
	"targets":  {5, "spec.targetRefs"},
	"spec":     {6, "spec."},
	"route":    {8, "spec.routes[0]."},
	"limit":    {11, "spec.routes[1].limits[0]."},
}

const template = `apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata: %s
spec:
  targetRefs: %s
  %s
  routes:
  - %s
  - name: second
    limits:
    - %s
`

var repetition = regexp.MustCompile(`<([^<>]+)\*(\d+)>`)

// Cases returns the corpus.
func Cases() []Case {
	var cases []Case
	for entry := range strings.SplitSeq(strings.ReplaceAll(policies, "\n  ", "\t"), "\n") {
		if entry == "" || entry[0] == '#' {
			continue
		}
		name, verdict, _ := strings.Cut(entry, "\t")
		part, text, _ := strings.Cut(name, " ")
		c := Case{Name: name, YAML: render(part, text)}
		if field, fix, bad := strings.Cut(verdict, ": "); bad {
			c.Line, c.Field, c.Fix = parts[part].line, parts[part].path+field, fix
			if strings.HasPrefix(field, "spec.") {
				c.Line, c.Field = 4, field
			}
			c.Field = strings.TrimSuffix(c.Field, ".")
		}
		cases = append(cases, c)
	}
	return cases
}

func render(part, text string) string {
	text = repetition.ReplaceAllStringFunc(text, func(match string) string {
		groups := repetition.FindStringSubmatch(match)
		times, _ := strconv.Atoi(groups[2])
		return strings.Repeat(groups[1], times)
	})
	const limit = "{count: 1, period: 1s}"
	given := map[string]string{part: strings.ReplaceAll(text, "LIMITS", "limits: ["+limit+"]")}
	return fmt.Sprintf(template, cmp.Or(given["metadata"], "{name: corpus}"), cmp.Or(given["targets"], "[{name: shop}]"),
		given["spec"], cmp.Or(given["route"], "{name: first, limits: ["+limit+"]}"), cmp.Or(given["limit"], limit))
}
