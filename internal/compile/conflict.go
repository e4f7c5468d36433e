package compile

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

// Conflicts reports the buckets of a valid policy that other policies of its namespace
// fill at another rate. The policy's own earlier version may be among others.
//
// An edit is not held to the policies that are newer than it: they could otherwise never
// change a shared rate, as one of them has to go first. The newer ones then report the
// Conflict, and keep their last good version until they follow.
func Conflicts(policy *v1alpha1.RateLimitPolicy, others []v1alpha1.RateLimitPolicy) field.ErrorList {
	buckets := bucketClaims{}
	for _, other := range slices.SortedFunc(slices.Values(others), olderFirst) {
		if other.Name == policy.Name {
			break
		}
		admit(&other, buckets) // Only its claims matter here.
	}
	return buckets.claim(policy)
}

// bucketClaims holds the first limit to name each bucket. Windows may be shared by limits
// of different counts, but a bucket has only one rate and size.
type bucketClaims map[uint64]bucketClaim

type bucketClaim struct {
	policy string
	limit  *snapshot.Limit
}

// claim records the buckets of a valid policy, unless one of them disagrees with an earlier claim.
func (claims bucketClaims) claim(policy *v1alpha1.RateLimitPolicy) field.ErrorList {
	own := bucketClaims{}
	for _, ref := range policy.Spec.TargetRefs {
		compiled, _ := compilePolicy(policy, ref.Name)
		if errs := own.add(&compiled, claims); len(errs) > 0 {
			return errs
		}
	}
	maps.Copy(claims, own)
	return nil
}

// add records the policy's buckets in claims, and reports those that disagree with it or with earlier.
func (claims bucketClaims) add(policy *snapshot.Policy, earlier bucketClaims) field.ErrorList {
	var errs field.ErrorList
	for r, route := range policy.Routes {
		for l := range route.Limits {
			limit := &route.Limits[l]
			if limit.Algorithm != snapshot.TokenBucket {
				continue
			}
			first, claimed := earlier[limit.Counter]
			if !claimed {
				first, claimed = claims[limit.Counter]
			}
			if !claimed {
				claims[limit.Counter] = bucketClaim{policy.Name, limit}
			} else if first.limit.Quota != limit.Quota {
				errs = append(errs, field.Invalid(specPath.Child("routes").Index(r).Child("limits").Index(l).Child("count"), limit.Count,
					fmt.Sprintf("limit %s of policy %s names the same bucket with count %d and burst %d: use those here, or another key or period",
						first.limit.Name, first.policy, first.limit.Count, first.limit.Burst)))
			}
		}
	}
	return errs
}
