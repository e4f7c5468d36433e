package controllers

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"weir.dev/weir/internal/certs"
	"weir.dev/weir/limiterd/cluster"
)

const (
	authoritySecret = "weir-ca"
	// credentialsInterval is how often the Secrets are read. They are not watched,
	// so that the operator needs no right to list Secrets.
	credentialsInterval = 5 * time.Second
)

type secretData = map[string][]byte

// credentials keeps the authority, limiterd's certificate, the webhooks' caBundle and Redis's
// password. Every replica makes the same pass; the API server picks one writer where they race.
type credentials struct {
	options Options
	reader  client.Reader
	writer  client.Writer
	// lastSeen lets a deleted Secret come back as it was, since running pods depend on its content.
	lastSeen map[string]secretData

	authority atomic.Pointer[certs.Authority]
	complete  atomic.Bool
	// Each replica signs these for itself, so their keys are stored nowhere.
	webhook, poller ownCertificate
}

func newCredentials(options Options) *credentials {
	c := &credentials{options: options, lastSeen: map[string]secretData{}}
	host := operatorName + "." + options.Namespace + ".svc"
	c.webhook = ownCertificate{issuer: c, id: certs.Identity{Name: host, Usage: x509.ExtKeyUsageServerAuth}}
	c.poller = ownCertificate{issuer: c, id: certs.Identity{Name: host, Usage: x509.ExtKeyUsageClientAuth}}
	return c
}

func (c *credentials) register(mgr manager.Manager) error {
	c.reader, c.writer = mgr.GetAPIReader(), mgr.GetClient()
	pass := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	return builder.ControllerManagedBy(mgr).Named("credentials").
		WithOptions(controller.Options{
			NeedLeaderElection: new(false),
			RateLimiter:        workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, credentialsInterval),
		}).
		Watches(&admissionv1.MutatingWebhookConfiguration{}, pass).
		Watches(&admissionv1.ValidatingWebhookConfiguration{}, pass).
		// The first pass does not wait for a webhook configuration to exist.
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			queue.Add(reconcile.Request{})
			return nil
		})).
		Complete(c)
}

// Reconcile makes one pass over all credentials.
func (c *credentials) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	for _, step := range []func(context.Context) error{c.keepAuthority, c.keepBundles, c.keepLimiterdCertificate, c.keepRedisPassword} {
		if err := retry.OnError(retry.DefaultRetry, lostRace, func() error { return step(ctx) }); err != nil {
			return reconcile.Result{}, err
		}
	}
	c.complete.Store(true)
	return reconcile.Result{RequeueAfter: credentialsInterval}, nil
}

func (c *credentials) keepAuthority(ctx context.Context) error {
	data, err := c.keepSecret(ctx, authoritySecret, corev1.SecretTypeTLS, func() (secretData, error) {
		pair, err := certs.NewAuthority(time.Now())
		return secretData{corev1.TLSCertKey: pair.Certificate, corev1.TLSPrivateKeyKey: pair.Key}, err
	})
	if err != nil {
		return err
	}
	authority, err := certs.LoadAuthority(cluster.SecretPair(data))
	if err != nil {
		return fmt.Errorf("cannot use Secret %s: %w; restore it, or delete it", authoritySecret, err)
	}
	c.lastSeen[authoritySecret] = data
	c.authority.Store(authority)
	return nil
}

func (c *credentials) keepRedisPassword(ctx context.Context) error {
	name := c.options.RedisSecret
	if name == "" {
		return nil
	}
	data, err := c.keepSecret(ctx, name, corev1.SecretTypeOpaque, func() (secretData, error) {
		return secretData{"password": []byte(rand.Text())}, nil
	})
	if err == nil {
		c.lastSeen[name] = data
	}
	return err
}

// keepSecret returns a Secret's content, and makes the Secret if it is missing.
func (c *credentials) keepSecret(ctx context.Context, name string, kind corev1.SecretType, generate func() (secretData, error)) (secretData, error) {
	secret := c.newSecret(name, kind)
	err := c.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if !apierrors.IsNotFound(err) {
		return secret.Data, err
	}
	secret.Data = c.lastSeen[name]
	if secret.Data == nil {
		if secret.Data, err = generate(); err != nil {
			return nil, err
		}
	}
	ctrllog.FromContext(ctx).Info("creating a Secret", "secret", name)
	return secret.Data, c.writer.Create(ctx, secret)
}

func (c *credentials) newSecret(name string, kind corev1.SecretType) *corev1.Secret {
	return &corev1.Secret{Type: kind, ObjectMeta: metav1.ObjectMeta{
		Namespace: c.options.Namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/name": "weir"},
	}}
}

func (c *credentials) keepLimiterdCertificate(ctx context.Context) error {
	secret := c.newSecret(cluster.CertificateSecret, corev1.SecretTypeTLS)
	if err := c.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	authority, now := c.authority.Load(), time.Now()
	id := certs.Identity{Name: cluster.LimiterdHost(c.options.Namespace), Usage: x509.ExtKeyUsageServerAuth}
	if stored, err := cluster.SecretPair(secret.Data).Parse(); err == nil &&
		authority.Current(stored.Leaf, id, now, c.options.CertificateLifetime) && bytes.Equal(secret.Data[cluster.AuthorityKey], authority.Bundle) {
		return nil
	}
	pair, err := authority.Issue(id, now, c.options.CertificateLifetime)
	if err != nil {
		return err
	}
	ctrllog.FromContext(ctx).Info("issuing limiterd's certificate")
	secret.Data = secretData{corev1.TLSCertKey: pair.Certificate, corev1.TLSPrivateKeyKey: pair.Key, cluster.AuthorityKey: authority.Bundle}
	if secret.ResourceVersion == "" {
		return c.writer.Create(ctx, secret)
	}
	return c.writer.Update(ctx, secret)
}

var errNoCredentials = errors.New("the operator has not loaded its credentials yet")

func (c *credentials) ready(*http.Request) error {
	if !c.complete.Load() {
		return errNoCredentials
	}
	return nil
}

func (c *credentials) bundle() ([]byte, error) {
	authority := c.authority.Load()
	if authority == nil {
		return nil, errNoCredentials
	}
	return authority.Bundle, nil
}
