// Package store keeps the counters in Redis. It alone knows the names of the keys and
// how a batch becomes a call of the script.
package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"weir.dev/weir/lua"
)

const (
	// DefaultPrefix starts every key, unless Options says otherwise.
	DefaultPrefix = "weir:"
	// DefaultMaxKeys is how many new keys one limit may make in a period, at about 150 bytes each.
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
	Prefix   string
	// MaxKeys replaces DefaultMaxKeys.
	MaxKeys uint32
}

// Store is a Redis that holds counters.
type Store struct {
	client   redis.UniversalClient
	address  string
	script   *redis.Script
	prefix   string
	maxKeys  uint32
	embedded *embedded

	mu    sync.Mutex
	lanes map[string]*lane
}

// Open prepares a store, which connects when it is first used.
func Open(options Options) (*Store, error) {
	if strings.ContainsAny(options.Prefix, "{}") {
		return nil, fmt.Errorf("the Redis prefix %q has a brace, which would put all namespaces on one shard: remove it", options.Prefix)
	}
	s := &Store{
		script:  redis.NewScript(lua.Batch),
		prefix:  cmp.Or(options.Prefix, DefaultPrefix) + keyFormat + ":",
		maxKeys: cmp.Or(options.MaxKeys, DefaultMaxKeys),
		lanes:   map[string]*lane{},
	}
	var err error
	if options.URL == "" {
		if s.embedded, err = startEmbedded(); err != nil {
			return nil, err
		}
		options.URL, s.script = s.embedded.url, redis.NewScript(lua.Embedded+lua.Batch)
	}
	if s.client, s.address, err = connect(options); err != nil {
		return nil, err
	}
	return s, nil
}

// Close ends the store's connections.
func (s *Store) Close() error {
	if s.embedded != nil {
		defer s.embedded.stop()
	}
	return s.client.Close()
}

// keyStem starts every key of a namespace. The braces make the namespace the Redis Cluster hash tag.
func (s *Store) keyStem(namespace string) string {
	return s.prefix + "{" + namespace + "}:"
}

// healthScript writes, as a full Redis or a replica still answers PING.
var healthScript = redis.NewScript(`return redis.call('SET', KEYS[1], '', 'PXAT', (redis.call('TIME')[1] + 10) * 1000)`)

// Check reports why the store cannot count, if it cannot.
func (s *Store) Check(ctx context.Context) error {
	return s.check(ctx, "-")
}

func (s *Store) check(ctx context.Context, namespace string) error {
	_, err := s.run(ctx, healthScript, []string{s.keyStem(namespace) + "health"})
	return err
}

// run calls a script once. It is sent a second time only if Redis says that it did not run.
func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...[]byte) (string, error) {
	if s.embedded != nil {
		s.embedded.calls.RLock()
		defer s.embedded.calls.RUnlock()
	}
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	reply, err := script.Run(ctx, s.client, keys, values...).Text()
	if err != nil {
		return "", fmt.Errorf("cannot use Redis at %s: %w", s.address, err)
	}
	return reply, nil
}

func micros(d time.Duration) uint64 { return uint64(d / time.Microsecond) }
