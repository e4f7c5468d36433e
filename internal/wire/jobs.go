package wire

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"time"

	"weir.dev/weir/internal/snapshot"
)

// A deferred request is called a job once it is stored.
const (
	// JobLease is how long a claimed job is hidden from other sidecars, unless its claim is renewed.
	JobLease = 10 * time.Second
	// MaxJobs bounds each list of a call.
	MaxJobs = 256
	// JobBatchBytes is where a call or a reply stops taking further records.
	JobBatchBytes = 256 << 10
	// MaxJobBody keeps a call within a frame.
	MaxJobBody = 1 << 20
)

// JobCall is all that a sidecar has to say of one queue at one time.
type JobCall struct {
	Seq      uint64         `json:"seq"`
	Queue    snapshot.Queue `json:"queue"`
	Store    []Job          `json:"store,omitempty"`
	Outcomes []Outcome      `json:"outcomes,omitempty"`
	// Claim is how many due jobs the sidecar would take.
	Claim int `json:"claim,omitempty"`
}

// Job is a stored request.
type Job struct {
	ID string `json:"id"`
	// Record is an encoded Record.
	Record []byte `json:"record"`
	// Attempts have failed so far. Claim tells this claim of the job from later ones.
	Attempts int   `json:"attempts,omitempty"`
	Claim    int64 `json:"claim,omitempty"`
}

// Fate is what becomes of a claimed job.
type Fate string

// The fates. The script reads the same words.
const (
	// Delivered removes the job.
	Delivered Fate = "delivered"
	// Retried uses an attempt, and makes the job due after Wait.
	Retried Fate = "retried"
	// Failed uses the last attempt.
	Failed Fate = "failed"
	// Postponed makes the job due after Wait or, with none, puts it back in its place.
	Postponed Fate = "postponed"
	// Renewed extends the claim.
	Renewed Fate = "renewed"
)

// Outcome is a sidecar's word on a job that it claimed. To send it twice does no harm.
type Outcome struct {
	ID    string        `json:"id"`
	Claim int64         `json:"claim"`
	Fate  Fate          `json:"fate"`
	Wait  time.Duration `json:"wait,omitempty"`
	// Status is the answer to a failed attempt, or 0 if there was none.
	Status int `json:"status,omitempty"`
}

// JobReply answers a call.
type JobReply struct {
	Seq uint64 `json:"seq"`
	// Stored is how many of the call's new jobs, from the first, are stored. If Full, the
	// queue had no room for the next; otherwise the store could not take the rest.
	Stored int  `json:"stored,omitempty"`
	Full   bool `json:"full,omitempty"`
	// Settled says that the outcomes need not be sent again.
	Settled bool  `json:"settled,omitempty"`
	Claimed []Job `json:"claimed,omitempty"`
	// Next is when another job is due. It is nil if there is none for this pod.
	Next *time.Duration `json:"next,omitempty"`
}

// JobWake names the queues that hold jobs for a pod.
type JobWake struct {
	Queues []snapshot.Queue `json:"queues"`
}

// Backlog is the size of one queue.
type Backlog struct {
	Namespace string         `json:"namespace"`
	Queue     snapshot.Queue `json:"queue"`
	Pending   int64          `json:"pending"`
	Failed    int64          `json:"failed"`
	Bytes     int64          `json:"bytes"`
	// Overdue is how long the first job in line has been due.
	Overdue time.Duration `json:"overdue,omitempty"`
}

// JobState is where a job stands.
type JobState struct {
	ID       string         `json:"id"`
	Queue    snapshot.Queue `json:"queue"`
	Failed   bool           `json:"failed"`
	Attempts int            `json:"attempts"`
	// Status is the answer to the last attempt, or 0 if there was none.
	Status int   `json:"status"`
	Bytes  int64 `json:"bytes"`
	// At is when the job is due, or when it failed.
	At time.Time `json:"at"`
}

const jobIDBytes = 16

// NewJobID returns an id that nobody can guess, and that sorts by age.
func NewJobID() string {
	id := binary.BigEndian.AppendUint64(make([]byte, 0, jobIDBytes), uint64(time.Now().UnixMilli())<<16)[:jobIDBytes]
	_, _ = rand.Read(id[6:]) // It never fails.
	return hex.EncodeToString(id)
}

// ValidJobID reports whether NewJobID could have made the id.
func ValidJobID(id string) bool {
	raw, err := hex.DecodeString(id)
	return err == nil && len(raw) == jobIDBytes
}
