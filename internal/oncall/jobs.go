package oncall

import "weir.dev/weir/internal/wire"

// The verbs on deferred requests. Those that take ids return the ones that they found.
var (
	ListJobs   = define[JobFilter, []wire.JobState]("jobs", Traits{Kind: KindQuery})
	ShowJob    = define[string, JobDetail]("job", Traits{Kind: KindQuery})
	ReplayJobs = define[[]string, []string]("replay", Traits{Kind: KindAction})
	DropJobs   = define[[]string, []string]("drop", Traits{Kind: KindAction})
)

// JobFilter picks the failed jobs, or else the pending ones.
type JobFilter struct {
	Failed bool `json:"failed"`
}

// JobDetail leaves out all that may be a credential: the body, the query, and most headers' values.
type JobDetail struct {
	wire.JobState
	Head []string `json:"head"`
}
