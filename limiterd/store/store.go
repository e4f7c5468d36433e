// Package store keeps the counters in Redis. It alone knows the names of the keys and
// how a batch becomes a call of the script.
package store

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"weir.dev/weir/lua"
)

const (
	// DefaultPrefix starts every key, unless Options says otherwise.
	DefaultPrefix = "weir:"
	// DefaultMaxKeys is how many new keys one limit may make in a period.
	DefaultMaxKeys = 500_000

	// keyFormat is the version of the keys' names and values.
	keyFormat = "1"
)

// Options say where the counters are kept.
type Options struct {
	// URL is the Redis to use. Without one, an embedded store keeps counters in memory.
	URL string
	// Password replaces the one in URL.
	Password string
	// SecretDir is a folder such as a mounted Secret, which is read again every second. Its files
	// url, username and password replace the above; ca.crt, tls.crt and tls.key are for TLS.
	SecretDir string
	// Log hears of changes in SecretDir, and is needed only with it.
	Log    *slog.Logger
	Prefix string
	// MaxKeys replaces DefaultMaxKeys.
	MaxKeys uint32
	// JobsInMemory lets the embedded store take deferred requests, which a restart loses.
	JobsInMemory bool
}

// Store is a Redis that holds counters.
type Store struct {
	redis        atomic.Pointer[connection]
	compose      func(lua.Parts) string
	prefix       string
	maxKeys      uint32
	embedded     *embedded
	jobsInMemory bool

	stopFollowing context.CancelFunc
	following     sync.WaitGroup

	// keeping holds when each namespace's Redis was last found fit to keep jobs.
	keeping sync.Map

	mu      sync.Mutex
	lanes   map[string]*lane
	scripts map[lua.Parts]script
}

// Open prepares a store, which connects when it is first used.
func Open(options Options) (*Store, error) {
	if strings.ContainsAny(options.Prefix, "{}") {
		return nil, fmt.Errorf("the Redis prefix %q has a brace, which would put all namespaces on one shard: remove it", options.Prefix)
	}
	s := &Store{
		compose:      lua.Batch,
		scripts:      map[lua.Parts]script{},
		prefix:       cmp.Or(options.Prefix, DefaultPrefix) + keyFormat + ":",
		maxKeys:      cmp.Or(options.MaxKeys, DefaultMaxKeys),
		jobsInMemory: options.JobsInMemory,
		lanes:        map[string]*lane{},
	}
	access, err := readAccess(options)
	if err != nil {
		return nil, err
	}
	if access.url == "" {
		if s.embedded, err = startEmbedded(); err != nil {
			return nil, err
		}
		access = s.embedded.access
		s.compose = func(parts lua.Parts) string { return lua.Embedded + lua.Batch(parts) }
	}
	connection, err := connect(access)
	if err != nil {
		return nil, err
	}
	s.redis.Store(connection)
	ctx, cancel := context.WithCancel(context.Background())
	s.stopFollowing = cancel
	if options.SecretDir != "" {
		s.following.Go(func() { s.followSecret(ctx, options) })
	}
	return s, nil
}

// Close ends the store's connections.
func (s *Store) Close() error {
	s.stopFollowing()
	s.following.Wait()
	if s.embedded != nil {
		defer s.embedded.stop()
	}
	return s.redis.Load().Close()
}

// keyStem starts every key of a namespace. The braces make the namespace the Redis Cluster hash tag.
func (s *Store) keyStem(namespace string) string {
	return s.prefix + "{" + namespace + "}:"
}

func (s *Store) batchScript(parts lua.Parts) script {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.scripts[parts]; !known {
		s.scripts[parts] = newScript(s.compose(parts))
	}
	return s.scripts[parts]
}

func (s *Store) run(ctx context.Context, script script, keys []string, args ...[]byte) (string, error) {
	return s.redis.Load().run(ctx, script, keys, args...)
}
