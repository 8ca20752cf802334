package queue

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// WorkflowStatus describes a workflow that has started.
type WorkflowStatus struct {
	ID string
	// Steps is in the order of [Workflow.Add].
	Steps     []StepStatus
	StartedAt time.Time
	// FinishedAt is when the workflow recorded that every step had completed or been canceled,
	// which is shortly after the last one did. Until then it is zero.
	FinishedAt time.Time
}

// StepStatus describes a step. ID is its job's ID in Queue.
type StepStatus struct {
	Queue, ID string
	State     State
	// Canceled means that Cancel, Delete or Clear removed the job before it completed. State is then Dead.
	Canceled bool
	// DependsOn has the step's dependencies, as indexes into Steps that are below its own.
	DependsOn []int
}

// GetWorkflow returns the state of each step of a workflow. It reads no payload, and is not an
// atomic snapshot. It fails with ErrNotFound if the workflow never started, or finished more than
// a day ago.
func GetWorkflow(ctx context.Context, s bollard.Store, id string) (WorkflowStatus, error) {
	const op = "queue.GetWorkflow"
	id = strings.ToLower(strings.TrimSpace(id))
	if err := validate.Store(s); err != nil {
		return WorkflowStatus{}, errs.Wrap(op, newWorkflowKey(id), err)
	}
	if err := validateID(id); err != nil {
		return WorkflowStatus{}, errs.Wrap(op, newWorkflowKey(id), err)
	}
	status, err := (&coordinator{store: s}).getStatus(ctx, id)
	return status, errs.Wrap(op, newWorkflowKey(id), err)
}

func (c *coordinator) getStatus(ctx context.Context, id string) (WorkflowStatus, error) {
	s, err := c.loadSnapshot(ctx, id, nil)
	if err != nil {
		return WorkflowStatus{}, err
	}
	reports, missingSteps := make([]bollard.StepReport, len(s.Outcomes)), stepStatuses{}
	newCommand := func(index int) bollard.StepCommand {
		return bollard.StepCommand{ID: formatStepID(id, index), Action: bollard.StepInspect}
	}
	err = c.controlSteps(ctx, s, s.listUnfinishedSteps(), newCommand, func(index int, report bollard.StepReport) {
		if reports[index] = report; report.Outcome == bollard.StepCanceled {
			missingSteps[index] = report.StepStatus
		}
	})
	if err == nil && len(missingSteps) > 0 {
		// If an interrupted Clear has deleted every check message, nothing else finishes the workflow.
		_ = c.propagateStatuses(ctx, id, missingSteps, nil)
		// A step may have completed and been deleted since the record was read.
		s, err = c.loadSnapshot(ctx, id, nil)
	}
	if err != nil {
		return WorkflowStatus{}, err
	}
	status := WorkflowStatus{ID: id, Steps: make([]StepStatus, len(reports)), StartedAt: s.CreatedAt, FinishedAt: s.FinishedAt}
	for index, report := range reports {
		step := StepStatus{Queue: s.graph.getQueueName(index), ID: formatStepID(id, index), DependsOn: slices.Clone(s.graph.steps[index].dependencies)}
		if s.Outcomes[index].IsFinal() {
			report = bollard.StepReport{Outcome: s.Outcomes[index]}
		}
		switch {
		case report.State != 0:
			step.State = State(report.State)
		case isCompleted(report.Outcome):
			step.State = Completed
		default:
			step.State, step.Canceled = Dead, true
		}
		status.Steps[index] = step
	}
	return status, nil
}

func isCompleted(o bollard.StepOutcome) bool { return o.IsFinal() && !o.IsFailure() }

var errDependencyPending = fmt.Errorf("%w: not all of the step's dependencies have completed", bollard.ErrConflict)

// GetDependencyResults returns the results of a step's dependencies, in the order of [DependsOn],
// decoded with the codec of this job's queue. The result is zero for a dependency that set none,
// and under [IgnoreDependencyFailures] for one that did not complete; use a pointer type for R to
// detect that.
//
// It fails with ErrInvalid if the job is not a step, with ErrConflict if the step still waits for a
// dependency, and with ErrNotFound if Delete or Clear has removed a result.
func (j *Job[T]) GetDependencyResults[R any](ctx context.Context) ([]R, error) {
	const op = "queue.GetDependencyResults"
	if j == nil || j.queue == nil || getWorkflowID(j.ID) == "" {
		return nil, &bollard.Error{Op: op, Err: errs.Invalidf("the job is not a step of a workflow")}
	}
	if j.State == Blocked {
		return nil, j.queue.wrapError(op, j.ID, errDependencyPending)
	}
	results, err := j.queue.loadDependencyResults[R](ctx, j.ID)
	return results, j.queue.wrapError(op, j.ID, err)
}

func (q *untypedQueue) loadDependencyResults[R any](ctx context.Context, jobID string) ([]R, error) {
	id, index := parseStepID(jobID)
	s, err := q.workflows.loadSnapshot(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	if index >= len(s.Outcomes) {
		return nil, bollard.ErrNotFound
	}
	step := &s.graph.steps[index]
	if !step.ignoresFailures && s.newCommand(index).Action != bollard.StepRelease {
		return nil, errDependencyPending
	}
	results := make([]R, len(step.dependencies))
	err = forEachConcurrently(step.dependencies, func(i, dependency int) error {
		if s.Outcomes[dependency] != bollard.StepCompletedWithResult {
			return nil
		}
		job, err := q.store.JobGet(ctx, bollard.JobGetRequest{Queue: newQueueKey(s.graph.getQueueName(dependency)), ID: formatStepID(id, dependency)})
		if err == nil {
			results[i], err = decodeResult[R](q.options.Codec, job.Result)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.describeDependency(dependency), err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}
