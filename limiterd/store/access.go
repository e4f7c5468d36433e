package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// access is all that it takes to reach a Redis.
type access struct {
	url, username, password string
	ca, certificate, key    string
}

// readAccess lays the files of the mounted Secret, if there is one, over the other options.
func readAccess(options Options) (access, error) {
	a := access{url: options.URL, password: options.Password}
	if options.SecretDir == "" {
		return a, nil
	}
	found := false
	for name, value := range map[string]*string{
		"url": &a.url, "username": &a.username, "password": &a.password, "ca.crt": &a.ca, "tls.crt": &a.certificate, "tls.key": &a.key,
	} {
		text, err := os.ReadFile(filepath.Join(options.SecretDir, name))
		if err == nil {
			*value, found = strings.TrimRight(string(text), "\r\n"), true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return a, fmt.Errorf("cannot read the folder of Redis's secret: %w", err)
		}
	}
	switch {
	case !found:
		return a, fmt.Errorf("%s has none of the files url, username, password, ca.crt, tls.crt and tls.key: name the keys of Redis's Secret so", options.SecretDir)
	case a.url == "":
		return a, fmt.Errorf("%s has no file named url, and no other Redis URL was given: add one", options.SecretDir)
	}
	return a, nil
}

func (a access) locate() (location, error) {
	l, err := parseURL(a.url)
	if err != nil {
		return l, err
	}
	l.Username, l.Password = cmp.Or(a.username, l.Username), cmp.Or(a.password, l.Password)
	if !l.ownSentinelLogin {
		l.SentinelUsername, l.SentinelPassword = l.Username, l.Password
	}
	if l.TLSConfig == nil && a.ca+a.certificate+a.key != "" {
		return l, errors.New("a certificate is given for Redis, but its URL does not ask for TLS: start it with rediss")
	}
	if a.ca != "" {
		l.TLSConfig.RootCAs = x509.NewCertPool()
		if !l.TLSConfig.RootCAs.AppendCertsFromPEM([]byte(a.ca)) {
			return l, errors.New("ca.crt for Redis holds no certificate: it must be PEM, from -----BEGIN CERTIFICATE-----")
		}
	}
	if a.certificate+a.key != "" {
		pair, err := tls.X509KeyPair([]byte(a.certificate), []byte(a.key))
		if err != nil {
			return l, fmt.Errorf("tls.crt and tls.key for Redis must be a matching pair in PEM: %w", err)
		}
		l.TLSConfig.Certificates = []tls.Certificate{pair}
	}
	return l, nil
}
