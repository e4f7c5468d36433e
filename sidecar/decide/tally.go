package decide

import (
	"cmp"
	"encoding/hex"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"weir.dev/weir/internal/wire"
)

// logEvery is the least time between two lines on the refusals of one limit.
const logEvery = 10 * time.Second

// LimitName names a limit to people.
type LimitName struct{ Policy, Route, Limit string }

// Tally is what one limit has decided since the sidecar started.
type Tally struct {
	LimitName
	Passed, Refused, ShadowRefused uint64
}

type tally struct {
	name                           LimitName
	passed, refused, shadowRefused atomic.Uint64
	// logged is how many refusals the log has accounted for.
	logged atomic.Uint64
	muted  atomic.Bool
}

func (t *tally) read() Tally {
	return Tally{t.name, t.passed.Load(), t.refused.Load(), t.shadowRefused.Load()}
}

func (t *tally) refuse(log *slog.Logger, shadow bool, key wire.Key) {
	message := "refused"
	if shadow {
		message = "would have refused"
		t.shadowRefused.Add(1)
	} else {
		t.refused.Add(1)
	}
	if t.muted.Load() || t.muted.Swap(true) {
		return
	}
	time.AfterFunc(logEvery, func() { t.muted.Store(false) })
	total := t.refused.Load() + t.shadowRefused.Load()
	log.Info(message, "policy", t.name.Policy, "route", t.name.Route, "limit", t.name.Limit,
		"key", hex.EncodeToString(key[:4]), "sinceLastLine", total-t.logged.Swap(total))
}

// Tallies returns the figures of the limits in force, by name.
func (d *Decider) Tallies() []Tally {
	var all []Tally
	for _, t := range d.rules.Load().tallies {
		all = append(all, t.read())
	}
	slices.SortFunc(all, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(a.Policy, b.Policy), cmp.Compare(a.Route, b.Route), cmp.Compare(a.Limit, b.Limit))
	})
	return all
}
