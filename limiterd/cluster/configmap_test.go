package cluster_test

import (
	"testing"

	"weir.dev/weir/limiterd/cluster"
)

func FuzzDecodeSnapshot(f *testing.F) {
	stored := cluster.EncodeSnapshot(service("prod", "shop", "app", "shop"), "weir")
	for _, seed := range []string{
		stored.Data["snapshot.json"], "", "null",
		`{"version":2,"namespace":"prod","name":"shop"}`,
		`{"version":1,"namespace":"other","name":"shop"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		edited := stored.DeepCopy()
		edited.Data["snapshot.json"] = text
		decoded, err := cluster.DecodeSnapshot(edited)
		if err != nil {
			if text == stored.Data["snapshot.json"] {
				t.Fatal(err)
			}
			return
		}
		if again := cluster.EncodeSnapshot(decoded, "weir"); again.Name != stored.Name || decoded.Version != 1 {
			t.Errorf("%s passed as the snapshot in %s", text, stored.Name)
		}
	})
}
