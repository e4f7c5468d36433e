package limiterd

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"weir.dev/weir/internal/wire"
)

type metrics struct {
	batchSeconds    prometheus.Histogram
	charges, failed prometheus.Counter
}

func newMetrics() metrics {
	return metrics{
		batchSeconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_limiterd_batch_seconds", Help: "Time that a batch spent waiting for the store and in it.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 13),
		}),
		charges: prometheus.NewCounter(prometheus.CounterOpts{Name: "weir_limiterd_charges_total", Help: "Charges that the store decided."}),
		failed:  prometheus.NewCounter(prometheus.CounterOpts{Name: "weir_limiterd_failed_batches_total", Help: "Batches that the store did not answer."}),
	}
}

func (m *metrics) observe(reply *wire.Reply, took time.Duration) {
	m.batchSeconds.Observe(took.Seconds())
	if reply.Failed {
		m.failed.Inc()
	} else {
		m.charges.Add(float64(len(reply.Answers)))
	}
}

// Collectors returns the server's metrics.
func (s *Server) Collectors() []prometheus.Collector {
	return []prometheus.Collector{
		s.metrics.batchSeconds, s.metrics.charges, s.metrics.failed, backlogMetrics{s},
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_limiterd_sidecars", Help: "Connected sidecars."},
			func() float64 { return float64(len(s.Acks())) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_limiterd_store_up", Help: "1 while the store takes writes; at 0 limits are degraded."},
			func() float64 {
				if s.StoreError() != nil {
					return 0
				}
				return 1
			}),
	}
}

// backlogMetrics are the same on each replica that sees the namespace: take their maximum, not their sum.
type backlogMetrics struct{ server *Server }

var (
	queueLabels  = []string{"target_namespace", "target_service", "policy", "route"}
	pendingGauge = prometheus.NewDesc("weir_deferred_pending", "Deferred requests that are yet to be delivered.", queueLabels, nil)
	failedGauge  = prometheus.NewDesc("weir_deferred_failed", "Deferred requests that have used all their attempts.", queueLabels, nil)
	bytesGauge   = prometheus.NewDesc("weir_deferred_bytes", "Size of the pending and failed requests.", queueLabels, nil)
	overdueGauge = prometheus.NewDesc("weir_deferred_overdue_seconds", "How long the first request in line has been due.", queueLabels, nil)
)

func (backlogMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{pendingGauge, failedGauge, bytesGauge, overdueGauge} {
		out <- gauge
	}
}

func (m backlogMetrics) Collect(out chan<- prometheus.Metric) {
	for _, b := range m.server.Backlogs() {
		service, policy, route := b.Queue.Names()
		for gauge, value := range map[*prometheus.Desc]float64{
			pendingGauge: float64(b.Pending), failedGauge: float64(b.Failed), bytesGauge: float64(b.Bytes), overdueGauge: b.Overdue.Seconds(),
		} {
			out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, b.Namespace, service, policy, route)
		}
	}
}
