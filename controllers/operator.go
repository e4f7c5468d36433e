// Package controllers is the operator: it compiles policies into snapshots, reports
// their status, keeps Weir's credentials, and serves the admission webhooks.
package controllers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd/cluster"
	"weir.dev/weir/webhook"
)

// What the chart calls the operator's parts.
const (
	operatorName         = "weir-operator"
	webhookConfiguration = "weir"
	webhookPort          = 9443
	metricsAddress       = ":8080"
	healthAddress        = ":8081"
)

// Options configure the operator.
type Options struct {
	// Namespace is Weir's own.
	Namespace string
	Enforce   bool
	// CertificateLifetime applies to all certificates but the authority's.
	CertificateLifetime time.Duration
	// RedisSecret, if set, names a Secret to make with a password for Redis.
	RedisSecret string
	// Injection needs only the fields that describe the sidecar.
	Injection webhook.Config
	Log       *slog.Logger
}

// Run runs one replica until ctx ends. Every replica serves the webhooks and keeps
// the credentials; the leader alone writes snapshots and status.
func Run(ctx context.Context, api *rest.Config, options Options) error {
	credentials := newCredentials(options)
	mgr, err := newManager(api, options.Namespace, credentials)
	if err != nil {
		return fmt.Errorf("cannot start: %w", err)
	}
	view := &syncedView{View: cluster.NewView(options.Enforce), informers: mgr.GetCache(), log: options.Log, synced: make(chan struct{})}

	injection := options.Injection
	injection.Limiterd = net.JoinHostPort(cluster.LimiterdHost(options.Namespace), cluster.StreamPort)
	injection.Reader = mgr.GetAPIReader()
	injection.CABundle = credentials.bundle
	injection.Assignment = func(ctx context.Context, pod *corev1.Pod) (snapshot.Assignment, error) {
		if err := view.await(ctx); err != nil {
			return snapshot.Assignment{}, err
		}
		return view.Assignment(pod), nil
	}
	poller := newAckPoller(view, credentials, options)
	for path, hook := range map[string]http.Handler{
		"/inject":   webhook.NewInjector(injection),
		"/validate": webhook.NewValidator(mgr.GetAPIReader()),
		"/call":     newCallWebhook(poller, mgr.GetClient(), injection.Image),
	} {
		mgr.GetWebhookServer().Register(path, finishing(hook))
	}

	status := newStatusReconciler(mgr, view, poller, options)
	snapshots := &snapshotReconciler{client: mgr.GetClient(), namespace: options.Namespace, publish: status.setPlan}
	err = errors.Join(
		mgr.Add(view),
		registerMetrics(mgr),
		credentials.register(mgr),
		snapshots.register(ctx, mgr),
		status.register(mgr),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
		mgr.AddReadyzCheck("credentials", credentials.ready),
		mgr.AddReadyzCheck("view", func(r *http.Request) error { return view.await(r.Context()) }),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(api *rest.Config, namespace string, credentials *credentials) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	cached := cluster.CacheOptions(namespace)
	ours := cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", webhookConfiguration)}
	cached.ByObject[&admissionv1.MutatingWebhookConfiguration{}] = ours
	cached.ByObject[&admissionv1.ValidatingWebhookConfiguration{}] = ours
	cached.ByObject[&corev1.Service{}] = cache.ByObject{Transform: cluster.Transform(trimService)}
	cached.ByObject[&v1alpha1.RateLimitPolicy{}] = cache.ByObject{Transform: cluster.Transform(trimPolicy)}
	return manager.New(api, manager.Options{
		Scheme:                        scheme,
		Cache:                         cached,
		LeaderElection:                true,
		LeaderElectionID:              operatorName,
		LeaderElectionNamespace:       namespace,
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        healthAddress,
		Metrics:                       metrics.Options{BindAddress: metricsAddress},
		WebhookServer: ctrlwebhook.NewServer(ctrlwebhook.Options{Port: webhookPort, TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return credentials.webhook.get() }
		}}}),
	})
}

func trimPolicy(policy *v1alpha1.RateLimitPolicy) *v1alpha1.RateLimitPolicy {
	// kubectl keeps a second copy of the policy in an annotation.
	policy.Annotations, policy.ManagedFields = nil, nil
	return policy
}
