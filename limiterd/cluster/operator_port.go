package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
)

const acksPath, callsPath = "/acks", "/calls/"

// Acks is what one limiterd tells the operator.
type Acks struct {
	Sidecars []wire.Ack     `json:"sidecars"`
	Backlogs []wire.Backlog `json:"backlogs,omitempty"`
	// StoreFailing is set while this limiterd cannot use Redis.
	StoreFailing bool `json:"storeFailing,omitempty"`
}

// operatorHandler serves the port that only the operator's certificate opens.
func operatorHandler(server *limiterd.Server, view *View) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+acksPath, func(w http.ResponseWriter, _ *http.Request) {
		acks := Acks{Sidecars: server.Acks(), Backlogs: server.Backlogs(), StoreFailing: server.StoreError() != nil}
		_ = json.NewEncoder(w).Encode(acks) // The operator asks again.
	})
	for verb, operation := range server.Operations() {
		mux.HandleFunc("POST "+callsPath+"{namespace}/"+verb, func(w http.ResponseWriter, r *http.Request) {
			input, err := io.ReadAll(r.Body)
			var answer oncall.Answer
			if namespace := r.PathValue("namespace"); err == nil {
				answer, err = operation(r.Context(), &limiterd.Scope{Namespace: namespace, Rules: view.rules(namespace)}, input)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusUnprocessableEntity)
				return
			}
			_ = json.NewEncoder(w).Encode(answer) // The operator reports a broken answer.
		})
	}
	return mux
}

// FetchAcks asks the limiterd at a pod's address. The client must hold the operator's certificate.
func FetchAcks(ctx context.Context, client *http.Client, podIP string) (Acks, error) {
	return ask[Acks](ctx, client, podIP, http.MethodGet, acksPath, "")
}

// Forward passes a call to the limiterd at a pod's address. The client must hold the operator's certificate.
func Forward(ctx context.Context, client *http.Client, podIP, namespace string, call oncall.Call) (oncall.Answer, error) {
	path := callsPath + url.PathEscape(namespace) + "/" + url.PathEscape(call.Verb)
	return ask[oncall.Answer](ctx, client, podIP, http.MethodPost, path, call.Input)
}

func ask[Answer Acks | oncall.Answer](ctx context.Context, client *http.Client, podIP, method, path, body string) (answer Answer, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+net.JoinHostPort(podIP, OperatorPort)+path, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := client.Do(request)
	if err != nil {
		return answer, fmt.Errorf("the operator cannot reach limiterd: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // Part of a reason is better than none.
		return answer, errors.New(strings.TrimSpace(string(reason)))
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
