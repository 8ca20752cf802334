package queue

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// lease is this process's claim on a job.
type lease struct {
	bollard.JobLease
	queue      *untypedQueue
	job        *bollard.Job // as it was claimed
	isReported atomic.Bool  // Complete or Fail succeeded
	// What SetResult and SetProgress were last called with, or nil.
	encodedResult   atomic.Pointer[string]
	progress        atomic.Pointer[bollard.JobProgress]
	claimedAt       time.Time
	isDeathReported atomic.Bool

	nonceOnce  sync.Once
	firstNonce bollard.Nonce // for Complete; Fail uses the next one
}

var errNotClaimed = errs.Invalidf("the job did not come from Claim or Work")

// Claim leases up to n ready jobs, for a caller that writes its own loop. It never
// waits. Call Complete, Fail or Extend on each job before its lease expires.
//
// A job whose payload does not decode fails its attempt and is omitted. If the
// store fails midway, Claim returns the jobs claimed so far with the error.
func (q *Queue[T]) Claim(ctx context.Context, n int) ([]*Job[T], error) {
	const op = "queue.Claim"
	if err := validateCount("n", n); err != nil {
		return nil, q.wrapError(op, "", err)
	}
	q.pollWorkflows(ctx)
	tokens := q.claimTokenSources.Get().(*nonceSource)
	defer q.claimTokenSources.Put(tokens)
	var jobs []*Job[T]
	for r := q.claimTemplate; len(jobs) < n; {
		r.Token, r.MaxJobs = tokens.allocate(1), min(n-len(jobs), bollard.MaxJobBatchSize)
		sentAt := time.Now()
		reply, err := q.store.JobClaim(ctx, r)
		q.runOnDead(ctx, reply.Dead...)
		q.enablePolling(ctx, &reply)
		var failures []bollard.JobResult
		var failedLeases []*lease
		for i := range reply.Jobs {
			job, err := q.decodeJob(&reply.Jobs[i])
			job.lease = &lease{ID: job.ID, Token: r.Token, queue: q.untypedQueue, job: &reply.Jobs[i], claimedAt: sentAt}
			if err != nil {
				failures, failedLeases = append(failures, job.lease.newResult(err)), append(failedLeases, job.lease)
			} else {
				jobs = append(jobs, job)
			}
		}
		if failures != nil {
			var held []bool
			held, err = q.reportResults(ctx, failures)
			for i, isHeld := range held {
				q.runOnDead(ctx, failedLeases[i].appendIfDead(nil, &failures[i], isHeld)...)
			}
		}
		if err != nil || reply.Wait != 0 {
			return jobs, q.wrapError(op, "", errs.WrapPartial(len(jobs)+len(failures) > 0, err))
		}
	}
	return jobs, nil
}

func (q *untypedQueue) reportResults(ctx context.Context, results []bollard.JobResult) ([]bool, error) {
	return q.store.JobSettle(ctx, bollard.JobSettleRequest{Queue: q.key, Results: results, Keep: q.claimTemplate.Keep})
}

// Complete reports that a claimed job has succeeded. It fails with [ErrLeaseLost] if the
// lease is no longer held. It is safe to call again after ErrOutcomeUnknown.
func (j *Job[T]) Complete(ctx context.Context) error {
	return j.getLease().reportResult(ctx, "queue.Complete", nil)
}

// Fail reports that a claimed job's attempt failed with err, which may be from
// [Permanent], [RetryAfter] or [Snooze]. It is otherwise like Complete.
func (j *Job[T]) Fail(ctx context.Context, err error) error {
	const op = "queue.Fail"
	if err == nil {
		return &bollard.Error{Op: op, Err: errs.Invalidf("the error is nil; call Complete for a job that succeeded")}
	}
	return j.getLease().reportResult(ctx, op, err)
}

// getLease returns nil for a nil job, such as the result of a failed Get.
func (j *Job[T]) getLease() *lease {
	if j == nil {
		return nil
	}
	return j.lease
}

func (l *lease) reportResult(ctx context.Context, op string, failure error) error {
	if l == nil {
		return &bollard.Error{Op: op, Err: errNotClaimed}
	}
	l.nonceOnce.Do(func() { l.firstNonce = l.queue.nonces.allocate(2) })
	r := l.newResult(failure)
	if r.Nonce = l.firstNonce; failure != nil {
		r.Nonce = offsetNonce(l.firstNonce, 1)
	}
	err := requireHeld(l.queue.reportResults(ctx, []bollard.JobResult{r}))
	if err == nil {
		l.isReported.Store(true)
		l.queue.deliverStepChange(ctx, l.ID)
		l.queue.runOnDead(ctx, l.appendIfDead(nil, &r, true)...)
	}
	return l.queue.wrapError(op, l.ID, err)
}

// Extend makes a claimed job's lease last for at least d from now. It fails with
// [ErrLeaseLost] if the lease is no longer held. Work does this automatically.
func (j *Job[T]) Extend(ctx context.Context, d time.Duration) error {
	const op = "queue.Extend"
	l := j.getLease()
	if l == nil {
		return &bollard.Error{Op: op, Err: errNotClaimed}
	}
	d, err := validate.Duration("the lease", d)
	if err == nil {
		err = requireHeld(l.queue.store.JobExtend(ctx, bollard.JobExtendRequest{Queue: l.queue.key, Leases: []bollard.JobLease{l.JobLease}, Lease: d}))
	}
	return l.queue.wrapError(op, l.ID, err)
}

// requireHeld returns the error of an operation on one lease: err, or ErrLeaseLost if it is not held.
func requireHeld(held []bool, err error) error {
	if err == nil && held[0] {
		return nil
	}
	return cmp.Or(err, ErrLeaseLost)
}
