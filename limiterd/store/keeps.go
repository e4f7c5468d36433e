package store

import (
	"context"
	"errors"
	"time"
)

// keepsFor is how long a Redis that was fit to keep jobs is taken to stay so.
const keepsFor = 250 * time.Millisecond

// The last quarter of Redis's memory is left to the counters, so that no backlog can degrade a limit.
var keepsScript = newScript(`
local info = redis.call('INFO', 'memory')
local most = tonumber(string.match(info, '\nmaxmemory:(%d+)') or 0)
if (string.match(info, '\nmaxmemory_policy:([%w-]+)') or 'noeviction') ~= 'noeviction' then
  return 'Redis may evict stored requests: set its maxmemory-policy to noeviction'
elseif most > 0 and tonumber(string.match(info, '\nused_memory:(%d+)')) > most * 0.75 then
  return 'Redis has used over three quarters of its memory: raise its maxmemory, or drop failed requests'
end
return ''`)

// checkKeeps says why the namespace's Redis cannot be trusted with more jobs, if it cannot.
func (s *Store) checkKeeps(ctx context.Context, namespace string) error {
	if s.embedded != nil && !s.jobsInMemory {
		return errors.New("a restart would lose them from memory: give a Redis with --redis")
	}
	if checked, known := s.keeping.Load(namespace); s.embedded != nil || (known && time.Since(checked.(time.Time)) < keepsFor) {
		return nil
	}
	fault, err := s.run(ctx, keepsScript, []string{s.queueIndex(namespace)})
	if err != nil {
		return err
	} else if fault != "" {
		return errors.New(fault)
	}
	s.keeping.Store(namespace, time.Now())
	return nil
}
