package dryrun_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"weir.dev/weir/internal/dryrun"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/test/rig"
)

// simulate replays one request for each status, all at one instant, against the limits.
func simulate(t *testing.T, limits string, statuses ...int) *dryrun.Report {
	t.Helper()
	return simulateRoute(t, "limits: ["+limits+"]", statuses...)
}

func simulateRoute(t *testing.T, fields string, statuses ...int) *dryrun.Report {
	t.Helper()
	var log strings.Builder
	for _, status := range statuses {
		fmt.Fprintf(&log, "10.0.0.1 - - [03/Jan/2020:03:00:00 +0000] \"GET / HTTP/1.1\" %d 1\n", status)
	}
	services := rig.Compile(t, rig.Policy("p", "routes: [{name: r, "+fields+"}]"))
	report, err := dryrun.Simulate(t.Context(), dryrun.Table(services[0], snapshot.Port{}), strings.NewReader(log.String()), func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestLimitsThatNameOneCounterAllTakeTheHighestCost(t *testing.T) {
	const limits = `{name: tight, keyType: Key, key: k, count: 7, period: 1h},
		{name: dear, keyType: Key, key: k, count: 100, period: 1h, cost: {fixed: 3}}`
	if got := simulate(t, limits, 200, 200, 200).Refused; got != 1 {
		t.Errorf("%d requests are refused, want only the third, as 9 is over 7", got)
	}
}

func TestOnlyListedStatusesSpendAndAnyMayHaveAGRPCCode(t *testing.T) {
	for outcomes, want := range map[string]int{"401": 1, "5xx": 0, "grpc-16": 3} {
		if got := simulate(t, "{count: 1, period: 1h, countOnly: ["+outcomes+"]}", 200, 200, 401, 200).Refused; got != want {
			t.Errorf("with countOnly %s, %d requests are refused, want %d", outcomes, got, want)
		}
	}
}

func TestEachDepartureOfALimitIsNoted(t *testing.T) {
	if notes := simulate(t, "{count: 1, period: 1h, scope: Pod, cost: {fromResponse: header.Cost}}", 200).Notes; len(notes) != 2 {
		t.Errorf("got %q, want a note on the scope and one on the cost", notes)
	}
}

func TestARouteThatDefersIsNoted(t *testing.T) {
	if notes := simulateRoute(t, "defer: {when: OverLimit}, limits: [{count: 1, period: 1h}]", 200).Notes; len(notes) != 1 || !strings.Contains(notes[0], "defer") {
		t.Errorf("got %q", notes)
	}
}

func TestTokenIsReadWithOrWithoutPadding(t *testing.T) {
	const claims = `{"sub":"ann"}`
	for _, encoding := range []*base64.Encoding{base64.RawURLEncoding, base64.URLEncoding} {
		token := "e30." + encoding.EncodeToString([]byte(claims)) + ".e30"
		if got := (dryrun.Facts{}).Claims(nil, []byte(token)); got != claims {
			t.Errorf("%s has the claims %q", token, got)
		}
	}
}
