package token

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"weir.dev/weir/internal/snapshot"
)

const (
	refreshEvery = 5 * time.Minute
	// retryEvery is the least time between fetches, however many tokens name a key that we lack.
	retryEvery   = 5 * time.Second
	fetchTimeout = 5 * time.Second
	// fetchPatience is how long such a token waits for the fetch.
	fetchPatience  = time.Second
	maxKeySetBytes = 1 << 20
)

// keySource holds an issuer's keys. When a fetch fails, the last good ones stay.
type keySource struct {
	uri string
	log *slog.Logger
	set atomic.Pointer[jose.JSONWebKeySet]
	// refreshAt is in Unix seconds.
	refreshAt atomic.Int64

	mu       sync.Mutex
	started  time.Time
	fetched  chan struct{}
	document []byte
	failing  bool
}

func newKeySource(check *snapshot.JWT, log *slog.Logger) *keySource {
	s := &keySource{uri: check.JWKSURI, log: log}
	set, _ := parseKeys([]byte(check.JWKS)) // A policy's own keys were checked when it was compiled.
	s.set.Store(set)
	s.current(time.Now())
	return s
}

// current returns the keys at once, and starts a fetch if they are old.
func (s *keySource) current(now time.Time) *jose.JSONWebKeySet {
	if s.uri != "" && now.Unix() >= s.refreshAt.Load() {
		s.refresh()
	}
	return s.set.Load()
}

// having returns the keys, after a fetch if the one of that id is not among them.
func (s *keySource) having(id string) *jose.JSONWebKeySet {
	set := s.set.Load()
	if s.uri == "" || len(set.Key(id)) > 0 || (id == "" && len(set.Keys) > 0) {
		return set
	}
	fetched, started := s.refresh()
	select {
	case <-fetched:
	case <-time.After(time.Until(started.Add(fetchPatience))):
	}
	return s.set.Load()
}

// refresh starts a fetch unless one has just started. It returns the end and the start of the latest.
func (s *keySource) refresh() (<-chan struct{}, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.started) > retryEvery {
		fetched := make(chan struct{})
		s.started, s.fetched = time.Now(), fetched
		s.refreshAt.Store(s.started.Add(retryEvery).Unix() + 1)
		go func() {
			defer close(fetched)
			s.accept(s.fetch())
		}()
	}
	return s.fetched, s.started
}

func (s *keySource) fetch() ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.uri, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d", request.URL.Redacted(), response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxKeySetBytes))
}

func (s *keySource) accept(document []byte, err error) {
	var set *jose.JSONWebKeySet
	if err == nil {
		set, err = parseKeys(document)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !s.failing {
		s.log.Error("cannot fetch the keys at jwt.jwksURI: tokens that need them count as missing", "error", err)
	}
	s.failing = err != nil
	if s.failing {
		return
	}
	s.refreshAt.Store(time.Now().Add(refreshEvery).Unix())
	if !bytes.Equal(document, s.document) {
		s.document = document
		s.set.Store(set)
	}
}

// parseKeys skips the keys that it cannot use, as an issuer may publish kinds that we do not know.
func parseKeys(document []byte) (*jose.JSONWebKeySet, error) {
	var listed struct {
		Keys []json.RawMessage `json:"keys"`
	}
	set := &jose.JSONWebKeySet{}
	_ = json.Unmarshal(document, &listed) // What is not JSON has no keys.
	for _, text := range listed.Keys {
		var key jose.JSONWebKey
		if json.Unmarshal(text, &key) == nil && key.IsPublic() && key.Use != "enc" {
			set.Keys = append(set.Keys, key)
		}
	}
	if len(set.Keys) == 0 {
		return set, errors.New("the answer is not a JSON Web Key Set with a public signing key")
	}
	return set, nil
}
