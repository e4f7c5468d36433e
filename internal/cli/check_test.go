package cli

import (
	"os"
	"strings"
	"testing"
)

func TestCheckListsGoodPolicies(t *testing.T) {
	status, stdout, stderr := invoke(t, "weir", "check", sample("login"), "-f", sample("saas-plans"))
	want := "ok  default/login: 1 limit on 1 route\nok  default/saas-plans: 2 limits on 2 routes\n"
	if status != 0 || stdout != want || stderr != "" {
		t.Errorf("got %d, %q and %q, want 0 and %q", status, stdout, stderr, want)
	}
}

func TestCheckReportsEveryMistakeOnStandardInput(t *testing.T) {
	input, err := os.Open(policyFile(t, "mode: shadow,\n  routes: [{name: a, limits: [{cuont: 1, period: 1s}]}]"))
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = input

	status, stdout, stderr := invoke(t, "weir", "check", "-", sample("login"))
	want := `stdin:4: spec.mode: Invalid value: "shadow": did you mean "Shadow"?
stdin:5: spec.routes[0].limits[0].cuont: Forbidden: unknown field: did you mean "count"?
`
	if status != 1 || stdout != "" || stderr != want {
		t.Errorf("got %d, %q and:\n%swant 1 and:\n%s", status, stdout, stderr, want)
	}
}

func TestCommandLine(t *testing.T) {
	for line, want := range map[string]struct {
		status int
		text   string
	}{
		"weir version":                       {0, "weir version v1.2.3 (go"},
		"weir --version":                     {0, "weir version v1.2.3 (go"},
		"/usr/bin/kubectl-weir check --help": {0, "kubectl weir check FILE..."},
		"weir check":                         {1, "name a policy file: weir check -f"},
		"weir check absent.yaml":             {1, "absent.yaml: no such file"},
		"weir chek":                          {1, "Did you mean this?\n\tcheck"},
		"weir run --port 1":                  {1, "see 'weir run --help'"},
	} {
		if status, stdout, stderr := invoke(t, strings.Fields(line)...); status != want.status || !strings.Contains(stdout+stderr, want.text) {
			t.Errorf("%s gave %d and %q, want %+v", line, status, stdout+stderr, want)
		}
	}
}
