package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"weir.dev/weir/internal/certs"
)

// SecretPair returns the certificate and key of a TLS Secret.
func SecretPair(data map[string][]byte) certs.Pair {
	return certs.Pair{Certificate: data[corev1.TLSCertKey], Key: data[corev1.TLSPrivateKeyKey]}
}

// certificate follows the Secret in which the operator renews limiterd's certificate. It is
// watched and not mounted: the kubelet takes a minute or more to bring a mounted one up to date.
type certificate struct {
	forSidecars, forOperator atomic.Pointer[tls.Config]
}

// watchCertificate returns once there is a certificate to serve.
func watchCertificate(ctx context.Context, informers cache.Informers, log *slog.Logger) (*certificate, error) {
	c := &certificate{}
	loaded := make(chan struct{})
	announce := sync.OnceFunc(func() { close(loaded) })
	err := watch(ctx, informers, &corev1.Secret{}, func(_ types.NamespacedName, secret *corev1.Secret) {
		if secret == nil {
			return
		}
		if err := c.load(secret); err != nil {
			log.Error("ignoring a bad certificate until the operator replaces it", "secret", secret.Name, "error", err)
			return
		}
		announce()
	})
	if err != nil {
		return nil, err
	}
	if c.forOperator.Load() == nil {
		log.Info("waiting for the operator to issue a certificate", "secret", CertificateSecret)
	}
	select {
	case <-loaded:
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *certificate) load(secret *corev1.Secret) error {
	pair, err := SecretPair(secret.Data).Parse()
	if err != nil {
		return err
	}
	open := &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*pair}}
	// The authority gives a client certificate to the operator alone.
	mutual := open.Clone()
	mutual.ClientAuth, mutual.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	mutual.ClientCAs.AppendCertsFromPEM(secret.Data[AuthorityKey])
	c.forSidecars.Store(open)
	c.forOperator.Store(mutual)
	return nil
}

// latest returns a configuration under which each handshake uses the current one.
func latest(current *atomic.Pointer[tls.Config]) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil }}
}
