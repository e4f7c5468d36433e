package controllers

import (
	"testing"
	"time"

	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/cluster"
)

func TestAnAcknowledgementOutlivesAMoveButNotAnOutage(t *testing.T) {
	pod, start := shopPod("pod"), time.Unix(1000, 0)
	says := func(digest string) cluster.Acks { return cluster.Acks{Sidecars: []wire.Ack{ackOf(pod, digest)}} }
	var state acks
	for _, step := range []struct {
		at      time.Duration
		answers []cluster.Acks
		want    string
		news    bool
	}{
		{0, []cluster.Acks{says("a")}, "a", true},
		{time.Second, []cluster.Acks{says("a")}, "a", false},
		{2 * time.Second, []cluster.Acks{{}}, "a", false},
		{3 * time.Second, []cluster.Acks{says("a"), says("b")}, "b", true},
		{3*time.Second + ackGrace - 1, nil, "b", false},
		{3*time.Second + ackGrace, nil, "", true},
		{time.Hour, nil, "", false},
	} {
		var changed map[string]bool
		state, changed = state.merge(step.answers, start.Add(step.at))
		if got := state.byPod[pod.UID].Digests["shop"]; got != step.want || changed["prod"] != step.news {
			t.Errorf("at %s got %q and the news %v, want %q and %t", step.at, got, changed, step.want, step.news)
		}
	}
}
