// Package certs is Weir's private certificate authority. A sidecar trusts the
// authority that was stamped on its pod for as long as the pod lives, so the
// authority never changes by itself; only the certificates that it signs do.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

const (
	authorityYears = 100
	// backdate lets a node whose clock is behind accept a new certificate.
	backdate = time.Hour
)

// Pair is a certificate and its private key, in PEM.
type Pair struct {
	Certificate, Key []byte
}

// Parse readies the pair for use in TLS.
func (p Pair) Parse() (*tls.Certificate, error) {
	parsed, err := tls.X509KeyPair(p.Certificate, p.Key)
	if err != nil {
		return nil, err
	}
	return &parsed, nil
}

// Identity is what a certificate proves: one name, as a server or as a client.
type Identity struct {
	Name  string
	Usage x509.ExtKeyUsage
}

// Authority signs certificates.
type Authority struct {
	// Bundle is the authority's certificate in PEM, and Pool holds it alone.
	Bundle []byte
	Pool   *x509.CertPool
	signer *tls.Certificate
}

// NewAuthority makes the pair of a new authority.
func NewAuthority(now time.Time) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Weir"},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(authorityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
}

// LoadAuthority reads an authority's pair.
func LoadAuthority(pair Pair) (*Authority, error) {
	signer, err := pair.Parse()
	if err != nil {
		return nil, err
	}
	if !signer.Leaf.IsCA {
		return nil, errors.New("the certificate is not that of an authority")
	}
	pool := x509.NewCertPool()
	pool.AddCert(signer.Leaf)
	return &Authority{Bundle: pair.Certificate, Pool: pool, signer: signer}, nil
}

// Issue makes a pair for the identity, with a new key.
func (a *Authority) Issue(id Identity, now time.Time, lifetime time.Duration) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:     pkix.Name{OrganizationalUnit: []string{"Weir"}},
		DNSNames:    []string{id.Name},
		NotBefore:   now.Add(-backdate),
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{id.Usage},
	}, a.signer)
}

// Current reports whether the certificate proves the identity under this authority and
// is not due for renewal. It falls due after a third of its own lifetime or of the given
// one, which leaves the other two thirds for an outage of the operator.
func (a *Authority) Current(leaf *x509.Certificate, id Identity, now time.Time, lifetime time.Duration) bool {
	issued := leaf.NotBefore.Add(backdate)
	if now.Sub(issued) >= min(lifetime, leaf.NotAfter.Sub(issued))/3 {
		return false
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: a.Pool, DNSName: id.Name, KeyUsages: []x509.ExtKeyUsage{id.Usage}, CurrentTime: now})
	return err == nil
}

// sign certifies a new key. With no signer the certificate signs itself.
func sign(template *x509.Certificate, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, nil
}
