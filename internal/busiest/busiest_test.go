package busiest

import (
	"cmp"
	"testing"
)

func TestAHeavyKeySurvivesAFloodOfOthers(t *testing.T) {
	const capacity, length = 100, 100_000
	counter := New[int, int](capacity)
	for i := range length {
		key := i
		if i%10 == 0 {
			key = -1
		}
		counter.Add(key, func() int { return key })
		if len(counter.entries) > capacity {
			t.Fatalf("it tracks %d keys", len(counter.entries))
		}
	}
	top := counter.Top(1, cmp.Compare)[0]
	if top.Label != -1 || top.Count > length/10 || top.Count < length/10-length/capacity || !counter.Inexact {
		t.Errorf("the busiest is %+v, inexact %t", top, counter.Inexact)
	}
}
