// Testapp is both the app and the client of the cluster tests.
//
//	testapp app [ADDRESS]   serves HTTP/1 and cleartext HTTP/2 on ADDRESS (:8080), and TLS on :8443
//	testapp client          sends the traffic that the tests ask for on :9090
//	testapp ROLE            plays ingress, llm, grpc, hook or ledger on :8080, for the samples
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "client":
		serve(":9090", newClient())
	case len(args) == 1 && args[0] == "app":
		serveApp(":8080")
	case len(args) == 2 && args[0] == "app":
		serveApp(args[1])
	case len(args) == 1 && sampleRoles[args[0]] != nil:
		sampleRoles[args[0]]()
	default:
		log.Fatal("usage: testapp app [ADDRESS] | testapp client | testapp ROLE")
	}
}

// serve answers until SIGTERM, then lets the requests in flight finish.
func serve(address string, handler http.Handler) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{Addr: address, Handler: handler, Protocols: &protocols}
	go func() {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-ctx.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
}
