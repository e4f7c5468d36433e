//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/test/e2e/traffic"
)

// caller is a pod with no sidecar that sends requests. The tests reach it
// through the API server, so they need no route to the cluster's own addresses.
type caller struct {
	ns  *namespace
	pod *corev1.Pod
}

// caller starts a caller, after any edits to its pod, and waits until it is ready.
func (n *namespace) caller(name string, edits ...func(*corev1.Pod)) *caller {
	n.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.name, Name: name, Labels: map[string]string{"weir.dev/inject": "disabled"}},
		Spec:       testPod("client", 9090),
	}
	for _, edit := range edits {
		edit(pod)
	}
	must(n.t, kube.Create(n.t.Context(), pod))
	n.awaitPod(pod)
	return &caller{n, pod}
}

// awaitPod waits until the pod is ready, and brings it up to date.
func (n *namespace) awaitPod(pod *corev1.Pod) {
	n.t.Helper()
	eventually(n.t, "pod "+pod.Name, func() error {
		if err := kube.Get(n.t.Context(), n.key(pod.Name), pod); err != nil {
			return err
		}
		if !cluster.Ready(pod) {
			return fmt.Errorf("it is not ready: %+v", pod.Status.Conditions)
		}
		return nil
	})
}

// send follows the plan to its end.
func (c *caller) send(plan traffic.Plan) traffic.Result {
	c.ns.t.Helper()
	return c.result(c.post(plan, "send"))
}

// get sends count requests, one after another, to the URLs in turn.
func (c *caller) get(count int, urls ...string) traffic.Result {
	c.ns.t.Helper()
	return c.send(traffic.Plan{URLs: urls, Count: count})
}

// start follows the plan in the background until stop is called.
func (c *caller) start(plan traffic.Plan) (stop func() traffic.Result) {
	c.ns.t.Helper()
	id := rand.Text()
	c.post(plan, "start", id)
	return func() traffic.Result {
		c.ns.t.Helper()
		return c.result(c.post(plan, "stop", id))
	}
}

// reach waits until the URL answers: a Service's routes lag a little behind its pods.
// The request that gets through is counted, so pick a path with no tight limit.
func (c *caller) reach(url string) {
	c.ns.t.Helper()
	eventually(c.ns.t, url, func() error {
		if result := c.get(1, url); result.Failed > 0 {
			return fmt.Errorf("%s", result.Errors)
		}
		return nil
	})
}

func (c *caller) post(plan traffic.Plan, path ...string) []byte {
	c.ns.t.Helper()
	body, err := json.Marshal(plan)
	must(c.ns.t, err)
	return c.postJSON(body, path...)
}

func (c *caller) postJSON(body []byte, path ...string) []byte {
	c.ns.t.Helper()
	ctx, cancel := context.WithTimeout(c.ns.t.Context(), patience)
	defer cancel()
	answer, err := clientset.CoreV1().RESTClient().Post().Namespace(c.ns.name).
		Resource("pods").Name(c.pod.Name + ":9090").SubResource("proxy").Suffix(path...).Body(body).DoRaw(ctx)
	must(c.ns.t, err)
	return answer
}

func (c *caller) result(answer []byte) (result traffic.Result) {
	c.ns.t.Helper()
	must(c.ns.t, json.Unmarshal(answer, &result))
	return result
}

// statuses counts replies by status.
type statuses = map[int]int

// expect fails the test unless the result has just these statuses, and no failed request.
func (n *namespace) expect(result traffic.Result, want statuses) {
	n.t.Helper()
	if !maps.Equal(result.Statuses, want) || result.Failed > 0 {
		n.t.Errorf("got statuses %v and %d failures %q, want %v", result.Statuses, result.Failed, result.Errors, want)
	}
}

// expectOnly is expect for a run of unknown length, which must not be empty.
func (n *namespace) expectOnly(result traffic.Result, status int) {
	n.t.Helper()
	n.expect(result, statuses{status: max(result.Statuses[status], 1)})
}
