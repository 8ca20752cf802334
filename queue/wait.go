package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
)

// waitRetention is the minimum Retain of a job that a caller waits for. It covers many polls, in
// case the notification is lost or the store is briefly unreachable.
const waitRetention = time.Minute

var errJobReplaced = fmt.Errorf("%w: another job reused the ID before this job's result was read", bollard.ErrNotFound)

// WaitForJob waits until a job is completed or dead, and returns it. Both come with a nil
// error, so check State. A job that finishes during the wait is retained for at least a minute.
// If a new job reuses the id before the finished one is read, it waits for the new job.
//
// It fails with ErrNotFound if the job does not exist or is canceled, and with the error of ctx once
// that is canceled. Until then it retries if the store is unavailable.
func (q *Queue[T]) WaitForJob(ctx context.Context, id string) (*Job[T], error) {
	const op = "queue.WaitForJob"
	if err := validateID(id); err != nil {
		return nil, q.wrapError(op, id, err)
	}
	job, err := q.waitUntilFinished(ctx, id, nil)
	return job, q.wrapError(op, id, err)
}

// EnqueueAndWait is Enqueue and then WaitForJob. It retains the job for at least a minute after it
// finishes, so that its result can be read. With [ID], it fails with ErrNotFound if a job with another
// payload or metadata reuses the id before then.
//
// Canceling ctx does not cancel the job. With an error, the result is nil if Enqueue would return
// no id, and otherwise has at least the ID.
func (q *Queue[T]) EnqueueAndWait(ctx context.Context, v T, opts ...Option) (job *Job[T], err error) {
	r := bollard.JobAddRequest{Queue: q.key}
	id, err := q.addJob(ctx, &r, v, append(slices.Clip(opts), optionFunc(func(s *jobSpec) error {
		s.Retain = max(s.Retain, waitRetention)
		return nil
	})))
	if err == nil {
		job, err = q.waitUntilFinished(ctx, id, &r.Job)
	}
	if job == nil && id != "" {
		job = &Job[T]{ID: id}
	}
	return job, q.wrapError("queue.EnqueueAndWait", cmp.Or(id, r.Job.ID), err)
}

// waitUntilFinished never fails with ErrUnavailable, which would tell a caller of EnqueueAndWait that no job was stored.
// enqueued is the job that the caller added, or nil.
func (q *Queue[T]) waitUntilFinished(ctx context.Context, id string, enqueued *bollard.NewJob) (*Job[T], error) {
	changes := make(chan struct{}, 1)
	defer q.store.Watch(q.keyWithID(bollard.GetJobFinishedID(id)), changes)()
	defer q.store.Watch(q.keyWithID(bollard.QueueRevoked), changes)()
	var storeErr error // of the latest check that ctx did not interrupt
	for backoff := newStoreBackoff(); ; {
		delay := pollInterval
		switch stored, err := q.getJobIfFinished(ctx, id); {
		case stored != nil && enqueued != nil && enqueued.ID != "" && stored.Body != enqueued.Body:
			return nil, errJobReplaced
		case stored != nil:
			return q.decodeJob(stored)
		case err == nil:
			storeErr = nil
			backoff.Reset()
		case !errs.IsStoreFailure(err):
			return nil, err
		case ctx.Err() == nil:
			storeErr, delay = err, backoff.NextBackOff()
		}
		if _ = notify.Sleep(ctx, delay, changes); ctx.Err() == nil {
			continue
		}
		if storeErr != nil {
			return nil, fmt.Errorf("%w while the job's state was unknown: %s", ctx.Err(), storeErr.Error())
		}
		return nil, fmt.Errorf("%w before the job finished", ctx.Err())
	}
}

// getJobIfFinished returns nil for an unfinished job, and makes the store publish when that finishes.
// It reads no payload until then.
func (q *untypedQueue) getJobIfFinished(ctx context.Context, id string) (*bollard.Job, error) {
	for {
		err := q.controlStoredJob(ctx, bollard.JobControlRequest{Queue: q.key, ID: id, Action: bollard.JobWatch, Retain: waitRetention})
		if !errors.Is(err, bollard.ErrConflict) {
			return nil, err
		}
		stored, err := q.store.JobGet(ctx, bollard.JobGetRequest{Queue: q.key, ID: id})
		if err != nil {
			return nil, err
		}
		// Between the two calls the job may have been retried, or replaced by one with its ID.
		if stored.State == bollard.JobCompleted || stored.State == bollard.JobDead {
			return &stored, nil
		}
	}
}
