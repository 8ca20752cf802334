package policy

import (
	"context"

	"github.com/bollard-go/bollard"
)

// Like queue operations, workflow operations have no fallback.

func (w *wrapper) WorkflowCreate(ctx context.Context, r bollard.WorkflowCreateRequest) (bollard.Workflow, error) {
	return runOperation(ctx, w, singleShard("WorkflowCreate", r.Key), r, bollard.Store.WorkflowCreate, nil)
}

func (w *wrapper) WorkflowGet(ctx context.Context, r bollard.WorkflowGetRequest) (bollard.Workflow, error) {
	return runOperation(ctx, w, singleShard("WorkflowGet", r.Key), r, bollard.Store.WorkflowGet, nil)
}

func (w *wrapper) WorkflowUpdate(ctx context.Context, r bollard.WorkflowUpdateRequest) (bollard.Workflow, error) {
	return runOperation(ctx, w, singleShard("WorkflowUpdate", r.Key), r, bollard.Store.WorkflowUpdate, nil)
}

// StepStage reports each step to the observer as an item, as JobAddMany does each job.
func (w *wrapper) StepStage(ctx context.Context, r bollard.StepStageRequest) error {
	c := call{wrapper: w, target: singleShard("StepStage", r.Queue)}
	ctx = c.notifyStart(ctx, len(r.Steps))
	reply, err := c.runWithFallback(ctx, &r, func(s bollard.Store, ctx context.Context, r bollard.StepStageRequest) (struct{}, error) {
		return struct{}{}, s.StepStage(ctx, r)
	}, &hooks[bollard.StepStageRequest, struct{}]{})
	if w.observer.Done != nil {
		for range r.Steps {
			c.addOutcome(c.classifyResult(ctx, reply, err, nil))
		}
		c.notifyDone(ctx, err)
	}
	return err
}

func (w *wrapper) StepControl(ctx context.Context, r bollard.StepControlRequest) ([]bollard.StepReport, error) {
	return runOperation(ctx, w, singleShard("StepControl", r.Queue), r, bollard.Store.StepControl, nil)
}

func (w *wrapper) MessageClaim(ctx context.Context, r bollard.MessageClaimRequest) (bollard.MessageClaimReply, error) {
	return runOperation(ctx, w, singleShard("MessageClaim", r.Queue), r, bollard.Store.MessageClaim, nil)
}

func (w *wrapper) MessageList(ctx context.Context, r bollard.MessageListRequest) ([]bollard.Message, error) {
	return runOperation(ctx, w, singleShard("MessageList", r.Queue), r, bollard.Store.MessageList, nil)
}
