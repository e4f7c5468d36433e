package controllers

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAnAdmissionOutlastsTheOperatorsStop(t *testing.T) {
	running, stop := context.WithCancel(t.Context())
	server := httptest.NewUnstartedServer(finishing(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stop()
		if _, bounded := r.Context().Deadline(); !bounded || r.Context().Err() != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})))
	// controller-runtime's server derives each request's context from the manager's in the same way.
	server.Config.BaseContext = func(net.Listener) context.Context { return running }
	server.Start()
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Error("the request's context ended with the operator, or has no deadline")
	}
}
