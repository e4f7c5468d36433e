package decide_test

import (
	"log/slog"
	"testing"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
	"weir.dev/weir/test/rig"
)

func TestAdmittingAPlainRequestAllocatesNothing(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	d := decide.New(quota.New(log), nil, nil, log)
	policy := rig.Policy("p", "routes: [{name: r, limits: [{count: 1000, period: 1h, scope: Pod, by: [header.K]}]}]")
	d.Assign(&snapshot.Assignment{Services: rig.Compile(t, policy)})
	e := d.Begin()
	defer e.Release()
	e.Method, e.Target, e.Fields = []byte("GET"), []byte("/"), []match.Field{{Name: []byte("K"), Value: []byte("a")}}
	if n := testing.AllocsPerRun(100, func() {
		e.Lines = e.Lines[:0]
		if !e.Admit(80, nil) || len(e.Lines) == 0 {
			t.Fatalf("the request got %d, with the lines %q", e.Status, e.Lines)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
