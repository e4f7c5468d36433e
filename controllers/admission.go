package controllers

import (
	"context"
	"net/http"
	"time"
)

// admissionTimeout is the chart's timeoutSeconds, after which the API server no longer waits.
const admissionTimeout = 10 * time.Second

// finishing lets a webhook's request run to its end while the operator stops. The library waits for such
// requests, but cancels their contexts first, which would refuse a pod or a policy during an upgrade.
func finishing(hook http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), admissionTimeout)
		defer cancel()
		hook.ServeHTTP(w, r.WithContext(ctx))
	})
}
