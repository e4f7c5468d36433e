package main

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"

	"weir.dev/weir/test/e2e/traffic"
)

// client runs plans: /send at once, or in the background between /start/ID and /stop/ID.
type client struct {
	mu   sync.Mutex
	stop map[string]func() traffic.Result
	// seen is of the sidecars that were played last.
	seen atomic.Pointer[traffic.Sightings]
}

func newClient() http.Handler {
	c := &client{stop: map[string]func() traffic.Result{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /send", withPlan(func(w http.ResponseWriter, r *http.Request, plan traffic.Plan) {
		_ = json.NewEncoder(w).Encode(traffic.Run(r.Context(), plan))
	}))
	mux.HandleFunc("POST /start/{id}", withPlan(c.start))
	mux.HandleFunc("POST /stop/{id}", c.finish)
	mux.HandleFunc("POST /sidecars", c.playSidecars)
	mux.HandleFunc("POST /sightings", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(c.seen.Load().All()) })
	return mux
}

// playSidecars keeps the streams for as long as the pod lives.
func (c *client) playSidecars(w http.ResponseWriter, r *http.Request) {
	var sidecars traffic.Sidecars
	if err := json.NewDecoder(r.Body).Decode(&sidecars); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	c.seen.Store(sidecars.Play())
}

func withPlan(handle func(http.ResponseWriter, *http.Request, traffic.Plan)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var plan traffic.Plan
		if err := json.NewDecoder(r.Body).Decode(&plan); err != nil || len(plan.URLs) == 0 {
			http.Error(w, "the body must be a plan with a URL", http.StatusBadRequest)
			return
		}
		handle(w, r, plan)
	}
}

func (c *client) start(_ http.ResponseWriter, r *http.Request, plan traffic.Plan) {
	ctx, cancel := context.WithCancel(context.Background())
	result := sync.OnceValue(func() traffic.Result { return traffic.Run(ctx, plan) })
	go result()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop[r.PathValue("id")] = func() traffic.Result {
		cancel()
		return result()
	}
}

func (c *client) finish(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	stop := c.stop[r.PathValue("id")]
	c.mu.Unlock()
	if stop == nil {
		http.NotFound(w, r)
		return
	}
	_ = json.NewEncoder(w).Encode(stop())
}
