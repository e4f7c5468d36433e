package store

import (
	"context"
	"maps"
	"slices"
)

// noNamespace is no namespace's name.
const noNamespace = "-"

// healthScript writes, as a full Redis or a replica still answers PING. It uses each command that a batch
// may, so that an ACL which lacks one shows at once.
var healthScript = newScript(`
redis.call('HSET', KEYS[1], 'checked', '')
redis.call('PEXPIREAT', KEYS[1], (redis.call('TIME')[1] + 10) * 1000)
redis.call('HMGET', KEYS[1], 'checked')
redis.call('HSCAN', KEYS[1], 0)
redis.call('HDEL', KEYS[1], 'checked')
return ''`)

// Check reports why the store cannot count, if it cannot. Of a Cluster, it tries each shard in use.
func (s *Store) Check(ctx context.Context) error {
	c := s.redis.Load()
	if err := s.check(ctx, noNamespace); err != nil || c.cluster == nil {
		return err
	}
	s.mu.Lock()
	namespaces := slices.Collect(maps.Keys(s.lanes))
	s.mu.Unlock()
	tried := map[string]bool{}
	for _, namespace := range namespaces {
		if shard := c.shardOf(ctx, s.keyStem(namespace)); !tried[shard] {
			tried[shard] = true
			if err := s.check(ctx, namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) check(ctx context.Context, namespace string) error {
	_, err := s.run(ctx, healthScript, s.healthKeys(namespace))
	return err
}

func (s *Store) healthKeys(namespace string) []string {
	return []string{s.keyStem(namespace) + "health"}
}
