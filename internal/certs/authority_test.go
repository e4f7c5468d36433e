package certs

import (
	"crypto/x509"
	"testing"
	"time"
)

var (
	start  = time.Unix(1_800_000_000, 0)
	server = Identity{"limiterd.weir.svc", x509.ExtKeyUsageServerAuth}
)

const day = 24 * time.Hour

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	pair, err := NewAuthority(start)
	if err != nil {
		t.Fatal(err)
	}
	authority, err := LoadAuthority(pair)
	if err != nil {
		t.Fatal(err)
	}
	return authority
}

func issue(t *testing.T, authority *Authority, now time.Time) (Pair, *x509.Certificate) {
	t.Helper()
	pair, err := authority.Issue(server, now, 90*day)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := pair.Parse()
	if err != nil {
		t.Fatal(err)
	}
	return pair, parsed.Leaf
}

func TestWhenACertificateIsRenewed(t *testing.T) {
	authority := newAuthority(t)
	_, leaf := issue(t, authority, start)
	for name, test := range map[string]struct {
		authority     *Authority
		id            Identity
		age, lifetime time.Duration
		current       bool
	}{
		"new":                        {authority, server, 0, 90 * day, true},
		"seen by a slow clock":       {authority, server, -10 * time.Minute, 90 * day, true},
		"just short of a third":      {authority, server, 30*day - time.Second, 90 * day, true},
		"a third gone":               {authority, server, 30 * day, 90 * day, false},
		"a longer lifetime is set":   {authority, server, 30 * day, 900 * day, false},
		"a shorter lifetime is set":  {authority, server, day, 3 * day, false},
		"new, with a shorter one":    {authority, server, time.Second, 3 * day, true},
		"signed by another":          {newAuthority(t), server, 0, 90 * day, false},
		"for another name":           {authority, Identity{"other.weir.svc", server.Usage}, 0, 90 * day, false},
		"a server's, used as client": {authority, Identity{server.Name, x509.ExtKeyUsageClientAuth}, 0, 90 * day, false},
	} {
		if got := test.authority.Current(leaf, test.id, start.Add(test.age), test.lifetime); got != test.current {
			t.Errorf("%s: Current = %t, want %t", name, got, test.current)
		}
	}
}

func TestAnOldBundleTrustsLaterCertificates(t *testing.T) {
	authority := newAuthority(t)
	stamped := x509.NewCertPool()
	stamped.AppendCertsFromPEM(authority.Bundle)
	later := start.AddDate(20, 0, 0)
	_, leaf := issue(t, authority, later)
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: stamped, DNSName: server.Name, CurrentTime: later}); err != nil {
		t.Error(err)
	}
}

func TestOnlyAnAuthorityLoadsAsOne(t *testing.T) {
	leaf, _ := issue(t, newAuthority(t), start)
	for name, pair := range map[string]Pair{"a leaf": leaf, "nothing": {}} {
		if _, err := LoadAuthority(pair); err == nil {
			t.Errorf("%s loaded as an authority", name)
		}
	}
}
