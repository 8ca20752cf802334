package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Stats counts a queue's jobs by state.
type Stats struct {
	Ready, Delayed, Running, Completed, Dead, Blocked int64
	Paused                                            bool
}

// Stats counts the jobs. It reads none of them, so its cost does not grow with
// their number.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	reply, err := q.store.QueueGet(ctx, bollard.QueueGetRequest{Queue: q.key})
	return Stats{
		Ready: reply.Ready, Delayed: reply.Delayed, Running: reply.Running, Completed: reply.Completed, Dead: reply.Dead,
		Blocked: reply.Blocked, Paused: reply.Paused,
	}, q.wrapError("queue.Stats", "", err)
}

// GetOldestReadyAge returns how long the oldest ready job has been ready, or zero if there is none.
// It reads only the first jobs of each priority.
func (q *Queue[T]) GetOldestReadyAge(ctx context.Context) (time.Duration, error) {
	reply, err := q.store.QueueGet(ctx, bollard.QueueGetRequest{Queue: q.key, WithReadyAge: true})
	return reply.ReadyAge, q.wrapError("queue.GetOldestReadyAge", "", err)
}

// Names lists, in order, the queues of a store: those that are paused or have had
// a job since they were last cleared.
func Names(ctx context.Context, s bollard.Store) ([]string, error) {
	const op = "queue.Names"
	if err := validate.Store(s); err != nil {
		return nil, errs.Wrap(op, bollard.Key{}, err)
	}
	names, err := s.QueueList(ctx, bollard.QueueListRequest{})
	return names, errs.Wrap(op, bollard.Key{}, err)
}

// Get returns a job, or ErrNotFound. If the payload does not decode, it returns
// the job with zero Data, and ErrCorrupt.
func (q *Queue[T]) Get(ctx context.Context, id string) (*Job[T], error) {
	const op = "queue.Get"
	if err := validateID(id); err != nil {
		return nil, q.wrapError(op, id, err)
	}
	stored, err := q.getStoredJob(ctx, id)
	if err != nil {
		return nil, q.wrapError(op, id, err)
	}
	job, err := q.decodeJob(&stored)
	return job, q.wrapError(op, id, err)
}

// Cancel removes a job that has not finished, so that it never runs again. If a
// handler is running it, in any process, its context is canceled with the cause [ErrLeaseLost].
//
// It fails with ErrNotFound, or with ErrConflict if the job has finished.
func (q *Queue[T]) Cancel(ctx context.Context, id string) error {
	return q.controlJob(ctx, "queue.Cancel", id, bollard.JobCancel, "the job has finished")
}

// Retry makes a dead job ready again, with all its attempts. It goes last in its [OrderKey]. It fails with
// ErrNotFound, or with ErrConflict if the job is not dead.
func (q *Queue[T]) Retry(ctx context.Context, id string) error {
	return q.controlJob(ctx, "queue.Retry", id, bollard.JobRetry, "the job is not dead")
}

// RunNow makes a delayed job ready, and leaves a ready one unchanged. It fails with ErrNotFound,
// or with ErrConflict if the job is blocked, running or finished.
func (q *Queue[T]) RunNow(ctx context.Context, id string) error {
	return q.controlJob(ctx, "queue.RunNow", id, bollard.JobRunNow, "the job is blocked, running or finished")
}

// Delete removes a completed or dead job. It fails with ErrNotFound, or with
// ErrConflict if the job has not finished.
func (q *Queue[T]) Delete(ctx context.Context, id string) error {
	return q.controlJob(ctx, "queue.Delete", id, bollard.JobDelete, "the job has not finished")
}

func (q *untypedQueue) controlJob(ctx context.Context, op, id string, action bollard.JobAction, conflictReason string) error {
	err := validateID(id)
	if err == nil {
		err = q.controlStoredJob(ctx, bollard.JobControlRequest{Queue: q.key, ID: id, Action: action})
	}
	if err == nil {
		q.deliverStepChange(ctx, id)
	}
	if errors.Is(err, bollard.ErrConflict) {
		err = fmt.Errorf("%w: %s", err, conflictReason)
	}
	return q.wrapError(op, id, err)
}

// Pause stops all processes from claiming jobs. Running jobs continue, and jobs can
// still be enqueued.
func (q *Queue[T]) Pause(ctx context.Context) error {
	return q.controlQueue(ctx, "queue.Pause", bollard.QueuePause, "")
}

// Resume ends a pause.
func (q *Queue[T]) Resume(ctx context.Context) error {
	return q.controlQueue(ctx, "queue.Resume", bollard.QueueResume, "")
}

// Clear removes every job, and cancels those that are running. A pause and the
// schedules stay. It does not block the server, however many jobs there are.
func (q *Queue[T]) Clear(ctx context.Context) error {
	return q.wrapError("queue.Clear", "", q.clearAndReconcile(ctx))
}

func (q *untypedQueue) controlQueue(ctx context.Context, op string, action bollard.QueueAction, schedule string) error {
	return q.wrapError(op, schedule, q.store.QueueControl(ctx, bollard.QueueControlRequest{Queue: q.key, Action: action, Schedule: schedule}))
}
