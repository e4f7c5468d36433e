//go:build integration

package faults

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/test/redistest"
	"weir.dev/weir/test/rig"
)

func TestJobsAreShownReplayedAndDropped(t *testing.T) {
	var arrived atomic.Int64
	app := rig.App(t, func(http.ResponseWriter, *http.Request) { arrived.Add(1) })
	redis, r := redistest.Start(t, "maxmemory-policy allkeys-lru"), rig.New(t)
	r.Apply(rig.Policy("p", "routes: [{name: r, defer: {when: Always, delay: 1h}}]"))
	daemon := r.Daemon(store.Options{URL: redis.URL()})
	client := rig.NewClient(t, rig.HTTP1, r.Sidecar(app, daemon.Addr).Addr)
	if got := client.Post("/", "").StatusCode; got != http.StatusServiceUnavailable {
		t.Errorf("with a Redis that evicts, got %d", got)
	}
	redis.Do("CONFIG SET maxmemory-policy noeviction")
	var first, second struct{ ID string }
	for _, job := range []*struct{ ID string }{&first, &second} {
		if err := json.Unmarshal([]byte(client.Post("/?secret", "secret", "X-Key: secret").Text), job); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range [][3]string{{"jobs", "{}", first.ID}, {"job", `"` + first.ID + `"`, "X-Key"}, {"drop", `["` + first.ID + `"]`, first.ID}, {"replay", `["` + second.ID + `"]`, second.ID}} {
		answer, err := daemon.Operations()[c[0]](t.Context(), &limiterd.Scope{Namespace: "default"}, []byte(c[1]))
		if text := string(answer.Output); err != nil || !strings.Contains(text, c[2]) || strings.Contains(text, "secret") {
			t.Errorf("%s: got %s, %v", c[0], text, err)
		}
	}
	rig.Eventually(t, "one has arrived and none is left", func() bool { return arrived.Load() == 1 && len(daemon.Backlogs()) == 0 })
}
