package match

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"iter"
	"net/netip"
	"slices"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// maxBy is the most sources that a limit is split by.
const maxBy = 4

// The reasons why a request cannot be counted.
var (
	ErrTooManyValues = errors.New("the request has more than 8 different values for what a limit counts by")
	ErrMissingValue  = errors.New("the request lacks a value that a limit counts by")
)

// Key is one counter of a limit that a request is charged to.
type Key struct {
	Hash wire.Key
	// Tier is 0 for the limit's own quota, and n for that of its nth override.
	Tier uint8
	// Missing marks the counter of the requests that lack a value.
	Missing bool
	// Client and Values are what was hashed: the address if the limit is per client, and one value for each of its sources.
	Client netip.Addr
	Values [maxBy][]byte
}

// What a hash starts with. These, and the order and form of what follows, name the stored counters.
const (
	markPreflight = 1 << iota
	markMissing
)

// Ask is one key of one limit that a request meets.
type Ask struct {
	Route *Route
	Limit *snapshot.Limit
	Key   Key
	// Uncountable, if set, is why the limit refuses the request without counting it. There is then no Key.
	Uncountable error
}

// Asks yields what a route that the request matched asks of it, each with its limit's place in
// the route. earlier is how many keys the request has from other routes, as all must fit in one
// batch. The keys' values are valid until the next Match.
func (r *Request) Asks(route *Route, earlier int, facts Facts) iter.Seq2[int, Ask] {
	return func(yield func(int, Ask) bool) {
		room := max(wire.MaxCharges-earlier, 0)
		for i := range route.Limits {
			limit := &route.Limits[i]
			keys, err := r.keysUnder(route, limit, facts)
			if len(keys) > room {
				keys, err = nil, ErrTooManyValues
			}
			room -= len(keys)
			if err != nil && !yield(i, Ask{Route: route, Limit: limit, Uncountable: err}) {
				return
			}
			for _, key := range keys {
				if !yield(i, Ask{Route: route, Limit: limit, Key: key}) {
					return
				}
			}
		}
	}
}

// keysUnder returns no key if the request is exempt from the limit. They are valid until the next call.
func (r *Request) keysUnder(route *Route, limit *snapshot.Limit, facts Facts) ([]Key, error) {
	r.keys, r.values = r.keys[:0], r.values[:0]
	var key Key
	if limit.PerClient {
		key.Client = r.Counted(r.Client(&route.Policy.ClientIP, facts), facts)
	}
	var lists [maxBy][][]byte
	combinations, unreadable := 1, false
	for i, source := range limit.By {
		values, inDoubt := r.read(source, route, facts)
		lists[i] = values
		combinations *= len(values)
		unreadable = unreadable || inDoubt
	}
	if combinations > maxValues {
		return nil, ErrTooManyValues
	}
	for n := range combinations {
		// n is read as a number with one digit for each source, which picks its value.
		for i := range limit.By {
			key.Values[i], n = lists[i][n%len(lists[i])], n/len(lists[i])
		}
		r.addKey(&key, route, limit, facts)
	}
	if combinations > 0 && !unreadable {
		return r.keys, nil
	}
	if limit.OnMissing == snapshot.MissingSkip && !unreadable {
		return nil, nil
	}
	limited := r.addKey(&Key{Client: key.Client, Missing: true}, route, limit, facts)
	// A browser leaves credentials out of a preflight, so one is never refused for their lack.
	if limited && limit.OnMissing == snapshot.MissingRefuse && !r.Preflight() {
		return nil, ErrMissingValue
	}
	return r.keys, nil
}

// addKey reports whether the key is limited at all.
func (r *Request) addKey(key *Key, route *Route, limit *snapshot.Limit, facts Facts) bool {
	key.Tier = 0
	for i := range limit.Overrides {
		if override := &limit.Overrides[i]; r.overridden(override, key, route, limit, facts) {
			if override.Unlimited {
				return false
			}
			key.Tier = uint8(i + 1)
			break
		}
	}
	var marks byte
	if r.Preflight() {
		marks |= markPreflight
	}
	if key.Missing {
		marks |= markMissing
	}
	start := len(r.text)
	r.text = append(r.text, marks)
	if limit.PerClient {
		address := key.Client.As16()
		r.text = append(r.text, address[:]...)
	}
	for _, value := range key.Values[:len(limit.By)] {
		r.text = append(binary.AppendUvarint(r.text, uint64(len(value))), value...)
	}
	sum := sha256.Sum256(r.text[start:])
	r.text, key.Hash = r.text[:start], wire.Key(sum[:])
	r.keys = append(r.keys, *key)
	return true
}

func (r *Request) overridden(override *snapshot.Override, key *Key, route *Route, limit *snapshot.Limit, facts Facts) bool {
	for i := range override.When {
		condition := &override.When[i]
		if condition.Source.Kind == snapshot.SourceIP {
			client := r.Client(&route.Policy.ClientIP, facts)
			if !slices.ContainsFunc(condition.CIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(client) }) {
				return false
			}
			continue
		}
		if by := slices.Index(limit.By, condition.Source); by >= 0 && !key.Missing {
			if !satisfies(key.Values[by], condition) {
				return false
			}
			continue
		}
		text, listed := len(r.text), len(r.values)
		values, unreadable := r.read(condition.Source, route, facts)
		met := 0
		for _, value := range values {
			if satisfies(value, condition) {
				met++
			}
		}
		r.text, r.values = r.text[:text], r.values[:listed]
		// A client must not earn a better quota by adding a value that the app will ignore. It cannot add to a token.
		generous := (override.Unlimited || override.Count > limit.Count) && condition.Source.Kind != snapshot.SourceJWT
		if met == 0 || (generous && (met < len(values) || unreadable)) {
			return false
		}
	}
	return true
}

func satisfies(value []byte, condition *snapshot.Condition) bool {
	if slices.ContainsFunc(condition.Values, func(want string) bool { return want == string(value) }) {
		return true
	}
	if len(condition.Hashes) == 0 {
		return false
	}
	var digits [2 * sha256.Size]byte
	sum := sha256.Sum256(value)
	hex.Encode(digits[:], sum[:])
	return slices.ContainsFunc(condition.Hashes, func(want string) bool { return want == string(digits[:]) })
}
