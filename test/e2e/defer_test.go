//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"weir.dev/weir/test/e2e/traffic"
)

const hookBody = "\x00\r\n\r\n{\"é\": 1}"

// hooks is an app whose ledger knows all that it has received, and a caller of both.
type hooks struct {
	*app
	ledger *app
	sender *caller
}

func newHooks(t *testing.T, service string) hooks {
	ns := newNamespace(t, injected)
	ledger := ns.newApp("ledger", 1)
	ledger.deployment.Spec.Template.Labels["weir.dev/inject"] = "disabled"
	ledger.deployment.Spec.Template.Spec.Containers[0].Command = []string{"/testapp", "ledger"}
	h := hooks{ns.createAs("hook", service, 2), ledger.create(), ns.caller("sender")}
	h.sender.reach(h.ledger.url("/"))
	return h
}

// post sends one request for each of count paths, which the format makes from 0 on.
func (h hooks) post(format string, count int) traffic.Result {
	plan, pods := traffic.Plan{Method: http.MethodPost, Body: hookBody, Count: count, Workers: min(count, 16)}, h.podURLs("")
	for i := range count {
		plan.URLs = append(plan.URLs, pods[i%len(pods)]+fmt.Sprintf(format, i))
	}
	return h.sender.send(plan)
}

// await returns the deliveries by path, once there are that many paths with at least that many each.
func (h hooks) await(prefix string, paths, each int) (byPath map[string][]traffic.Delivery) {
	h.ns.t.Helper()
	eventually(h.ns.t, "deliveries to "+prefix, func() error {
		var all []traffic.Delivery
		if result := h.sender.get(1, h.ledger.url("/")); result.Failed > 0 || json.Unmarshal([]byte(result.Replies[0].Body), &all) != nil {
			return fmt.Errorf("the ledger gave %v", result.Errors)
		}
		byPath = map[string][]traffic.Delivery{}
		complete := 0
		for _, d := range all {
			if !strings.HasPrefix(d.Path, prefix) {
				continue
			}
			if byPath[d.Path] = append(byPath[d.Path], d); len(byPath[d.Path]) == each {
				complete++
			}
			if first := byPath[d.Path][0]; d.Body != hookBody || d.Key != first.Key || d.IP != h.sender.pod.Status.PodIP {
				h.ns.t.Fatalf("%+v arrived after %+v", d, first)
			}
		}
		if complete < paths {
			return fmt.Errorf("%d of %d have arrived", complete, paths)
		}
		return nil
	})
	return byPath
}

func (h hooks) awaitBacklog(policy, want string) {
	h.ns.t.Helper()
	eventually(h.ns.t, "the backlog in the status", func() error {
		if got := h.ns.kubectl("get", "wrl", policy, "--output=jsonpath={.status.deferred.pending}/{.status.deferred.failed}"); got != want {
			return fmt.Errorf("pending/failed is %s, want %s", got, want)
		}
		return nil
	})
}

func TestSampleDelayedRetry(t *testing.T) {
	t.Parallel()
	h := newHooks(t, "callbacks")
	ns := h.ns
	ns.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor")
	ns.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	ns.enforceSample("delayed-retry", "interval: 10s", "interval: 500ms") // Ten attempts would take a minute and a half.
	sent := time.Now()
	ns.expect(h.post("/callbacks/third%d?2", 1), statuses{202: 1})
	accepted := h.post("/callbacks/never%d?10", 2)
	ns.expect(accepted, statuses{202: 2})
	var ids [2]struct{ ID string }
	for i := range ids {
		must(t, json.Unmarshal([]byte(accepted.Replies[i].Body), &ids[i]))
	}

	h.await("/callbacks/never", 2, 10)
	h.awaitBacklog("delayed-retry", "/2")
	all := h.await("/callbacks/", 3, 3)
	if third := all["/callbacks/third0"]; len(third) != 3 || third[0].At.Sub(sent) < 5*time.Second || third[1].At.Sub(third[0].At) < 500*time.Millisecond || len(all["/callbacks/never0"]) != 10 {
		t.Errorf("requests sent at %v arrived as %+v", sent, all)
	}

	ns.weir("viewer", 0, ids[0].ID+`.*failed .* 10 +503`, "jobs", "list", "--failed")
	ns.weir("viewer", 0, `Idempotency-Key`, "jobs", "show", ids[0].ID)
	ns.weir("stranger", 1, "forbidden", "jobs", "list")
	ns.weir("viewer", 1, "needs the edit role", "jobs", "drop", ids[0].ID)
	ns.weir("editor", 0, "Done for 1 job", "jobs", "drop", ids[0].ID)
	ns.weir("editor", 0, "Done for 1 job", "jobs", "replay", ids[1].ID)
	h.await("/callbacks/never", 1, 11)
	expectPhrases(t, ns.awaitEvent("delayed-retry", "Dropped").Message, "editor dropped 1")

	t.Log("a request outlives its policy and every pod")
	ns.expect(h.post("/callbacks/orphan%d", 5), statuses{202: 5})
	ns.kubectl("scale", "deployment/callbacks", "--replicas=0")
	ns.kubectl("delete", "wrl", "delayed-retry")
	ns.awaitRollouts()
	ns.kubectl("scale", "deployment/callbacks", "--replicas=1")
	h.await("/callbacks/orphan", 5, 1)
}

func TestSampleAbsorbBursts(t *testing.T) {
	t.Parallel()
	const burst, perSecond = 1000, 50
	h := newHooks(t, "hooks")
	h.ns.enforceSample("absorb-bursts")
	sent := time.Now()
	if result := h.post("/hooks/%d", burst); result.Statuses[200]+result.Statuses[202] != burst || result.Statuses[202] == 0 {
		t.Fatalf("got %v %q", result.Statuses, result.Errors)
	}
	var times []time.Time
	for path, deliveries := range h.await("/hooks/", burst, 1) {
		if times = append(times, deliveries[0].At); len(deliveries) != 1 {
			t.Errorf("%s arrived %d times", path, len(deliveries))
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	for i, at := range times {
		if at.Sub(sent) < time.Duration(i/perSecond)*time.Second {
			t.Fatalf("request %d arrived after only %v", i, at.Sub(sent))
		}
	}
	t.Logf("the burst took %v to arrive", times[burst-1].Sub(sent))
}

// It kills Weir's own pods, so it runs alone.
func TestDeferredRequestsOutliveEveryPart(t *testing.T) {
	needTheNode(t)
	const total = 10_000
	h := newHooks(t, "hooks")
	policy := func(count int) string {
		return fmt.Sprintf(`{apiVersion: weir.dev/v1alpha1, kind: RateLimitPolicy, metadata: {name: hooks}, spec: {targetRefs: [{name: hooks}],
			routes: [{name: hooks, defer: {when: Always, interval: 1s}, limits: [{count: %d, period: 1s}]}]}}`, count)
	}
	h.ns.apply(policy(400))
	h.ns.awaitRollouts()
	h.ns.awaitEnforced()
	h.ns.expect(h.post("/%d", total), statuses{202: total})

	pods := h.pods()
	for i, containers := range [][]string{
		{pods[0].Status.InitContainerStatuses[0].ContainerID},
		{pods[1].Status.ContainerStatuses[0].ContainerID},
		{limiterdComponent.pods(t)[0].Status.ContainerStatuses[0].ContainerID, limiterdComponent.pods(t)[1].Status.ContainerStatuses[0].ContainerID},
		{redisComponent.pods(t)[0].Status.ContainerStatuses[0].ContainerID},
	} {
		if arrived := len(h.await("/", 1000*(i+1), 1)); arrived == total {
			t.Fatal("all had arrived before the kill")
		}
		for _, id := range containers {
			killContainer(t, id)
		}
	}
	h.ns.apply(policy(5000))
	repeats := -total
	for _, deliveries := range h.await("/", total, 1) {
		repeats += len(deliveries)
	}
	t.Logf("all arrived, with %d repeats", repeats)
	must(t, awaitWeir())
}
