package bollard

import "time"

// JobGroupLimits limits each group of a queue, over all its priorities and claimers. The jobs
// without a group form the unnamed group, which has the same limits. Zero means no limit.
//
// Within a priority, a claim serves the groups round-robin. A subqueue is the ready and delayed
// jobs of one group and priority, in order of ReadyAt, after those that were requeued at the
// front. Each subqueue has a turn, which is a time. Equal turns are in the order in which they were
// assigned. To reschedule a subqueue is to assign it the later of now and its first job's ReadyAt.
// For each job, a claim visits the subqueue with the earliest turn that is not in the future:
//
//   - If the group has MaxRunning running jobs, the subqueue is suspended: it has no turn until one
//     of them stops running. That reschedules the group's suspended subqueues.
//   - Otherwise, if the group has started MaxStarts jobs within Per, the turn becomes the time at
//     which the oldest of those starts stops counting.
//   - Otherwise the claim leases the first job, and reschedules the subqueue.
//
// A subqueue is also rescheduled when it is created, and when its first job or that job's ReadyAt
// changes, unless it is suspended, or neither its turn nor the new first job is in the future. An
// empty subqueue is deleted. When a job stops running, its own transition comes first, then the
// rescheduling of its group, and then the unblocking of the next job with its key.
//
// The unnamed group's subqueues differ, so that they need almost no state. Their turns start
// before all others, and become now when a job is leased. A claim skips one, and leaves its turn
// unchanged, if it has no ready job or the group is at a limit.
//
// [JobClaimReply.Wait] covers the future turns of the named groups. For the unnamed group it covers
// nothing at MaxRunning, otherwise the oldest start at MaxStarts, and otherwise the first delayed
// job. A claim that visits too many subqueues may stop early, with a Wait of zero.
//
// A store notifies claimers when a subqueue is rescheduled other than by a claim, and when a job of the
// unnamed group stops running after a claim found that group at MaxRunning. Only claims with MaxStarts
// record starts, which count for Per even if the group becomes empty. [QueueClear] deletes them.
type JobGroupLimits struct {
	MaxRunning int64
	MaxStarts  int64 // in any period of length Per
	Per        time.Duration
}

// JobDebounceRequest adds a job, or merges it into a pending one. The reply is the ID of the job
// that has the body. Job has no ID, At, UniqueFor or OrderKey, and its Delay is at most MaxDelay.
//
// Key acts as a [NewJob.OrderKey] in a separate namespace, which neither [Job.OrderKey] nor
// [QueueListGroupsRequest] shows. The key's last job is pending if no claim has ever leased it.
// Without a pending job, the request is a [JobAddRequest]. Otherwise it replaces the pending job's
// body, raises its Retain to Job's, and ignores the other options. Unless that job is ready, its
// ReadyAt also becomes now plus Delay, but no later than its EnqueuedAt plus MaxDelay, and no earlier
// than now. A blocked job keeps its position, and a delayed one goes after the others with that ReadyAt.
//
// A resend changes nothing. It returns the ID of the key's last job, or [Nonce.JobID] if there is none.
type JobDebounceRequest struct {
	JobAddRequest
	Key      string
	MaxDelay time.Duration
}

// QueueListGroupsRequest asks for the named groups that have unfinished jobs, in byte order.
type QueueListGroupsRequest struct {
	Queue     Key
	OrderKeys bool   // list the order keys instead
	After     string // only greater names are listed
	Limit     int    // at most MaxJobBatchSize
}

// IsIdempotent reports whether the request is safe to send twice.
func (QueueListGroupsRequest) IsIdempotent() bool { return true }

// QueueListGroupsReply is a page. It has Limit entries, unless it is the last.
type QueueListGroupsReply struct {
	Groups  []JobGroup
	HasMore bool
}

// JobGroup describes the unfinished jobs of a group or an order key.
type JobGroup struct {
	Name    string
	Backlog int64 // ready, delayed and blocked jobs
	Running int64
	// OldestAge is the time since the earliest EnqueuedAt in a group, or since
	// the EnqueuedAt of an order key's first job.
	OldestAge time.Duration
}
