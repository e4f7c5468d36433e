package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/durationpb"
)

var sampleRoles = map[string]func(){"ingress": serveIngress, "llm": serveLLM, "grpc": serveGRPC, "hook": serveHook, "ledger": serveLedger}

// serveIngress passes requests on to the host that they name, adding to X-Forwarded-For. It answers /up itself.
func serveIngress() {
	http.HandleFunc("/up", func(http.ResponseWriter, *http.Request) {})
	http.Handle("/v1/", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: r.In.Host})
		r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
		r.SetXForwarded()
	}})
	serve(":8080", http.DefaultServeMux)
}

// serveLLM answers like a chat completion that uses all of max_tokens.
func serveLLM() {
	serve(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			MaxTokens int  `json:"max_tokens"`
			Stream    bool `json:"stream"`
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		usage := fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":0,"total_tokens":%d}}`, request.MaxTokens)
		if !request.Stream {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, usage)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		const delta = `{"choices":[{"delta":{"content":"word "}}],"usage":null}`
		for _, event := range []string{delta, delta, usage, "[DONE]"} {
			fmt.Fprintf(w, "data: %s\n\n", event)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(20 * time.Millisecond)
		}
	}))
}

// serveGRPC has the health service. Any other method takes a Duration, waits that long, and returns it.
func serveGRPC() {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var wait durationpb.Duration
		if err := stream.RecvMsg(&wait); err != nil {
			return err
		}
		time.Sleep(wait.AsDuration())
		return stream.SendMsg(&wait)
	}))
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", ":8080")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(server.Serve(listener))
}
