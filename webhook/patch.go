package webhook

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

// patch is written operation by operation. A diff of the decoded pod would drop
// the fields that a newer Kubernetes has and our types lack.
type patch struct {
	operations []jsonpatch.Operation
	warnings   []string
}

// put adds a member, replaces it, or inserts into a list.
func put[T any](p *patch, path string, value T) {
	p.operations = append(p.operations, jsonpatch.NewOperation("add", path, value))
}

func (p *patch) remove(path string) {
	p.operations = append(p.operations, jsonpatch.NewOperation("remove", path, nil))
}

// insert puts items at an index of a list that has the given length, and may be missing if empty.
func insert[T any](p *patch, path string, length, at int, items []T) {
	if length == 0 && len(items) > 0 {
		put(p, path, items)
		return
	}
	for i, item := range items {
		put(p, fmt.Sprintf("%s/%d", path, at+i), item)
	}
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func (p *patch) annotate(existing, wanted map[string]string) {
	if len(existing) == 0 {
		put(p, "/metadata/annotations", wanted)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if value, ok := existing[key]; !ok || value != wanted[key] {
			put(p, "/metadata/annotations/"+pointerEscaper.Replace(key), wanted[key])
		}
	}
}
