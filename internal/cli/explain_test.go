package cli

import (
	"strings"
	"testing"

	"weir.dev/weir/internal/dryrun"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/test/rig"
)

func matchAgainst(t *testing.T, routes string, request described) *matched {
	t.Helper()
	m, err := request.match("/", rig.Compile(t, rig.Policy("p", "routes: ["+routes+"]")), dryrun.Facts{})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestExplainSaysWhenARequestIsDeferred(t *testing.T) {
	const grpc = "Content-Type: application/grpc"
	for _, c := range []struct {
		when, limit, header string
		code                wire.Code
		want                string
	}{
		{"Always", "count: 1", "A: b", wire.Fits, "deferred by route r, and"},
		{"Always", "count: 1", grpc, wire.Fits, "refused, as route r"},
		{"Always", "count: 1, by: [query.k], onMissing: Refuse", "A: b", wire.Fits, "refused by l"},
		{"OverLimit", "count: 1", "A: b", wire.Fits, "passes"},
		{"OverLimit", "count: 1", "A: b", wire.Over, "deferred by route r, until there is room in l"},
		{"OverLimit", "count: 1", "A: b", wire.Banned, "refused by l"},
		{"OverLimit", "count: 0", "A: b", wire.Over, "refused by l"},
		{"OverLimit", "count: 1", grpc, wire.Over, "refused by l"},
	} {
		m := matchAgainst(t, "{name: r, defer: {when: "+c.when+"}, limits: [{name: l, period: 1h, "+c.limit+"}]}", described{headers: []string{c.header}})
		got := explain(m, []wire.Answer{{Code: c.code, Wait: 1}})
		if !strings.HasPrefix(got.Verdict, c.want) || got.Deferred != strings.HasPrefix(c.want, "deferred") || got.Refused != strings.HasPrefix(c.want, "refused") {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestExplainAsksForTheHighestCostOfACounter(t *testing.T) {
	m := matchAgainst(t, `{name: r, limits: [{name: tight, keyType: Key, key: k, count: 2, period: 1h},
		{name: dear, keyType: Key, key: k, count: 100, period: 1h, cost: {fixed: 3}}]}`, described{})
	if counters := countersOf(m.asks); counters[0].Cost != 3 || counters[1].Cost != 3 {
		t.Errorf("asked for %+v", counters)
	}
	if got := explain(m, nil).Verdict; got != "refused by tight" {
		t.Errorf("got %q, though 3 never fit in 2", got)
	}
}

func TestADescribedBodyIsJSONOrAForm(t *testing.T) {
	const routes = "{name: r, limits: [{by: [body.user], count: 1, period: 1h}]}"
	fromJSON := matchAgainst(t, routes, described{body: `{"user": "ann"}`}).asks[0].Key
	fromForm := matchAgainst(t, routes, described{body: "user=ann"}).asks[0].Key
	if fromJSON.Missing || fromForm.Hash != fromJSON.Hash {
		t.Errorf("JSON gave %+v, and a form %+v", fromJSON, fromForm)
	}
}
