package compile

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/api/v1alpha1"
)

func TestTheNewerOfTwoBucketsIsInConflictAndKeepsItsLastGoodVersion(t *testing.T) {
	bucket := func(name, count string, created int64) v1alpha1.RateLimitPolicy {
		policy := policyOf(t, strings.NewReplacer("name: one", "name: "+name, "Route", "Key, key: k, algorithm: TokenBucket", "count: 5", "count: "+count).Replace(base))
		policy.CreationTimestamp = metav1.Unix(created, 0)
		return policy
	}
	older := bucket("z", "5", 1)
	agreed, faults := Namespace([]v1alpha1.RateLimitPolicy{bucket("a", "5", 2), older}, targets, nil)
	if len(faults) > 0 {
		t.Fatal(faults)
	}
	newer := bucket("a", "6", 2)
	services, faults := Namespace([]v1alpha1.RateLimitPolicy{newer, older}, targets, agreed)
	if len(faults) != 1 || faults["a"].Reason != v1alpha1.ReasonConflict || services[0].Digest() != agreed[0].Digest() {
		t.Errorf("got %+v with the faults %v", services, faults)
	}
	both := []v1alpha1.RateLimitPolicy{newer, older}
	if len(Conflicts(&newer, both)) != 1 || len(Conflicts(&older, both)) != 0 {
		t.Errorf("at apply, the newer gets %v and the older %v", Conflicts(&newer, both), Conflicts(&older, both))
	}
}
