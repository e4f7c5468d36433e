package controllers

import (
	"crypto/tls"
	"sync"
	"time"

	"weir.dev/weir/internal/certs"
)

// ownCertificate is one that a replica signs for itself. It is renewed when a handshake finds it due.
type ownCertificate struct {
	issuer *credentials
	id     certs.Identity

	mu      sync.Mutex
	current *tls.Certificate
}

func (o *ownCertificate) get() (*tls.Certificate, error) {
	authority, now, lifetime := o.issuer.authority.Load(), time.Now(), o.issuer.options.CertificateLifetime
	if authority == nil {
		return nil, errNoCredentials
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current != nil && authority.Current(o.current.Leaf, o.id, now, lifetime) {
		return o.current, nil
	}
	pair, err := authority.Issue(o.id, now, lifetime)
	if err != nil {
		return nil, err
	}
	o.current, err = pair.Parse()
	return o.current, err
}
