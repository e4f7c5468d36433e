//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/policyfile"
	"weir.dev/weir/test/corpus"
)

func TestCheckAndTheAPIServerGiveTheSameVerdicts(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	// The server spells a map's key, and a missing field, in ways of its own.
	plain := strings.NewReplacer("[", ".", "]", "")
	for _, c := range corpus.Cases() {
		_, offline := policyfile.Parse(policyfile.File{Name: "policy.yaml", Text: []byte(c.YAML)})
		online := clientset.RESTClient().Post().
			AbsPath("apis", v1alpha1.GroupVersion.String(), "namespaces", ns.name, "ratelimitpolicies").
			Param("dryRun", "All").Param("fieldValidation", "Strict").
			SetHeader("Content-Type", "application/yaml").Body([]byte(c.YAML)).Do(t.Context()).Error()
		// What the server cannot decode, it reports by the last name alone.
		field := plain.Replace(c.Field)
		if online != nil && strings.Contains(online.Error(), "cannot be handled as a") {
			field = strings.Split(field, ".")[strings.Count(field, ".")]
		}
		switch {
		case (offline == nil) != (online == nil):
			t.Errorf("%s\nweir check: %v\nAPI server: %v", c.Name, offline, online)
		case online != nil && !strings.Contains(plain.Replace(online.Error()), field):
			t.Errorf("%s\nthe API server blames another field than %s: %v", c.Name, c.Field, online)
		}
	}
}

func TestCheckAcceptsWhatKubectlExports(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	samples := filepath.Join(repoRoot, "config", "samples")
	want, err := policyfile.Load([]string{samples})
	must(t, err)
	ns.kubectl("apply", "--filename", samples)
	ns.awaitReason("login", v1alpha1.ReasonTargetNotFound)
	for _, format := range []string{"yaml", "json"} {
		exported := ns.kubectl("get", "wrl,serviceaccounts", "--show-managed-fields", "--output", format)
		got, err := policyfile.Parse(policyfile.File{Name: format, Text: []byte(exported)})
		must(t, err)
		if len(got.Policies) != len(want.Policies) || got.Skipped != 1 {
			t.Errorf("from %s got %d policies and %d other objects, want %d and 1", format, len(got.Policies), got.Skipped, len(want.Policies))
		}
	}
}
