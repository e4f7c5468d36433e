package stamp

import (
	"reflect"
	"strings"
	"testing"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/pod/probe"
)

func TestSettingsHoldNothingThatTheKubeletExpands(t *testing.T) {
	want := Settings{Probes: map[string]probe.Probe{"app/livenessProbe": {Path: `/$(HOME)/$$/\$`}}}
	text := want.Encode()
	got, err := DecodeSettings(text)
	if strings.Contains(text, "$") || err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s decodes to %+v (%v)", text, got, err)
	}
}

func TestDamagedAssignmentIsAnErrorAndNotAnEmptyOne(t *testing.T) {
	whole := EncodeAssignment(snapshot.Assignment{Services: []snapshot.Service{{Name: "shop"}}})
	for _, text := range []string{"", "null", whole[:len(whole)/2]} {
		if got, err := DecodeAssignment(text); err == nil || got != nil {
			t.Errorf("%q decodes to %+v (%v)", text, got, err)
		}
	}
}
