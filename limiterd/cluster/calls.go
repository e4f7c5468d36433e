package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd"
)

// operatorHandler serves the port that only the operator's certificate opens.
func operatorHandler(server *limiterd.Server, view *View) http.Handler {
	mux := acksHandler(server)
	for verb, operation := range server.Operations() {
		mux.HandleFunc("POST /calls/{namespace}/"+verb, func(w http.ResponseWriter, r *http.Request) {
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

// rules returns the snapshots of a namespace.
func (v *View) rules(namespace string) snapshot.Assignment {
	v.mu.RLock()
	defer v.mu.RUnlock()
	rules := snapshot.Assignment{Disabled: v.disabled}
	for key, s := range v.services {
		if key.Namespace != namespace {
			continue
		}
		rules.Services = append(rules.Services, *s.Service)
	}
	slices.SortFunc(rules.Services, func(a, b snapshot.Service) int { return cmp.Compare(a.Name, b.Name) })
	return rules
}

// Forward passes a call to the limiterd at a pod's address. The client must hold the operator's certificate.
func Forward(ctx context.Context, client *http.Client, podIP, namespace string, call oncall.Call) (answer oncall.Answer, err error) {
	address := "https://" + net.JoinHostPort(podIP, AcksPort) + "/calls/" + url.PathEscape(namespace) + "/" + url.PathEscape(call.Verb)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(call.Input))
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
