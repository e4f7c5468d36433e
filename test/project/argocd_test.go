package project

import (
	"fmt"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"weir.dev/weir/api/v1alpha1"
)

// Argo CD runs health checks in this same Lua.
func TestArgoHealth(t *testing.T) {
	ready := func(status, reason string, generation int) string {
		return fmt.Sprintf(`{conditions = {{type = "Accepted", status = "True", observedGeneration = 2},
			{type = %q, status = %q, reason = %q, observedGeneration = %d}}}`, v1alpha1.ConditionReady, status, reason, generation)
	}
	for status, want := range map[string]string{
		"nil": "Progressing",
		ready("True", v1alpha1.ReasonEnforced, 1):   "Progressing",
		ready("False", v1alpha1.ReasonPending, 2):   "Progressing",
		ready("True", v1alpha1.ReasonNoPods, 2):     "Healthy",
		ready("False", v1alpha1.ReasonNoSidecar, 2): "Degraded",
	} {
		state := lua.NewState()
		if err := state.DoString("obj = {metadata = {generation = 2}, status = " + status + "}"); err != nil {
			t.Fatal(err)
		}
		if err := state.DoFile(repoRoot + "/config/argocd/health.lua"); err != nil {
			t.Fatal(err)
		}
		if got := state.GetField(state.Get(-1), "status").String(); got != want {
			t.Errorf("%s is %s, want %s", status, got, want)
		}
	}
}
