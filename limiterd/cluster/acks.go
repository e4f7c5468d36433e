package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"

	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
)

const acksPath = "/acks"

// Acks is what one limiterd tells the operator.
type Acks struct {
	Sidecars []wire.Ack     `json:"sidecars"`
	Backlogs []wire.Backlog `json:"backlogs,omitempty"`
	// StoreFailing is set while this limiterd cannot use Redis.
	StoreFailing bool `json:"storeFailing,omitempty"`
}

func acksHandler(server *limiterd.Server) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+acksPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(Acks{Sidecars: server.Acks(), Backlogs: server.Backlogs(), StoreFailing: server.StoreError() != nil}) // The operator asks again.
	})
	return mux
}

// FetchAcks asks the limiterd at a pod's address. The client must hold the operator's certificate.
func FetchAcks(ctx context.Context, client *http.Client, podIP string) (acks Acks, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+net.JoinHostPort(podIP, AcksPort)+acksPath, nil)
	if err != nil {
		return acks, err
	}
	response, err := client.Do(request)
	if err != nil {
		return acks, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return acks, fmt.Errorf("%s answered %s", request.URL, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&acks)
	return acks, err
}
