// Package busiest finds the most frequent keys of a stream in bounded memory, by the method of
// Misra and Gries. Counts are exact while the keys fit. After that they are lower bounds, short
// by at most the stream's length over the capacity.
package busiest

import (
	"cmp"
	"maps"
	"slices"
)

// Entry is the label and the count of one key.
type Entry[L any] struct {
	Label L
	Count uint64
}

// Counter counts keys.
type Counter[K comparable, L any] struct {
	capacity int
	entries  map[K]*Entry[L]
	// Inexact is set once the keys have outnumbered the capacity.
	Inexact bool
}

// New returns a counter that tracks up to capacity keys.
func New[K comparable, L any](capacity int) *Counter[K, L] {
	return &Counter[K, L]{capacity: capacity, entries: map[K]*Entry[L]{}}
}

// Add counts the key once. It calls label only for a key that it starts to track.
func (c *Counter[K, L]) Add(key K, label func() L) {
	switch entry := c.entries[key]; {
	case entry != nil:
		entry.Count++
	case len(c.entries) < c.capacity:
		c.entries[key] = &Entry[L]{label(), 1}
	default:
		c.Inexact = true
		maps.DeleteFunc(c.entries, func(_ K, entry *Entry[L]) bool {
			entry.Count--
			return entry.Count == 0
		})
	}
}

// Top returns the n highest counts, with ties in the order of their labels.
func (c *Counter[K, L]) Top(n int, compare func(a, b L) int) (top []Entry[L]) {
	for _, entry := range c.entries {
		top = append(top, *entry)
	}
	slices.SortFunc(top, func(a, b Entry[L]) int { return cmp.Or(cmp.Compare(b.Count, a.Count), compare(a.Label, b.Label)) })
	return top[:min(len(top), n)]
}
