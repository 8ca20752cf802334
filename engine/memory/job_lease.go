package memory

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
)

// JobClaim implements [bollard.JobStore].
func (s *Store) JobClaim(ctx context.Context, r bollard.JobClaimRequest) (bollard.JobClaimReply, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) (bollard.JobClaimReply, error) {
		if q == nil {
			s.queues.setClaimerIdle(&r, true)
			return bollard.JobClaimReply{Wait: -1}, nil
		}
		q.deleteExpiredEntries()
		if latest := q.getDedupEntry(dedupKey{claimer: r.Token.Source}); latest != nil && latest.serial >= r.Token.Serial {
			reply := q.replayClaim(&r, latest.ids)
			reply.HasSteps = q.steps != nil
			return reply, nil
		}
		s.queues.setClaimerIdle(&r, false)
		q.expireRetainPeriods(r.Keep)
		deadJobs := q.recoverExpiredJobs(&r)
		reply := q.claimWithinLimits(&r)
		reply.Dead, reply.HasSteps = deadJobs, q.steps != nil
		return reply, nil
	})
}

// claimWithinLimits applies the pause and the limits of the whole queue, and leases the jobs that they allow.
func (q *jobQueue) claimWithinLimits(r *bollard.JobClaimRequest) bollard.JobClaimReply {
	if q.store.queues.paused[q.name] {
		return bollard.JobClaimReply{Wait: q.getWaitTime(math.MaxInt64)}
	}
	maxJobs := int64(r.MaxJobs)
	if r.MaxRunning > 0 {
		if maxJobs = min(maxJobs, r.MaxRunning-int64(q.running.Len())); maxJobs <= 0 {
			q.atMaxRunning = true
			q.store.queues.setClaimerIdle(r, true)
			return bollard.JobClaimReply{Wait: q.getWaitTime(math.MaxInt64)}
		}
	}
	if r.MaxStarts > 0 {
		capacity, risesAt := q.starts.getCapacity(r.MaxStarts, q.now)
		if maxJobs = min(maxJobs, capacity); maxJobs <= 0 {
			return bollard.JobClaimReply{Wait: q.getWaitTime(risesAt)}
		}
	}
	return q.claimReadyJobs(r, int(maxJobs))
}

func (q *jobQueue) claimReadyJobs(r *bollard.JobClaimRequest, maxJobs int) (reply bollard.JobClaimReply) {
	q.promoteDueJobs()
	var ids []string
	for priority := bollard.MaxJobPriority; priority > 0 && len(ids) < maxJobs; {
		if j := q.leaseNextJob(r, priority); j != nil {
			ids, reply.Jobs = append(ids, j.id), append(reply.Jobs, j.exportJob())
		} else {
			priority--
		}
	}
	if ids != nil {
		m := q.refreshDedupEntry(dedupKey{claimer: r.Token.Source})
		m.serial, m.ids = r.Token.Serial, ids
		if r.MaxStarts > 0 {
			q.starts.addStarts(int64(len(ids)), q.now+r.Per.Microseconds())
		}
	}
	if nextTurn := q.getNextTurnTime(&r.Group); len(ids) < maxJobs {
		reply.Wait = q.getWaitTime(nextTurn)
		q.atMaxRunning = false
		q.store.queues.setClaimerIdle(r, true)
	} else if nextTurn != math.MaxInt64 {
		// This claimer may now be busy, and may be the only one with a timer for the next due job.
		q.notifyClaimers(1, 0)
	}
	return reply
}

// leaseJob starts the next attempt of a ready job.
func (q *jobQueue) leaseJob(j *queuedJob, r *bollard.JobClaimRequest) {
	j.attempt, j.startedAt, j.token = j.attempt+1, q.now, r.Token
	if j.maxAttempts == 0 {
		j.maxAttempts = r.MaxAttempts
	}
	if j.extension != nil {
		j.extension.progress = bollard.JobProgress{}
	}
	q.transitionJob(j, bollard.JobRunning, q.now+r.Lease.Microseconds())
}

// replayClaim answers a resent claim with the jobs that it still holds.
func (q *jobQueue) replayClaim(r *bollard.JobClaimRequest, ids []string) (reply bollard.JobClaimReply) {
	for _, id := range ids {
		if j := q.getLeasedJob(bollard.JobLease{ID: id, Token: r.Token}); j != nil {
			q.transitionJob(j, bollard.JobRunning, max(j.timestamp, q.now+r.Lease.Microseconds()))
			reply.Jobs = append(reply.Jobs, j.exportJob())
		}
	}
	return reply
}

// recoverExpiredJobs makes the jobs with expired leases ready, or dead after their last attempt.
// It returns the dead ones if r asks for them.
func (q *jobQueue) recoverExpiredJobs(r *bollard.JobClaimRequest) (deadJobs []bollard.Job) {
	var expired []*queuedJob
	q.running.Scan(func(j *queuedJob) bool {
		if j.timestamp <= q.now {
			expired = append(expired, j)
		}
		return j.timestamp <= q.now
	})
	requeuedCount := 0
	for _, j := range slices.Backward(expired) { // each goes to the front, so the oldest ends up first
		if q.setError(j, bollard.JobLeaseExpiredMessage); j.attempt < j.maxAttempts {
			q.requeueAtFront(j)
			requeuedCount++
		} else if q.transitionJob(j, bollard.JobDead, q.now); r.ReportDead {
			deadJobs = append(deadJobs, j.exportJob())
		}
	}
	q.applyRetention(finishedStates{hasDead: len(expired) > requeuedCount}, r.Keep)
	q.notifyClaimers(requeuedCount, len(expired))
	return deadJobs
}

// getWaitTime returns the time until t or the first lease expiry, whichever is earlier. It
// returns -1 if t is math.MaxInt64 and no job is running.
func (q *jobQueue) getWaitTime(t int64) time.Duration {
	if j, ok := q.running.Min(); ok {
		t = min(t, j.timestamp)
	}
	if t == math.MaxInt64 {
		return -1
	}
	return time.Duration(max(t-q.now, 0)) * time.Microsecond
}

// getLeasedJob returns the job of a lease, or nil if the lease is lost. q may be nil.
func (q *jobQueue) getLeasedJob(lease bollard.JobLease) *queuedJob {
	if q != nil {
		if j := q.jobs[lease.ID]; j != nil && j.state == bollard.JobRunning && j.token == lease.Token {
			return j
		}
	}
	return nil
}

// JobExtend implements [bollard.JobStore].
func (s *Store) JobExtend(ctx context.Context, r bollard.JobExtendRequest) ([]bool, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) ([]bool, error) {
		held := make([]bool, len(r.Leases))
		for i, lease := range r.Leases {
			j := q.getLeasedJob(lease)
			if held[i] = j != nil; held[i] && r.Lease > 0 && q.now+r.Lease.Microseconds() > j.timestamp {
				q.transitionJob(j, bollard.JobRunning, q.now+r.Lease.Microseconds())
			}
			if held[i] && r.Progress != nil {
				q.ensureExtension(j).progress = *r.Progress
			}
		}
		return held, nil
	})
}

// JobSettle implements [bollard.JobStore].
func (s *Store) JobSettle(ctx context.Context, r bollard.JobSettleRequest) ([]bool, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) ([]bool, error) {
		held := make([]bool, len(r.Results))
		if q == nil {
			return held, nil
		}
		var finished finishedStates
		runningCount, requeuedCount := q.running.Len(), 0
		for i := range r.Results {
			result := &r.Results[i]
			if q.hasNonce(result.Nonce) {
				held[i] = true
			} else if j := q.getLeasedJob(result.JobLease); j != nil {
				q.applyResult(j, result)
				if j.state == bollard.JobCompleted && r.Keep.CompletedBytes > 0 {
					q.window.addJob(j, r.Keep.CompletedBytes)
				}
				if finished.addJob(j); !j.isFinished() {
					requeuedCount++
				}
				q.recordNonce(result.Nonce)
				held[i] = true
			}
		}
		q.notifyClaimers(requeuedCount, runningCount-q.running.Len())
		q.applyRetention(finished, r.Keep)
		return held, nil
	})
}

func (q *jobQueue) applyResult(j *queuedJob, r *bollard.JobResult) {
	switch r.Outcome {
	case bollard.JobSucceeded:
		if r.Result != "" {
			q.ensureExtension(j).result = r.Result
			q.addUsage(int64(len(r.Result)))
		}
		q.transitionJob(j, bollard.JobCompleted, q.now)
	case bollard.JobFailed, bollard.JobFailedPermanently:
		if q.setError(j, r.Error); r.Outcome == bollard.JobFailed && j.attempt < j.maxAttempts {
			q.delayJob(j, q.now+r.Delay.Microseconds())
		} else {
			q.transitionJob(j, bollard.JobDead, q.now)
		}
	case bollard.JobSnoozed:
		j.attempt--
		q.delayJob(j, q.now+r.Delay.Microseconds())
	case bollard.JobReleased:
		j.attempt--
		q.requeueAtFront(j)
	}
}
