package limiterd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
)

// maxCounters bounds the keys that one call may name.
const maxCounters = 1024

// Scope is the namespace that a caller was authorised for. An operation touches nothing else.
type Scope struct {
	Namespace string
	Rules     snapshot.Assignment
	changes   []oncall.Change
}

// Operation answers one verb. Its input is JSON.
type Operation func(ctx context.Context, scope *Scope, input []byte) (oncall.Answer, error)

// Operations returns what answers each verb, by its name.
func (s *Server) Operations() map[string]Operation {
	all := map[string]Operation{}
	handle(all, oncall.Rules, func(_ context.Context, scope *Scope, _ struct{}) (snapshot.Assignment, error) {
		return scope.Rules, nil
	})
	handle(all, oncall.Caller, func(_ context.Context, _ *Scope, addr netip.Addr) (wire.Caller, error) {
		return s.directory.Caller(addr), nil
	})
	handle(all, oncall.Top, func(ctx context.Context, scope *Scope, _ struct{}) ([]wire.Sample, error) {
		return s.samples(ctx, scope.Namespace), nil
	})
	handle(all, oncall.Health, func(_ context.Context, scope *Scope, _ struct{}) (oncall.Replica, error) {
		return oncall.Replica{Sidecars: len(s.streamsOf(scope.Namespace)), StoreFailing: s.StoreError() != nil}, nil
	})
	handle(all, oncall.Usage, s.usage)
	handle(all, oncall.Reset, s.reset)
	s.handleJobs(all)
	return all
}

func handle[In, Out any](all map[string]Operation, verb oncall.Verb[In, Out], answer func(context.Context, *Scope, In) (Out, error)) {
	all[verb.Name] = func(ctx context.Context, scope *Scope, input []byte) (oncall.Answer, error) {
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return oncall.Answer{}, fmt.Errorf("malformed input for %s: %w", verb.Name, err)
		}
		out, err := answer(ctx, scope, in)
		if err != nil {
			return oncall.Answer{}, err
		}
		output, err := json.Marshal(out)
		return oncall.Answer{Output: output, Changes: scope.changes}, err
	}
}

func (s *Server) usage(ctx context.Context, scope *Scope, asked []oncall.Counter) ([]wire.Answer, error) {
	counters, _, err := scope.resolve(asked)
	if err != nil {
		return nil, err
	}
	answers, err := s.store.Inspect(ctx, scope.Namespace, counters)
	return answers, s.conceal(err)
}

func (s *Server) reset(ctx context.Context, scope *Scope, asked []oncall.Counter) (struct{}, error) {
	counters, policies, err := scope.resolve(asked)
	if err != nil {
		return struct{}{}, err
	}
	for i, counter := range counters {
		scope.changes = append(scope.changes, oncall.Change{
			Policy: policies[i].Name, UID: policies[i].UID, Reason: "Reset",
			Message: fmt.Sprintf("cleared key %x of limit %s", counter.Key[:4], counter.Limit.Name),
		})
	}
	return struct{}{}, s.conceal(s.store.Clear(ctx, scope.Namespace, counters))
}

// conceal keeps Redis's address and user from the users of a namespace.
func (s *Server) conceal(err error) error {
	if err == nil {
		return nil
	}
	s.log.Warn("the store failed a call of the CLI", "error", err)
	return errors.New("limiterd cannot use Redis; its log says why")
}

// resolve finds the limit and the policy of each counter.
func (scope *Scope) resolve(asked []oncall.Counter) (counters []store.Counter, policies []*snapshot.Policy, err error) {
	if len(asked) == 0 || len(asked) > maxCounters {
		return nil, nil, fmt.Errorf("name from 1 to %d counters", maxCounters)
	}
	limits, owners := map[uint64]*snapshot.Limit{}, map[uint64]*snapshot.Policy{}
	for _, service := range scope.Rules.Services {
		for _, policy := range service.Policies {
			for _, route := range policy.Routes {
				for _, limit := range route.Limits {
					limits[limit.ID], owners[limit.ID] = &limit, &policy
				}
			}
		}
	}
	for _, counter := range asked {
		limit := limits[counter.Limit]
		if !store.Counts(limit, counter.Tier) {
			return nil, nil, fmt.Errorf("namespace %s has no such limit; if a policy has just changed, try again", scope.Namespace)
		}
		counters = append(counters, store.Counter{Limit: limit, Key: counter.Key, Tier: counter.Tier, Cost: min(max(counter.Cost, 0), snapshot.MaxCount)})
		policies = append(policies, owners[counter.Limit])
	}
	return counters, policies, nil
}
