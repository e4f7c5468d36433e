package pod

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"weir.dev/weir/internal/nonblock"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/pod/stamp"
)

// The kubelet renews the token and the authorities in place, so each stream reads them afresh.

func (s Sidecar) dialLimiterd(ctx context.Context) (net.Conn, error) {
	path := filepath.Join(s.GivenDir, stamp.CABundleFile)
	bundle, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("%s holds no certificate, so Weir's annotations were taken off the pod; restart the pod", path)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Limiterd)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(s.Limiterd) // It has just been dialled.
	secure := tls.Client(nonblock.Wrap(conn), &tls.Config{ServerName: host, RootCAs: authorities, MinVersion: tls.VersionTLS13})
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

func (s Sidecar) hello() (wire.Hello, error) {
	token, err := os.ReadFile(filepath.Join(s.GivenDir, stamp.TokenFile))
	return wire.Hello{Token: string(token)}, err
}
