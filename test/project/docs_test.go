package project

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"weir.dev/weir/internal/policyfile"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	heredoc   = regexp.MustCompile(`(?ms)<<-? ?['"]?EOF['"]?[^\n]*\n(.*?)^ *EOF$`)
	link      = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	firstKey  = regexp.MustCompile(`(?m)^( *)(- \{?)?(\w+):`)
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(repoRoot, "docs", "*.md"))
	texts := map[string]string{}
	for _, name := range append(names, filepath.Join(repoRoot, "README.md")) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	return texts
}

// policyIn returns a snippet as a whole policy, filling in what an excerpt from a spec, a
// route or a list of limits leaves out. It returns nothing for other YAML.
func policyIn(snippet string) string {
	if strings.Contains(snippet, "kind: RateLimitPolicy") {
		return snippet
	}
	first := firstKey.FindStringSubmatch(snippet)
	if first == nil {
		return ""
	}
	indented := func(depth int) string {
		margin := "\n" + strings.Repeat(" ", depth)
		return strings.ReplaceAll("\n"+snippet, "\n"+first[1], margin) + "\n"
	}
	var spec string
	switch key, isEntry := first[3], first[2] != ""; {
	case key == "spec":
		spec = strings.Replace(indented(0), "\nspec:", "", 1)
	case isEntry && strings.Contains(snippet, "limits:"):
		spec = "\n  routes:" + indented(2)
	case isEntry && strings.Contains(snippet, "count:"):
		spec = "\n  routes:\n  - name: excerpt\n    limits:" + indented(4)
	case key == "limits":
		spec = "\n  routes:\n  - name: excerpt" + indented(4)
	case slices.Contains([]string{"targetRefs", "routes", "clientIP", "jwt", "refusal", "responseHeaders", "failureMode", "mode"}, key):
		spec = indented(2)
	default:
		return ""
	}
	for key, value := range map[string]string{
		"targetRefs": "[{name: shop}]", "clientIP": "{source: Connection}", "jwt": "{verifiedUpstream: true}",
		"routes": "[{name: all, limits: [{count: 1, period: 1s}]}]",
	} {
		if !strings.Contains(spec, "\n  "+key+":") {
			spec += fmt.Sprintf("  %s: %s\n", key, value)
		}
	}
	return "apiVersion: weir.dev/v1alpha1\nkind: RateLimitPolicy\nmetadata: {name: excerpt}\nspec:" + spec
}

func TestPoliciesInTheDocsAreValid(t *testing.T) {
	checked := 0
	for name, page := range pages(t) {
		var snippets []string
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			if block[1] == "yaml" {
				snippets = append(snippets, block[2])
			}
			for _, input := range heredoc.FindAllStringSubmatch(block[2], -1) {
				snippets = append(snippets, input[1])
			}
		}
		for _, snippet := range snippets {
			policy := policyIn(snippet)
			if policy == "" {
				if strings.Contains(snippet, "period:") {
					t.Errorf("%s has an excerpt that cannot be checked: start it at a field of spec, a route or a limit:\n%s", name, snippet)
				}
				continue
			}
			checked++
			if _, err := policyfile.Parse(policyfile.File{Name: name, Text: []byte(policy)}); err != nil {
				t.Errorf("%v\nin:\n%s", err, policy)
			}
		}
	}
	if checked == 0 {
		t.Error("found no policy in the docs")
	}
}

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	for name, page := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(name), target[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestRecipesShowTheSamplesAsTheyAre(t *testing.T) {
	recipes := pages(t)[filepath.Join(repoRoot, "docs", "recipes.md")]
	samples, _ := filepath.Glob(filepath.Join(repoRoot, "config", "samples", "*.yaml"))
	if _, err := policyfile.Load(samples); err != nil {
		t.Fatal(err)
	}
	for _, sample := range samples {
		text, err := os.ReadFile(sample)
		if err != nil {
			t.Fatal(err)
		}
		_, section, linked := strings.Cut(recipes, "/"+filepath.Base(sample)+")")
		section, _, _ = strings.Cut(section, "\n## ")
		if !linked {
			t.Errorf("the recipes do not link to %s", sample)
		} else if block := codeBlock.FindStringSubmatch(section); block != nil && !strings.HasSuffix(string(text), block[2]) {
			t.Errorf("the recipe differs from %s", sample)
		}
	}
}
