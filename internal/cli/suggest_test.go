//go:build integration

package cli

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestTheSuggestedCurlGetsRefused(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{
		"login": sample("login"), "budget": sample("ip-budget"), "failures": sample("login-protection"), "tokens": sample("llm-tokens"),
		"awkward": policyFile(t, `routes: [{name: a, path: "/it's/{id}/请[1]/*", methods: [HEAD], hosts: ["*.example.com"],
			headers: [{name: X-Note, value: "it's $HOME"}, {name: Accept, present: false}, {name: X-Any, present: true}],
			limits: [{count: 1, period: 1h, mode: Shadow}, {count: 4, period: 1h, cost: {fixed: 2}}]}]`),
	} {
		t.Run(name, func(t *testing.T) {
			redis, _ := stillRedis(t)
			line := regexp.MustCompile(`curl .*`).FindString(start(t, path, "--redis", redis).greeting)
			command := exec.CommandContext(t.Context(), "sh", "-c", line)
			command.Env = append(command.Environ(), "no_proxy=*")
			out, err := command.Output()
			statuses := regexp.MustCompile(`(?m)^(?:HTTP/1.1 )?(\d{3})\b`).FindAllSubmatch(out, -1)
			if n := len(statuses); err != nil || n < 2 || string(statuses[n-1][1]) != "429" || string(statuses[n-2][1]) == "429" {
				t.Errorf("%s\ngave %v and:\n%s", line, err, out)
			}
		})
	}
}
