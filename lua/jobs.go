package lua

// Jobs works on one queue of deferred requests. jobs.lua describes its arguments.
var Jobs = join("jobs")
