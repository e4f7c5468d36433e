package policyfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	kubeyaml "sigs.k8s.io/yaml"

	"weir.dev/weir/test/corpus"
)

const (
	good = `apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: shop
spec:
  targetRefs: [{name: shop}]
  refusal:
    body: 请稍后 🚦
  routes:
  - name: all
    limits:
    - count: 5
      period: 1m
`
	service = "apiVersion: v1\nkind: Service\nmetadata: {name: shop}\n"
)

var goodJSON = string(must(json.MarshalIndent(json.RawMessage(must(kubeyaml.YAMLToJSON([]byte(good)))), "", "\t")))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func edit(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }

func list(kind string, items ...string) string {
	text := "apiVersion: v1\nkind: " + kind + "\nitems:\n"
	for _, item := range items {
		text += "- " + strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n  ") + "\n"
	}
	return text
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, text string) (*Set, error) {
	t.Helper()
	return Load([]string{write(t, filepath.Join(t.TempDir(), "policy.yaml"), text)})
}

func onlyFault(t *testing.T, err error) Fault {
	t.Helper()
	var faults Faults
	if !errors.As(err, &faults) || len(faults) != 1 {
		t.Fatalf("want one fault, got: %v", err)
	}
	return faults[0]
}

func TestCorpus(t *testing.T) {
	for _, c := range corpus.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			_, err := Parse(File{"policy.yaml", []byte(c.YAML)})
			if c.Field == "" {
				if err != nil {
					t.Fatal(err)
				}
			} else if got := onlyFault(t, err); got.Line != c.Line || got.Field != c.Field || !strings.Contains(got.Message, c.Fix) {
				t.Errorf("got %s\nwant line %d, field %s and %q", got, c.Line, c.Field, c.Fix)
			}
		})
	}
}

func TestEveryWayOfSavingAPolicyGivesTheSameSnapshot(t *testing.T) {
	want := must(load(t, good)).Services[0]
	if route := want.Policies[0].Routes[0]; want.Namespace != "default" || route.Limits[0].Count != 5 || *route.Refusal.Body != "请稍后 🚦" {
		t.Fatalf("the plain file gave %+v", want)
	}
	exported := edit("  name: shop\n", `  name: shop
  namespace: default
  resourceVersion: "4711"
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"weir.dev/v1alpha1"}
  managedFields:
  - {apiVersion: weir.dev/v1alpha1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {".": {}}}, manager: kubectl, operation: Update, time: "2026-01-02T03:04:05Z"}
`) + "status: {pods: 3/3, conditions: [{type: Ready}]}\n"
	for name, text := range map[string]string{
		"CRLF":                     strings.ReplaceAll(good, "\n", "\r\n"),
		"byte order mark":          "\ufeff" + good,
		"UTF-16 from PowerShell":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(good)),
		"no final newline":         strings.TrimSpace(good),
		"helm output":              "---\n# Source: a\n" + service + "--- # b\n" + good + "---\n# Source: empty\n---\n",
		"end marker":               good + "...\n",
		"kubectl get -o yaml":      list("List", exported),
		"typed list":               list("RateLimitPolicyList", good),
		"nested lists":             list("List", service, list("List", good)),
		"anchor":                   strings.Replace(edit("name: shop", "name: &app shop"), "{name: shop}", "{name: *app}", 1),
		"another project's policy": good + "---\n" + strings.Replace(edit("count", "rate"), "weir.dev", "kuadrant.io", 1),
		"repeated key elsewhere":   service + "metadata: {}\n---\n" + good,
		"JSON with tabs":           goodJSON,
		"JSON in ASCII":            strings.Replace(goodJSON, "🚦", `\ud83d\udea6`, 1),
		"JSON from jq":             `{"apiVersion": "v1", "kind": "Service"}` + "\n" + goodJSON,
	} {
		t.Run(name, func(t *testing.T) {
			set, err := load(t, text)
			if err != nil {
				t.Fatal(err)
			}
			if len(set.Services) != 1 || set.Services[0].Digest() != want.Digest() {
				t.Errorf("got %+v, want %+v", set.Services, want)
			}
		})
	}
}

func TestFaultsNameLineFieldAndFix(t *testing.T) {
	negative := edit("count: 5", "count: -1")
	const count = "spec.routes[0].limits[0].count"
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct {
		text       string
		line       int
		field, fix string
	}{
		"later document":         {"---\n" + service + "---\n---\n\n" + negative, 19, count, "at least 0"},
		"CRLF":                   {strings.ReplaceAll(service+"---\n"+negative, "\n", "\r\n"), 16, count, "at least 0"},
		"item of a list":         {list("List", service, negative), 18, count, "at least 0"},
		"later JSON value":       {"\nnull\n" + strings.NewReplacer(": 5", ": -1", "🚦", `\ud83d\udea6`).Replace(goodJSON), 17, count, "at least 0"},
		"key with dots":          {good + "      overrides:\n      - count: 1\n        when:\n          header.a: [b]\n          header.a.b:\n          - c\n          - ''\n", 20, "spec.routes[0].limits[0].overrides[0].when[header.a.b][1]", "onMissing"},
		"missing field":          {edit("      period: 1m\n", ""), 12, "spec.routes[0].limits[0].period", "period: 1m"},
		"misspelt kind":          {edit("RateLimitPolicy", "RatelimitPolicy"), 2, "kind", `did you mean "RateLimitPolicy"?`},
		"short kind":             {edit("RateLimitPolicy", "wrl"), 2, "kind", `did you mean "RateLimitPolicy"?`},
		"no kind":                {edit("kind: RateLimitPolicy\n", ""), 1, "kind", "kind: RateLimitPolicy"},
		"misspelt group":         {edit("weir.dev", "wier.dev"), 1, "apiVersion", `did you mean "weir.dev/v1alpha1"?`},
		"another domain":         {edit("weir.dev", "weir.io"), 1, "apiVersion", `did you mean "weir.dev/v1alpha1"?`},
		"another version":        {edit("v1alpha1", "v1"), 1, "apiVersion", `did you mean "weir.dev/v1alpha1"?`},
		"no group":               {edit("weir.dev/v1alpha1", "v1"), 1, "apiVersion", `did you mean "weir.dev/v1alpha1"?`},
		"misspelt spec":          {edit("spec:", "specs:"), 5, "specs", `did you mean "spec"?`},
		"no-break space":         {edit("period", "period\u00a0"), 13, "spec.routes[0].limits[0].period\u00a0", `period\u00a0: Forbidden`},
		"no-break after a colon": {edit("apiVersion: ", "apiVersion:\u00a0"), 1, "", "replace it with a plain one"},
		"Markdown fence":         {"```yaml\n" + good + "```\n", 1, "", "remove the lines that start with"},
		"repeated key":           {good + "      count: 6\n", 14, count, "also set on line 12"},
		"missing separator":      {good + service, 15, "kind", "add the - or ---"},
		"repeated policy":        {good + "---\n" + good, 18, "metadata.name", "policy.yaml:4"},
		"tab":                    {service + "---\n" + edit("  routes", "\troutes"), 13, "", "not tabs"},
		"indentation":            {edit("      period", "        period"), 13, "", "check the indentation"},
		"too little indentation": {edit("      period", "     period"), 13, "", "line it up"},
		"unquoted wildcard":      {edit("- name: all", "- hosts: [*.example.com]"), 10, "", "starts with * or & in quotes"},
		"template":               {edit("count: 5", "count: {{ .Values.count }}"), 12, "", "helm template"},
		"text after separator":   {service + "--- {}\n", 4, "", "alone on its line"},
		"GBK":                    {edit("请稍后", "\xc7\xeb"), 8, "", "save the file as UTF-8"},
		"plain text":             {"\nhello\n", 2, "", "no Kubernetes object"},
		"alias bomb":             {bomb, 1, "", "aliases expand"},
		"few long aliases":       {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 90) + "]", 1, "", "aliases expand"},
		"alias inside itself":    {"a: &a [*a]", 1, "", "aliases expand"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, c.text)
			if got := onlyFault(t, err); got.Line != c.line || got.Field != c.field || !strings.Contains(got.String(), c.fix) {
				t.Errorf("got %s\nwant line %d, field %s and %q", got, c.line, c.field, c.fix)
			}
		})
	}
}

func TestBucketsConflictAcrossFilesOfOneNamespace(t *testing.T) {
	bucket := good + "      algorithm: TokenBucket\n      keyType: Key\n      key: db\n"
	other := strings.NewReplacer("  name: shop", "  name: zoo", "count: 5", "count: 6").Replace(bucket)
	_, err := Parse(File{"a.yaml", []byte(bucket)}, File{"b.yaml", []byte(other)})
	if got := onlyFault(t, err); got.File != "b.yaml" || got.Line != 12 || !strings.Contains(got.Message, "policy shop") {
		t.Errorf("got %s", got)
	}
	other = strings.Replace(other, "  name: zoo", "  name: shop\n  namespace: prod", 1)
	if set, err := Parse(File{"a.yaml", []byte(bucket)}, File{"b.yaml", []byte(other)}); err != nil || len(set.Services) != 2 {
		t.Errorf("in two namespaces: got %+v, %v", set, err)
	}
}

func TestFilesThatCannotBeChecked(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", service, list("List") + "  []"} {
		if _, err := load(t, text); !errors.Is(err, errNoPolicy) {
			t.Errorf("%q gave %v, want %v", text, err, errNoPolicy)
		}
	}
	if _, err := load(t, good+strings.Repeat("#", maxFileBytes)); err == nil || !strings.Contains(err.Error(), "over 16 MiB") {
		t.Errorf("a huge file gave %v", err)
	}
	if _, err := Load([]string{filepath.Join(t.TempDir(), "absent.yaml")}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestExpandFindsEachManifestOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"d/a.yaml", "d/deep/b.yml", "d/c.json", "d/README.md", "d/.a.yaml", "d/..data/e.yaml", "named.txt"} {
		write(t, name, "")
	}
	if err := os.Symlink("..data/e.yaml", "d/e.yaml"); err != nil {
		t.Fatal(err)
	}
	got := must(Expand([]string{"d/", "./d/a.yaml", "named.txt", Stdin}))
	if want := []string{"-", "d/a.yaml", "d/c.json", "d/deep/b.yml", "d/e.yaml", "named.txt"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCRDUsesOnlyRulesThatFilesAreHeldTo(t *testing.T) {
	schema := string(must(json.Marshal(policySchema())))
	schema = strings.ReplaceAll(schema, "x-kubernetes-int-or-string", "")
	for _, keyword := range []string{`"x-kubernetes-`, `"default":`, `"nullable":`} {
		if strings.Contains(schema, keyword) {
			t.Errorf("the CRD has %s, which the API server applies and checkSchema does not", keyword)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range corpus.Cases() {
		f.Add(c.YAML)
	}
	f.Add(goodJSON)
	f.Add(service + "---\n" + list("List", good))
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Parse(File{"policy.yaml", []byte(text)})
		var faults Faults
		if errors.As(err, &faults) {
			for _, fault := range faults {
				if fault.Line < 1 || fault.Message == "" || strings.ContainsAny(fault.String(), "\n\r\x1b") {
					t.Errorf("unusable fault %#v", fault)
				}
			}
		}
		if err != nil {
			return
		}
		var stored []File
		for _, policy := range set.Policies {
			stored = append(stored, File{"stored.json", must(json.Marshal(policy))})
		}
		again, err := Parse(stored...)
		if err != nil || string(must(json.Marshal(again.Services))) != string(must(json.Marshal(set.Services))) {
			t.Errorf("accepted policies changed when stored and read again: %v", err)
		}
	})
}
