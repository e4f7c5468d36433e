package decide

import "weir.dev/weir/internal/snapshot"

// Unknown stands for a figure or a code that has not come.
const Unknown = -1

// Outcome is what is known so far of how a request ended.
type Outcome struct {
	// Status is 0 until there is a response.
	Status int
	// GRPC says that the response may have a Code, which is Unknown until it comes.
	GRPC bool
	Code int
}

// Counts reports whether a request keeps its charge under a limit's countOnly, and whether that
// is final. An outcome that is not known yet counts.
func (o Outcome) Counts(countOnly []snapshot.Status) (counted, certain bool) {
	if len(countOnly) == 0 || o.Status == 0 {
		return true, o.Status != 0
	}
	awaitsCode := false
	for _, listed := range countOnly {
		got := o.Status
		if listed.GRPC {
			got, awaitsCode = o.Code, o.GRPC && o.Code == Unknown
		}
		if listed.Covers(got) {
			return true, true
		}
	}
	return awaitsCode, !awaitsCode
}
