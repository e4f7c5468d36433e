//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"weir.dev/weir/test/e2e/traffic"
)

// It runs alone, and sends its requests from the node, as callers are reached through the API server.
func TestLimitsStayExactWithoutTheAPIServerAndTheOperator(t *testing.T) {
	needTheNode(t)
	const count = 500
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 2).create()
	// Under Deny, any request that is not counted shows as a 503.
	ns.apply(plainPolicy("shop", count, "1h", "failureMode: Deny", patient))
	ns.apply(strings.NewReplacer("metadata: {name: shop}", "metadata: {name: roomy}", "/limited", "/roomy").Replace(plainPolicy("shop", 1_000_000_000, "1h", "failureMode: Deny", patient)))
	ns.awaitRollouts()
	ns.awaitEnforced()
	pods, limited, roomy := shop.pods(), shop.podURLs("/limited"), shop.podURLs("/roomy")
	daemons := limiterdComponent.pods(t)
	operatorComponent.stop(t)
	thaw := freezeAPIServer(t)

	ns.expect(traffic.Run(t.Context(), traffic.Plan{URLs: limited, Count: count / 2, Workers: 16}), statuses{200: count / 2})
	loading, stop := context.WithTimeout(t.Context(), 3*time.Second)
	defer stop()
	ns.expectOnly(traffic.Run(loading, traffic.Plan{URLs: roomy, Workers: 16}), 200)

	t.Log("the sidecars give up their streams, and must come back with no one to review their tokens")
	resume := pauseContainers(t, daemons)
	awaitConnected(t, pods, false)
	resume()
	resumed := time.Now()
	awaitConnected(t, pods, true)
	t.Logf("they were back %s after limiterd", time.Since(resumed))
	ns.expect(traffic.Run(t.Context(), traffic.Plan{URLs: limited, Count: count, Workers: 16}), statuses{200: count / 2, 429: count / 2})
	thaw()
}

// awaitConnected waits until each pod's sidecar has a stream and counts, or until none has one.
func awaitConnected(t *testing.T, pods []corev1.Pod, connected bool) {
	t.Helper()
	want := map[bool][]string{true: {"connected 1", "degraded 0"}, false: {"connected 0"}}[connected]
	for _, pod := range pods {
		eventually(t, fmt.Sprint(pod.Name, " to have ", want), func() error {
			result := traffic.Run(t.Context(), traffic.Plan{URLs: []string{"http://" + net.JoinHostPort(pod.Status.PodIP, "15471") + "/metrics"}, Count: 1})
			for _, line := range want {
				if result.Failed > 0 || !strings.Contains(result.Replies[0].Body, "\nweir_sidecar_"+line+"\n") {
					return fmt.Errorf("got %+v", result)
				}
			}
			return nil
		})
	}
}
