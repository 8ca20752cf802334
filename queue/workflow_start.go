package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
)

// Start stores all of the workflow's steps or none, even if the process crashes, and returns the
// workflow's ID. The steps without dependencies become ready, and the others [Blocked].
//
// After ErrUnavailable no step will run. After ErrOutcomeUnknown, which comes with the ID, either
// all steps will run or none. In both cases it is safe to call Start again. Once it has succeeded,
// Start returns the ID with ErrConflict.
func (w *Workflow) Start(ctx context.Context) (id string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
		err = w.err
	case len(w.jobs) == 0:
		err = errs.Invalidf("the workflow has no steps")
	case w.isCommitted:
		err = fmt.Errorf("%w: the workflow has already started", bollard.ErrConflict)
	case w.id == "":
		err = w.stageAndCommit(ctx)
	case time.Since(w.stagedAt) > bollard.WorkflowRetention/2:
		// The record may have expired, and then a commit would create it again.
		err = fmt.Errorf("%w: the commit was first sent %v ago, which is too long to resend it", bollard.ErrOutcomeUnknown, time.Since(w.stagedAt))
	default:
		err = w.commitSteps(ctx, true)
	}
	return w.id, errs.Wrap("queue.Workflow.Start", newWorkflowKey(w.id), err)
}

func (w *Workflow) getCoordinator() *coordinator { return &w.jobs[0].queue.workflows.coordinator }

func (w *Workflow) stageAndCommit(ctx context.Context) error {
	id := newWorkflowID()
	jobsByQueue, err := w.newJobs(ctx, id)
	if err != nil {
		return err
	}
	err = forEachConcurrently(jobsByQueue, func(queueIndex int, jobs []bollard.NewJob) error {
		return w.stageJobs(ctx, id, w.graph.queues[queueIndex], jobs)
	})
	if err != nil {
		w.discardSteps(ctx, id)
		if errors.Is(err, bollard.ErrOutcomeUnknown) {
			return notStartedError{err}
		}
		return err
	}
	w.id, w.stagedAt = id, time.Now()
	return w.commitSteps(ctx, false)
}

// newJobs returns the job of each step, grouped like graph.queues.
func (w *Workflow) newJobs(ctx context.Context, id string) ([][]bollard.NewJob, error) {
	jobsByQueue, hasDependent := make([][]bollard.NewJob, len(w.graph.queues)), make([]bool, len(w.jobs))
	for _, step := range w.graph.steps {
		for _, dependency := range step.dependencies {
			hasDependent[dependency] = true
		}
	}
	for index, step := range w.jobs {
		var job bollard.NewJob
		spec, err := step.queue.initJobTemplate(ctx, &job, step.options)
		if err == nil && (job.ID != "" || job.OrderKey != "" || spec.debounce.key != "") {
			err = errs.Invalidf("ID, OrderKey and Debounce are not valid on a workflow step")
		}
		if err != nil {
			return nil, fmt.Errorf("step %d: %w", index, err)
		}
		if !hasDependent[index] { // it may complete before the caller's WaitForJob begins
			job.Retain = max(job.Retain, waitRetention)
		}
		job.ID, job.Body = formatStepID(id, index), job.Body+step.payload
		queueIndex := w.graph.steps[index].queueIndex
		jobsByQueue[queueIndex] = append(jobsByQueue[queueIndex], job)
	}
	return jobsByQueue, nil
}

// stageJobs stages the jobs of one queue, in pages that are bounded in count and in bytes.
func (w *Workflow) stageJobs(ctx context.Context, id, queue string, jobs []bollard.NewJob) error {
	r := bollard.StepStageRequest{Queue: newQueueKey(queue), Workflow: id, StepCount: len(w.jobs), CheckDelay: minCheckDelay}
	for ; len(jobs) > 0; jobs = jobs[len(r.Steps):] {
		count, size := 1, len(jobs[0].Body)
		for ; count < min(len(jobs), bollard.MaxJobBatchSize); count++ {
			if size += len(jobs[count].Body); size > bollard.MaxStepBatchBytes {
				break
			}
		}
		r.Steps = jobs[:count]
		if err := w.getCoordinator().store.StepStage(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// discardSteps deletes the staged steps of a workflow that will never be committed. If that fails,
// the workers of each queue delete them after stagingTimeout.
func (w *Workflow) discardSteps(ctx context.Context, id string) {
	indexesByQueue := make([][]int, len(w.graph.queues))
	for index, step := range w.graph.steps {
		indexesByQueue[step.queueIndex] = append(indexesByQueue[step.queueIndex], index)
	}
	_ = forEachConcurrently(indexesByQueue, func(queueIndex int, indexes []int) error {
		return w.getCoordinator().detachSteps(ctx, w.graph.queues[queueIndex], id, indexes)
	})
}

// commitSteps creates the workflow's record, and makes its steps visible. mayBeCommitted tells
// whether an earlier commit had an unknown outcome.
func (w *Workflow) commitSteps(ctx context.Context, mayBeCommitted bool) error {
	const maxSendCount = 3
	c := w.getCoordinator()
	r := bollard.WorkflowCreateRequest{Key: newWorkflowKey(w.id), StepCount: len(w.jobs), Graph: w.graph.encode()}
	record, err := c.store.WorkflowCreate(ctx, r)
	mayBeCommitted = mayBeCommitted || errors.Is(err, bollard.ErrOutcomeUnknown)
	for sendCount, backoff := 1, newStoreBackoff(); mayBeCommitted && errs.IsStoreFailure(err) && sendCount < maxSendCount; sendCount++ {
		if notify.Sleep(ctx, backoff.NextBackOff(), nil) == nil {
			record, err = c.store.WorkflowCreate(ctx, r)
		}
	}
	if err != nil && mayBeCommitted {
		return errs.WrapPartial(true, err)
	}
	if err == nil && len(record.Outcomes) == 0 {
		err = errs.Unavailable(fmt.Errorf("a worker aborted the workflow, because it was not committed within %v of staging", stagingTimeout))
	}
	if err != nil {
		w.discardSteps(ctx, w.id)
		w.id = ""
		return err
	}
	w.isCommitted = true
	// The workflow has started even if this fails: the workers' checks and retryIfStaged repeat it.
	if graph, err := decodeGraph(r.Graph); err == nil {
		_ = c.reconcileWorkflow(ctx, &workflowSnapshot{record, w.id, graph})
	}
	return nil
}

// notStartedError is the ErrUnavailable of a workflow whose staging had an unknown outcome. It is
// never committed, so none of its steps runs.
type notStartedError struct{ cause error }

func (e notStartedError) Error() string {
	return fmt.Sprintf("%v: no step will run, because staging failed: %v", bollard.ErrUnavailable, e.cause)
}

func (e notStartedError) Is(target error) bool {
	return target == bollard.ErrUnavailable || target != bollard.ErrOutcomeUnknown && errors.Is(e.cause, target)
}
