package bollard

import (
	"context"
	"strconv"
	"time"
	"unicode/utf8"
)

// JobStore has the operations on the jobs of one queue.
type JobStore interface {
	// JobAdd stores a job. It fails with ErrConflict if an unfinished job or an earlier
	// UniqueFor holds the ID. A completed job with the ID is replaced. A dead one is kept,
	// under the first unused [DeriveDeadJobID] from its FinishedAt on.
	JobAdd(ctx context.Context, r JobAddRequest) error
	// JobAddMany adds jobs in order. Each has its own outcome.
	JobAddMany(ctx context.Context, r JobAddManyRequest) ([]Outcome[struct{}], error)
	// JobDebounce adds a job or merges it into a pending one, and returns that job's ID.
	JobDebounce(ctx context.Context, r JobDebounceRequest) (id string, err error)
	// JobClaim requeues the jobs whose leases have expired, and then leases ready jobs: by
	// priority, within a priority by group as [JobGroupLimits] describes, and within a group
	// in the order in which they became ready.
	JobClaim(ctx context.Context, r JobClaimRequest) (JobClaimReply, error)
	// JobExtend extends leases, and reports for each whether it was still held.
	JobExtend(ctx context.Context, r JobExtendRequest) ([]bool, error)
	// JobSettle applies the results of attempts, releases their leases,
	// and reports for each whether it was still held.
	JobSettle(ctx context.Context, r JobSettleRequest) ([]bool, error)
	// JobGet returns a job, or ErrNotFound.
	JobGet(ctx context.Context, r JobGetRequest) (Job, error)
	// JobList returns a page of the jobs in one state.
	JobList(ctx context.Context, r JobListRequest) (JobListReply, error)
	// JobControl applies a [JobAction] to a job. It fails with ErrNotFound, or
	// with ErrConflict if the job's state does not allow the action.
	JobControl(ctx context.Context, r JobControlRequest) error
}

const (
	// MaxJobBatchSize is the maximum number of jobs that one request may claim, extend, settle or list.
	MaxJobBatchSize = 128
	// MaxJobPriority is the highest priority. The lowest is 1.
	MaxJobPriority = 4
	// MaxJobKeyLength is the maximum length in bytes of a group's name, an order key or a debounce key.
	MaxJobKeyLength = 1024
	// JobLeaseExpiredMessage is the LastError of a job whose lease expired.
	JobLeaseExpiredMessage = "the lease ended before the worker reported a result"
)

// DeriveDeadJobID returns the ID that a dead job gets when a new job reuses its ID: the
// original, "~dead-", and unixMicro in decimal. An original of more than 8,160 bytes is
// truncated at a character boundary, so that the result is a valid ID.
func DeriveDeadJobID(id string, unixMicro int64) string {
	const maxPrefixLength = 8160
	length := min(len(id), maxPrefixLength)
	for length > 0 && length < len(id) && !utf8.RuneStart(id[length]) {
		length--
	}
	return id[:length] + "~dead-" + strconv.FormatInt(unixMicro, 10)
}

// JobState is the stage of a job's lifecycle.
type JobState uint8

// The states. Package queue describes each.
const (
	JobReady JobState = iota + 1
	JobDelayed
	JobRunning
	JobCompleted
	JobDead
	JobBlocked
)

// Job is a stored job. A time that does not apply is zero.
type Job struct {
	ID, Body    string
	State       JobState
	Priority    int
	Attempt     int
	MaxAttempts int // zero until a claim supplies it, if the job was added without one
	LastError   string

	Group, OrderKey string
	Result          string      // of a completed job
	Progress        JobProgress // of the latest attempt

	EnqueuedAt, ReadyAt, StartedAt, LeaseExpiresAt, FinishedAt time.Time
}

// NewJob is a job to add. It is ready after Delay, and not before At.
type NewJob struct {
	Nonce       Nonce
	ID          string // empty means Nonce.JobID, which a store may encode more compactly
	Body        string
	Priority    int
	MaxAttempts int // zero means the first claim's MaxAttempts
	Delay       time.Duration
	At          time.Time
	UniqueFor   time.Duration // how long the ID stays reserved, even if the job finishes

	// Group is the job's group, or empty. See [JobGroupLimits].
	Group string
	// OrderKey, unless it is empty, appends the job to the FIFO list of the unfinished jobs
	// with that key, whatever their priorities and groups. All but the first are JobBlocked,
	// and keep their ReadyAt. When the first completes, dies or is canceled, the same
	// request unblocks the next: its ReadyAt is raised to now, and it is scheduled like a job
	// that is delayed until then.
	OrderKey string
	// Retain exempts the job from [JobRetention] for this long after each time that it finishes.
	Retain time.Duration
}

// ScheduleAdvance is a compare-and-set on a schedule's last run time. If that time is not From,
// the request fails with ErrConflict. Otherwise it becomes To, even if the job's ID is in use.
type ScheduleAdvance struct {
	Schedule string // empty if the job has none
	From, To time.Time
}

// JobAddRequest adds one job.
type JobAddRequest struct {
	Queue   Key
	Job     NewJob
	Advance ScheduleAdvance
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobAddRequest) IsIdempotent() bool { return true }

// JobAddManyRequest adds jobs to one queue.
type JobAddManyRequest struct {
	Queue Key
	Jobs  []NewJob
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobAddManyRequest) IsIdempotent() bool { return true }

// JobGetRequest names a job.
type JobGetRequest struct {
	Queue Key
	ID    string
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobGetRequest) IsIdempotent() bool { return true }

// JobCursor is a position in a list of jobs. Its numbers are opaque outside the store that
// returned it; they are below 2^53 and 2^48. The zero value is the start.
type JobCursor struct {
	At, Sequence uint64
}

// JobListRequest asks for the jobs after a cursor, in the order in which they
// would leave their state. Ready jobs without a group precede those with one, which
// are in the order in which they became ready, whatever their group. Delayed jobs are in order of
// ReadyAt and finished jobs of FinishedAt, whatever their group or Retain. Blocked jobs are in the
// order in which they became blocked.
type JobListRequest struct {
	Queue    Key
	State    JobState
	Priority int // ready and delayed jobs are listed one priority at a time
	After    JobCursor
	Limit    int
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobListRequest) IsIdempotent() bool { return true }

// JobListReply is a page. One that is not the last may be short, or even empty.
type JobListReply struct {
	Jobs []Job
	Next JobCursor // zero after the last page
}

// JobAction is what a [JobControlRequest] does. Scripts rely on its values.
type JobAction uint8

// The actions. Removing a job also frees its ID.
const (
	// JobCancel removes a job that has not finished.
	JobCancel JobAction = iota + 1
	// JobRetry makes a dead job ready, with no attempt used and a ReadyAt of now. The job goes last in
	// its order key or debounce key, and so is blocked if that has an unfinished job.
	JobRetry
	// JobDelete removes a job that has finished.
	JobDelete
	// JobRunNow makes a delayed job due now. It leaves a ready job unchanged, and
	// conflicts with every other state.
	JobRunNow
	// JobWatch raises an unfinished job's Retain to the request's, and makes the store publish
	// [GetJobFinishedID] whenever the job completes, dies or is canceled.
	JobWatch
)

// JobControlRequest applies an action to one job.
type JobControlRequest struct {
	Queue  Key
	ID     string
	Action JobAction
	Retain time.Duration // for JobWatch
}

// IsIdempotent reports whether the request is safe to send twice. By the second
// send, the ID may belong to another job.
func (r JobControlRequest) IsIdempotent() bool { return r.Action == JobWatch }
