package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
)

func serveApp(address string) {
	go func() { log.Fatal(serveTLS(":8443")) }()
	serve(address, http.HandlerFunc(answer))
}

func serveTLS(address string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("testapp", nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: address, Handler: http.HandlerFunc(answer), TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}}
	return server.ListenAndServeTLS("", "")
}

// answer serves every path. The query shapes the reply: status=401, delay=200ms,
// header=Name:value (any number) and body=TEXT. X-Pod and X-Peer name the two ends.
func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	query := r.URL.Query()
	if delay, err := time.ParseDuration(query.Get("delay")); err == nil {
		time.Sleep(delay)
	}
	w.Header().Set("X-Pod", os.Getenv("HOSTNAME"))
	w.Header().Set("X-Peer", r.RemoteAddr)
	for _, header := range query["header"] {
		name, value, _ := strings.Cut(header, ":")
		w.Header().Add(name, value)
	}
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	fmt.Fprint(w, cmp.Or(query.Get("body"), "ok\n"))
}
