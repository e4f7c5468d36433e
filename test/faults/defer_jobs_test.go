//go:build integration

package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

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
	redis.Do("CONFIG SET maxmemory 1")
	if got := client.Post("/", "").StatusCode; got != http.StatusServiceUnavailable {
		t.Errorf("with a full Redis, got %d", got)
	}
	redis.Do("CONFIG SET maxmemory 0")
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

func TestRequestsAreDeferredOnAClusterForTheirOwnServiceAndNotWhileItIsDown(t *testing.T) {
	var own, foreign atomic.Int64
	node, r := redistest.StartCluster(t, 1)[0], rig.New(t)
	policy := rig.Policy("p", "routes: [{name: r, defer: {when: Always}}]")
	r.Apply(policy, strings.NewReplacer("name: p}", "name: q}", "name: app", "name: other").Replace(policy))
	daemon := r.Daemon(store.Options{URL: "redis+cluster://" + node.Addr})
	r.SidecarOf("default/other", rig.App(t, func(http.ResponseWriter, *http.Request) { foreign.Add(1) }), daemon.Addr)
	client := rig.NewClient(t, rig.HTTP1, r.Sidecar(rig.App(t, func(http.ResponseWriter, *http.Request) { own.Add(1) }), daemon.Addr).Addr)
	for range 100 {
		// A delivery has this header too, but it is not what makes one.
		if got := client.Post("/", "x", "Idempotency-Key: mine").StatusCode; got != http.StatusAccepted {
			t.Fatalf("got %d", got)
		}
	}
	rig.Eventually(t, "all have arrived", func() bool { return own.Load() >= 100 && len(daemon.Backlogs()) == 0 })
	node.Kill()
	if got := client.Post("/", "x").StatusCode; got != http.StatusServiceUnavailable || own.Load() != 100 || foreign.Load() != 0 {
		t.Errorf("with Redis down, got %d; the Service got %d requests and another %d", got, own.Load(), foreign.Load())
	}
}

// These are the keys of a queue as users have them in Redis, with one job due and one failed.
func TestQueueOfVersion1Opens(t *testing.T) {
	const (
		queue, stem = "app/p/r", "weir:1:{default}:queue:app/p/r:"
		due, failed = "00000000000000000000000000000001", "00000000000000000000000000000002"
		record      = `1 {"peer":"10.0.0.7","port":80,"retry":{"attempts":3,"interval":1000000000}}` + "\nPUT /a HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\n!"
	)
	server, arrived := redistest.Start(t), make(chan string, 2)
	client, ctx, state := redis.NewClient(&redis.Options{Addr: server.Addr}), t.Context(), fmt.Sprintf("1 1 %d 500 1000", len(record))
	defer client.Close()
	client.HSet(ctx, "weir:1:{default}:queues", queue, "null")
	client.HSet(ctx, stem+"records", due, record, failed, record)
	client.HSet(ctx, stem+"states", due, state, failed, state, "#bytes", 2*len(record))
	client.ZAdd(ctx, stem+"pending", redis.Z{Score: 1000, Member: due})
	client.ZAdd(ctx, stem+"failed", redis.Z{Score: float64(time.Now().UnixMilli()), Member: failed})

	r := rig.New(t)
	daemon := r.Daemon(store.Options{URL: server.URL()})
	r.Sidecar(rig.App(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrived <- r.Method + " " + r.URL.Path + " " + string(body)
	}), daemon.Addr)
	rig.Eventually(t, "only the failed job is left", func() bool {
		left := daemon.Backlogs()
		return len(left) == 1 && left[0].Pending == 0 && left[0].Failed == 1 && left[0].Bytes == int64(len(record))
	})
	if got := <-arrived; got != "PUT /a !" {
		t.Errorf("the app got %q", got)
	}
}
