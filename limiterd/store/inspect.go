package store

import (
	"context"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// Counter is one key of a limit, under one of its tiers.
type Counter struct {
	Limit *snapshot.Limit
	Key   wire.Key
	Tier  uint8
	// Cost is what Inspect asks whether there is room for.
	Cost int64
}

var clearScript = newScript(`for i, hash in ipairs(KEYS) do redis.call('HDEL', hash, ARGV[i]) end return ''`)

// Inspect returns what each counter would say to one more request, and changes nothing.
// Banned stands for a ban that is in force, not for one that the request would begin.
func (s *Store) Inspect(ctx context.Context, namespace string, counters []Counter) ([]wire.Answer, error) {
	session := &Session{limits: map[uint64]*snapshot.Limit{}, batch: &wire.Batch{}, reply: &wire.Reply{}}
	for _, counter := range counters {
		session.limits[counter.Limit.ID] = counter.Limit
		// A charge of nothing finds a ban, and one that cannot be banned finds the usage behind it.
		ban := wire.Charge{Limit: counter.Limit.ID, Key: counter.Key, Tier: counter.Tier, Flags: wire.Last | wire.CheckOnly}
		usage := ban
		usage.Amount, usage.Flags = counter.Cost, ban.Flags|wire.NoBan
		session.batch.Charges = append(session.batch.Charges, usage, ban)
	}
	c := newCall(s.keyStem(namespace), s.maxKeys)
	c.add(session)
	result, err := s.run(ctx, s.batchScript(c.parts), c.hashes, c.arguments()...)
	if err != nil {
		return nil, err
	}
	if err := c.answer(result, []*Session{session}); err != nil {
		return nil, err
	}
	answers := make([]wire.Answer, len(counters))
	for i := range answers {
		answers[i] = session.reply.Answers[2*i]
		if ban := session.reply.Answers[2*i+1]; ban.Code == wire.Banned {
			answers[i].Code, answers[i].Wait = ban.Code, ban.Wait
		}
	}
	return answers, nil
}

// Clear forgets the usage and the bans of the counters.
func (s *Store) Clear(ctx context.Context, namespace string, counters []Counter) error {
	var hashes []string
	var fields [][]byte
	for _, counter := range counters {
		hashes, fields = append(hashes, hashName(s.keyStem(namespace), counter.Limit.Counter)), append(fields, counter.Key[:])
	}
	_, err := s.run(ctx, clearScript, hashes, fields...)
	return err
}
