package queue

import (
	"context"
	"errors"

	"github.com/bollard-go/bollard"
)

// getStoredJob is JobGet that also finds a staged step of a workflow that has started.
func (q *untypedQueue) getStoredJob(ctx context.Context, id string) (job bollard.Job, err error) {
	err = q.retryIfStaged(ctx, id, func() (err error) {
		job, err = q.store.JobGet(ctx, bollard.JobGetRequest{Queue: q.key, ID: id})
		return err
	})
	return job, err
}

// controlStoredJob is JobControl that also finds a staged step of a workflow that has started.
func (q *untypedQueue) controlStoredJob(ctx context.Context, r bollard.JobControlRequest) error {
	return q.retryIfStaged(ctx, r.ID, func() error { return q.store.JobControl(ctx, r) })
}

// retryIfStaged runs an operation on a job. A Start that is interrupted after its commit leaves
// steps staged, so if an unfinished step is not found, it makes that visible and retries once.
func (q *untypedQueue) retryIfStaged(ctx context.Context, jobID string, runOperation func() error) error {
	err := runOperation()
	id, index := parseStepID(jobID)
	if id == "" || !errors.Is(err, bollard.ErrNotFound) {
		return err
	}
	s, err := q.workflows.loadSnapshot(ctx, id, nil)
	if err != nil {
		return err
	}
	if index >= len(s.Outcomes) || s.Outcomes[index].IsFinal() {
		return bollard.ErrNotFound
	}
	if _, err := q.workflows.advanceSteps(ctx, s, []int{index}); err != nil {
		return err
	}
	return runOperation()
}
