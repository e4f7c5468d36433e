package cluster

// index files named values under keys, and forgets a key with its last value.
type index[K comparable, V any] map[K]map[string]V

func (x index[K, V]) add(key K, name string, value V) {
	if x[key] == nil {
		x[key] = map[string]V{}
	}
	x[key][name] = value
}

func (x index[K, V]) remove(key K, name string) {
	delete(x[key], name)
	if len(x[key]) == 0 {
		delete(x, key)
	}
}

// label is one label within one namespace.
type label struct {
	namespace, key, value string
}

// rarest returns the label of a selector under which the index has the fewest values.
func rarest[V any](x index[label, V], namespace string, selector map[string]string) (best label) {
	for key, value := range selector {
		if l := (label{namespace, key, value}); best == (label{}) || len(x[l]) < len(x[best]) {
			best = l
		}
	}
	return best
}

// selects reports whether a Service's selector picks the labels. An empty one picks nothing.
func selects(selector, labels map[string]string) bool {
	for key, want := range selector {
		if got, set := labels[key]; !set || got != want {
			return false
		}
	}
	return len(selector) > 0
}
