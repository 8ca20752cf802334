package bollard

import (
	"context"
	"time"
)

// WorkflowStore has the operations on a workflow's record, whose key is of [KindWorkflow] and has
// only an ID. The record collects the outcomes of steps, which live in their queues; see
// [StepStore]. Its operations work on a full store.
type WorkflowStore interface {
	// WorkflowCreate commits or aborts a workflow, unless it has a record, and returns the record
	// without its Graph.
	WorkflowCreate(ctx context.Context, r WorkflowCreateRequest) (Workflow, error)
	// WorkflowGet returns a record, or ErrNotFound.
	WorkflowGet(ctx context.Context, r WorkflowGetRequest) (Workflow, error)
	// WorkflowUpdate merges statuses into a record and returns the result, or ErrNotFound. A status
	// is ignored if its step's outcome is final, or if it is not final itself and the step has
	// had one with the same or a higher Version.
	WorkflowUpdate(ctx context.Context, r WorkflowUpdateRequest) (Workflow, error)
}

// WorkflowRetention is how long a record lasts after its workflow has finished or was aborted.
const WorkflowRetention = 24 * time.Hour

// StepOutcome is what a step's dependents need to know about it. Scripts rely on its values.
type StepOutcome uint8

// The outcomes.
const (
	// StepPending is a step that has not finished, or that was retried.
	StepPending StepOutcome = iota
	StepDead
	StepCompleted
	StepCompletedWithResult
	// StepCanceled is a step whose job was removed before it completed.
	StepCanceled
)

// IsFinal reports whether a step with this outcome can never have another.
func (o StepOutcome) IsFinal() bool { return o >= StepCompleted }

// IsFailure reports whether the step is dead or canceled.
func (o StepOutcome) IsFailure() bool { return o == StepDead || o == StepCanceled }

// StepStatus is a step's outcome. Version counts the changes of the outcome.
type StepStatus struct {
	Outcome StepOutcome
	Version int64
}

// Workflow is a workflow's record.
type Workflow struct {
	// Outcomes has one entry for each step. It is empty if the workflow was aborted.
	Outcomes []StepOutcome
	// Revision counts the outcomes that have changed to or from a failure.
	Revision int64
	// Graph is opaque to the store, and never changes.
	Graph string
	// FinishedAt is when the last outcome became final, or zero.
	CreatedAt, FinishedAt time.Time
}

// WorkflowCreateRequest commits a workflow, or aborts it if StepCount is zero.
type WorkflowCreateRequest struct {
	Key       Key
	StepCount int
	Graph     string
}

// IsIdempotent reports whether the request is safe to send twice.
func (WorkflowCreateRequest) IsIdempotent() bool { return true }

// WorkflowGetRequest names a workflow.
type WorkflowGetRequest struct {
	Key     Key
	NoGraph bool // leaves Graph out of the reply
}

// IsIdempotent reports whether the request is safe to send twice.
func (WorkflowGetRequest) IsIdempotent() bool { return true }

// StepUpdate is the status of the step at Index. An Index past the last step is ignored.
type StepUpdate struct {
	Index int
	StepStatus
}

// WorkflowUpdateRequest has up to [MaxJobBatchSize] updates, of distinct steps.
type WorkflowUpdateRequest struct {
	Key     Key
	Updates []StepUpdate
	NoGraph bool // leaves Graph out of the reply
}

// IsIdempotent reports whether the request is safe to send twice.
func (WorkflowUpdateRequest) IsIdempotent() bool { return true }
