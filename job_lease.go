package bollard

import "time"

// JobRetention is how many finished jobs a queue keeps, newest first. A negative
// number keeps all. Only a request that finishes a job applies it.
//
// A job within its [NewJob.Retain] is neither deleted nor counted in Completed or Dead, but its
// bytes count in CompletedBytes. A claim that is not a resend first ends the Retain periods that
// have elapsed, at least 2*[MaxJobBatchSize] of them, even if the queue is paused. Those jobs keep
// their positions, and the claim applies its JobRetention to each state that has one of them.
type JobRetention struct {
	Completed, Dead int
	// CompletedBytes also bounds the completed jobs by size: a job is deleted once its body
	// and result, with those of the jobs that completed after it, exceed this many bytes. A store
	// may delete it earlier, by about 1/32 of the bound. Zero means no byte bound.
	CompletedBytes int64
}

// JobClaimRequest asks for up to MaxJobs jobs.
type JobClaimRequest struct {
	Queue Key
	// Token identifies the leases. A Source has one claim in progress at a time. Resending
	// its latest claim returns the same jobs, regardless of MaxJobs, and resending an
	// earlier one returns none.
	Token       Nonce
	MaxJobs     int
	Lease       time.Duration
	MaxAttempts int // for jobs that were added without one
	Keep        JobRetention
	// WakeWhenIdle says that the claimer watches [GetWakeID] of Token.Source as well as
	// [QueueChanged]. For [IdleClaimerTTL] after a claim that came up short, the store may
	// then notify it alone, instead of publishing QueueChanged to every claimer.
	WakeWhenIdle bool
	// ReportDead asks for [JobClaimReply.Dead].
	ReportDead bool

	// The limits across all claimers. Zero means none.
	MaxRunning int64
	MaxStarts  int64 // in any period of length Per
	Per        time.Duration
	Group      JobGroupLimits
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobClaimRequest) IsIdempotent() bool { return true }

// JobClaimReply is the jobs that were leased.
type JobClaimReply struct {
	Jobs []Job
	// Dead has the jobs that this request made dead because their last lease expired, the latest
	// expiry first, even if retention then deleted them. A resend has none. To bound
	// the reply's size, a store may leave expired leases to the next claim.
	Dead []Job
	// HasSteps reports whether the queue has had a workflow step since it was last cleared.
	HasSteps bool
	// Wait is the time until a job is due, a lease expires or a rate limit allows a start. It
	// is zero if another claim may succeed now, and negative if the claimer should wait for
	// [QueueChanged].
	Wait time.Duration
}

// JobLease is a claim on one job. It is held until it is settled, the job is
// removed, or another claim finds that it has expired.
type JobLease struct {
	ID    string
	Token Nonce
}

// JobExtendRequest makes leases last for at least Lease from now.
type JobExtendRequest struct {
	Queue  Key
	Leases []JobLease
	Lease  time.Duration // zero extends nothing
	// Progress, if it is not nil, is stored in each job whose lease is held.
	Progress *JobProgress
}

// JobProgress is how much of an attempt's work is done. Both numbers are from 0 to 2^53-1.
// It lasts until a claim starts the job's next attempt.
type JobProgress struct {
	Done, Total int64
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobExtendRequest) IsIdempotent() bool { return true }

// JobOutcome is how an attempt ended. Scripts rely on its values.
type JobOutcome uint8

// The outcomes.
const (
	// JobSucceeded completes the job.
	JobSucceeded JobOutcome = iota + 1
	// JobFailed delays the job, or makes it dead if that was its last attempt.
	JobFailed
	// JobFailedPermanently makes the job dead.
	JobFailedPermanently
	// JobSnoozed delays the job, and does not count the attempt.
	JobSnoozed
	// JobReleased puts the job first in its priority and group, and does not count the attempt.
	JobReleased
)

// JobResult is the result of one attempt. It releases the lease.
type JobResult struct {
	JobLease
	Outcome JobOutcome
	Delay   time.Duration
	Error   string // of a failure; at most 65,535 bytes
	// Result is stored with JobSucceeded, and otherwise ignored. Empty means none. The
	// results of one request total less than 4 MiB.
	Result string
	// Nonce, if it is not zero, makes a resent result report the lease as held. Without
	// one, a resent result still changes nothing.
	Nonce Nonce
}

// JobSettleRequest applies results in order.
type JobSettleRequest struct {
	Queue   Key
	Results []JobResult
	Keep    JobRetention
}

// IsIdempotent reports whether the request is safe to send twice.
func (JobSettleRequest) IsIdempotent() bool { return true }
