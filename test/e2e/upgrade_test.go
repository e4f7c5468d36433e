//go:build e2e

package e2e

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/test/e2e/traffic"
	"weir.dev/weir/webhook"
)

// It upgrades Weir, so it runs alone.
func TestNoRequestFailsThroughUpgradesAndRenewals(t *testing.T) {
	// With Deny, a moment without limiterd shows as a 503.
	ns, shop, user := limitedShop(t, 1_000_000_000, "failureMode: Deny")
	limited := []string{shop.url("/limited")}
	appBefore := lives(shop.pods())
	loads := []func() traffic.Result{
		user.start(traffic.Plan{URLs: limited, Workers: 2, Pause: 10 * time.Millisecond}),
		user.start(traffic.Plan{URLs: limited, Pause: 20 * time.Millisecond, NewConnections: true}),
	}
	stopAdmitting := ns.keepAdmitting()

	t.Log("an upgrade rolls the operator")
	upgradeChart(t, "certificateLifetime=20s")
	operatorBefore := lives(operatorComponent.pods(t))
	var first *x509.Certificate
	eventually(t, "a short-lived certificate", func() error {
		if first = limiterdCertificate(t); time.Until(first.NotAfter) > time.Minute {
			return fmt.Errorf("limiterd's lasts until %s", first.NotAfter)
		}
		return nil
	})

	t.Log("limiterd is rolled")
	system(t).kubectl("rollout", "restart", limiterdComponent.deployment())
	system(t).awaitRollouts()
	own := client.MatchingLabels{"app.kubernetes.io/name": "weir"}
	ownBefore := lives(system(t).pods(own))

	t.Log("every certificate that Weir's pods started with expires")
	time.Sleep(time.Until(limiterdComponent.pods(t)[0].Status.StartTime.Add(23 * time.Second)))
	if renewed := limiterdCertificate(t); !renewed.NotAfter.After(time.Now()) || first.NotAfter.After(time.Now()) {
		t.Errorf("the first certificate ends at %s, and the latest at %s", first.NotAfter, renewed.NotAfter)
	}
	// A new pod needs new handshakes with the webhook and with limiterd.
	ns.kubectl("scale", "deployment/shop", "--replicas=2")
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "2/2")

	must(t, stopAdmitting())
	for _, stop := range loads {
		result := stop()
		t.Logf("%v in %s", result.Statuses, result.Took)
		ns.expectOnly(result, 200)
	}
	now := lives(append(shop.pods(), system(t).pods(own)...))
	for _, before := range []map[string]int32{appBefore, operatorBefore, ownBefore} {
		for container, restarts := range before {
			if after, lasts := now[container]; !lasts || after != restarts {
				t.Errorf("%s was replaced or restarted", container)
			}
		}
	}

	t.Log("enforce=false passes everything")
	ns.apply(plainPolicy("shop", 0, "1h"))
	ns.awaitEnforced()
	ns.expect(user.get(2, shop.podURLs("/limited")...), statuses{429: 2})
	appBefore = lives(shop.pods())
	must(t, installChart("enforce=false"))
	ns.awaitStatus("shop", v1alpha1.ReasonDisabled, "0/2", "enforce=true")
	ns.expect(user.get(10, shop.podURLs("/limited")...), statuses{200: 10})

	must(t, installChart())
	ns.awaitStatus("shop", v1alpha1.ReasonEnforced, "2/2")
	ns.expect(user.get(2, shop.podURLs("/limited")...), statuses{429: 2})
	if after := lives(shop.pods()); !maps.Equal(appBefore, after) {
		t.Errorf("the app's restarts went from %v to %v", appBefore, after)
	}
}

// keepAdmitting has the webhook inject trial pods until stop is called, which returns the failures.
func (n *namespace) keepAdmitting() (stop func() error) {
	ctx, cancel := context.WithCancel(n.t.Context())
	var (
		running sync.WaitGroup
		errs    []error
	)
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			pod, err := n.tryPod(nil)
			if err == nil && !webhook.Injected(pod) {
				err = errors.New("a pod was admitted without a sidecar")
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("at %s: %w", time.Now().Format(time.TimeOnly), err))
			}
		}
	})
	return func() error {
		cancel()
		running.Wait()
		return errors.Join(errs...)
	}
}

func limiterdCertificate(t *testing.T) *x509.Certificate {
	t.Helper()
	pair, err := cluster.SecretPair(limiterdSecret(t)).Parse()
	must(t, err)
	return pair.Leaf
}
