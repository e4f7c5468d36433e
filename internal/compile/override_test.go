package compile

import (
	"slices"
	"strings"
	"testing"
)

func overrideOf(when string) string { return "overrides: [{when: {" + when + "}, count: 9}], count:" }

func TestOverridesHoldPathsAndHostsAsRequestsGiveThem(t *testing.T) {
	for when, want := range map[string][]string{
		`path: [/Health/, //a//b, "/a%20b", /, bare]`: {"/health", "/a/b", "/a b", "/", "/bare"},
		`host: [Shop.Example.com., "[::1]"]`:          {"shop.example.com", "::1"},
	} {
		if got := edited(t, "count:", overrideOf(when)).Overrides[0].When[0].Values; !slices.Equal(got, want) {
			t.Errorf("%s compiled to %q, want %q", when, got, want)
		}
	}
}

func TestOverridesRefusePathsAndHostsThatNoRequestHas(t *testing.T) {
	for _, when := range []string{`path: [/a/*]`, `path: ["/{id}"]`, `path: ["/a?b"]`, `host: ["shop:8080"]`, `host: ["*.example.com"]`} {
		policy := policyOf(t, strings.Replace(base, "count:", overrideOf(when), 1))
		if errs := Validate(&policy); len(errs) != 1 {
			t.Errorf("%s gave %v, want one error", when, errs)
		}
	}
}
