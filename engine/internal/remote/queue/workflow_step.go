package queue

import (
	"context"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// stepCost is the cost of one step or message, so that a full request has a script to itself.
const stepCost = dispatch.MaxBatchCost / bollard.MaxJobBatchSize

var stepStage = newOperation(scriptSpec[bollard.StepStageRequest, struct{}]{
	script: script.New("queue/workflow_step_stage", script.DenyOOM), durable: true,
	encode: func(e *wire.Encoder, args *[]string, calls []*queueCall[bollard.StepStageRequest, struct{}]) {
		r := &calls[0].Request.parameters
		e.PutString(r.Workflow)
		e.PutDouble(int64(r.StepCount))
		e.PutDouble(r.CheckDelay.Microseconds())
		e.PutUint16(len(*args))
		e.PutUint16(len(r.Steps))
		for i := range r.Steps {
			e.PutString(r.Steps[i].ID)
		}
		for i := range r.Steps {
			step := &r.Steps[i]
			e.PutByte(step.Priority)
			e.PutDouble(int64(step.MaxAttempts))
			e.PutDouble(step.Delay.Microseconds())
			putTime(e, step.At)
			e.PutDouble(step.Retain.Microseconds())
			e.PutString(encodeName(step.Group))
			*args = append(*args, step.Body)
		}
	},
	decode: func(reply transport.Reply, _ []*queueCall[bollard.StepStageRequest, struct{}]) error {
		return decodeResult(reply.Text)
	},
})

// StepStage implements [bollard.StepStore].
func (s *Store) StepStage(ctx context.Context, r bollard.StepStageRequest) error {
	cost := queueLoadCost
	for i := range r.Steps {
		cost += stepCost + len(r.Steps[i].Body)
	}
	r.Steps = slices.Clone(r.Steps)
	_, err := stepStage.runCall(ctx, s, r.Queue, cost, r)
	return err
}

var stepControl = newOperation(scriptSpec[bollard.StepControlRequest, []bollard.StepReport]{
	script: script.New("queue/workflow_step_control", script.AllowOOM),
	encode: func(e *wire.Encoder, _ *[]string, calls []*queueCall[bollard.StepControlRequest, []bollard.StepReport]) {
		r := &calls[0].Request.parameters
		e.PutDouble(r.Revision)
		e.PutUint16(len(r.Commands))
		for _, command := range r.Commands {
			e.PutString(command.ID)
		}
		for _, command := range r.Commands {
			e.PutByte(int(command.Action))
			e.PutString(command.Error)
		}
	},
	decode: func(reply transport.Reply, calls []*queueCall[bollard.StepControlRequest, []bollard.StepReport]) error {
		if len(reply.Items) != 1 {
			return wire.ErrBadReply
		}
		c, d := calls[0], wire.Decoder{Remaining: reply.Items[0].Text}
		var reports []bollard.StepReport
		for hasMore := true; hasMore; hasMore = d.Remaining != "" && len(reports) < len(c.Request.parameters.Commands) {
			reports = append(reports, bollard.StepReport{StepStatus: readStepStatus(&d), State: bollard.JobState(d.ReadBytes(1)[0])})
		}
		c.Reply = reports
		return d.Finish()
	},
})

// readStepStatus reads a version and an outcome. An unknown outcome, which only corrupt data has,
// reads as canceled, so that it cannot release a dependent.
func readStepStatus(d *wire.Decoder) bollard.StepStatus {
	return bollard.StepStatus{Version: d.ReadDouble(), Outcome: min(bollard.StepOutcome(d.ReadBytes(1)[0]), bollard.StepCanceled)}
}

// StepControl implements [bollard.StepStore].
func (s *Store) StepControl(ctx context.Context, r bollard.StepControlRequest) ([]bollard.StepReport, error) {
	r.Commands = slices.Clone(r.Commands)
	return stepControl.runCall(ctx, s, r.Queue, queueLoadCost+stepCost*len(r.Commands), r)
}
