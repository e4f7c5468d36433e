// Package oncall is what the CLI may ask of limiterd. A call travels as a Kubernetes object, so
// the API server authenticates and authorises it; the operator answers it during admission.
//
// To add a verb, define it here, handle it in limiterd.Server.Operations, and call it from the CLI.
package oncall

import (
	"encoding/json"
	"net/netip"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// The kinds of object that carry a call. A query changes nothing, and is only ever a dry run.
const (
	KindQuery  = "RateLimitQuery"
	KindAction = "RateLimitAction"
)

// Verb is one thing to ask about a namespace, with the types of its input and output.
type Verb[In, Out any] struct{ Name string }

// Traits say who may use a verb, and who answers it.
type Traits struct {
	Kind string
	// Everywhere has each replica of limiterd answer, and not just one.
	Everywhere bool
}

// Verbs holds the traits of each verb by its name.
var Verbs = map[string]Traits{}

func define[In, Out any](name string, traits Traits) Verb[In, Out] {
	Verbs[name] = traits
	return Verb[In, Out]{name}
}

// The verbs.
var (
	Rules  = define[struct{}, snapshot.Assignment]("rules", Traits{Kind: KindQuery})
	Caller = define[netip.Addr, wire.Caller]("caller", Traits{Kind: KindQuery})
	Usage  = define[[]Counter, []wire.Answer]("usage", Traits{Kind: KindQuery})
	Top    = define[struct{}, []wire.Sample]("top", Traits{Kind: KindQuery, Everywhere: true})
	Health = define[struct{}, Replica]("health", Traits{Kind: KindQuery, Everywhere: true})
	// Image is the one verb that the operator answers itself: the image that new sidecars get.
	Image = define[struct{}, string]("image", Traits{Kind: KindQuery})
	Reset = define[[]Counter, struct{}]("reset", Traits{Kind: KindAction})
)

// Call is the spec of a query or an action.
type Call struct {
	Verb string `json:"verb"`
	// Input is JSON.
	Input string `json:"input"`
}

// Answer is what one replica of limiterd says.
type Answer struct {
	Output json.RawMessage `json:"output"`
	// Changes become Events.
	Changes []Change `json:"changes,omitempty"`
}

// Change is something that an action did to a policy's counters.
type Change struct {
	Policy  string `json:"policy"`
	UID     string `json:"uid"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Counter is one key of one limit. The CLI hashes the values, so they reach no server and no audit log.
type Counter struct {
	Limit uint64   `json:"limit,string"`
	Key   wire.Key `json:"key"`
	Tier  uint8    `json:"tier,omitempty"`
	// Cost is what Usage asks whether the counter has room for.
	Cost int64 `json:"cost,omitempty"`
}

// Replica is the health of one limiterd.
type Replica struct {
	// Sidecars counts those of the namespace that are connected to it.
	Sidecars     int  `json:"sidecars"`
	StoreFailing bool `json:"storeFailing"`
}
