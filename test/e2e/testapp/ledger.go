package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"time"

	"weir.dev/weir/test/e2e/traffic"
)

// serveHook passes each request to the Service "ledger", so that what it received outlives its pod.
func serveHook() {
	serve(":8080", &httputil.ReverseProxy{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: "ledger"})
		r.SetXForwarded()
	}})
}

// serveLedger records each POST, and fails as many for a path as its query says. A GET returns the record.
func serveLedger() {
	var mu sync.Mutex
	deliveries, attempts := []traffic.Delivery{}, map[string]int{}
	serve(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if r.Method != http.MethodPost || err != nil {
			_ = json.NewEncoder(w).Encode(deliveries)
			return
		}
		deliveries = append(deliveries, traffic.Delivery{
			At: time.Now(), Path: r.URL.Path, Key: r.Header.Get("Idempotency-Key"), Body: string(body), IP: r.Header.Get("X-Forwarded-For"),
		})
		attempts[r.URL.Path]++
		if failures, _ := strconv.Atoi(r.URL.RawQuery); attempts[r.URL.Path] <= failures {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
}
