package controllers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"weir.dev/weir/api/v1alpha1"
)

// The label is not "namespace", which Prometheus gives to the scraped pod's own.
var policyReady = prometheus.NewDesc("weir_policy_ready", "1 if the policy is in force; otherwise the reason says why not.",
	[]string{"policy_namespace", "policy", "reason"}, nil)

// policyMetrics reads the cache at each scrape, so a deleted policy leaves no series behind.
type policyMetrics struct {
	cache   client.Reader
	elected <-chan struct{}
}

func registerMetrics(mgr manager.Manager) error {
	return metrics.Registry.Register(policyMetrics{mgr.GetCache(), mgr.Elected()})
}

func (policyMetrics) Describe(out chan<- *prometheus.Desc) { out <- policyReady }

func (m policyMetrics) Collect(out chan<- prometheus.Metric) {
	select {
	case <-m.elected:
	default:
		return // Only the leader reports, so that each policy has one series.
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var policies v1alpha1.RateLimitPolicyList
	if err := m.cache.List(ctx, &policies, client.UnsafeDisableDeepCopy); err != nil {
		out <- prometheus.NewInvalidMetric(policyReady, err)
		return
	}
	for _, policy := range policies.Items {
		value, reason := 0.0, v1alpha1.ReasonPending
		if ready := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
			reason = ready.Reason
			if ready.Status == metav1.ConditionTrue {
				value = 1
			}
		}
		out <- prometheus.MustNewConstMetric(policyReady, prometheus.GaugeValue, value, policy.Namespace, policy.Name, reason)
	}
}
