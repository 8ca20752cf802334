package conformance

import (
	"fmt"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// stageStep stages the step "s" in the test case's queue.
func (e *env) stageStep() (*textQueue, bollard.Key) {
	e.Helper()
	q, key := e.newQueue(queue.Options{}), bollard.Key{Kind: bollard.KindQueue, Name: e.name}
	e.requireNoError(e.store.StepStage(e.ctx, bollard.StepStageRequest{
		Queue: key, Workflow: e.name, StepCount: 1, CheckDelay: longDuration, Steps: []bollard.NewJob{{ID: "s", Body: "\x00\x00s", Priority: 2}},
	}))
	return q, key
}

// requireStepState applies an action to the step "s", and requires the resulting state.
func (e *env) requireStepState(key bollard.Key, action bollard.StepAction, revision int64, expected bollard.JobState) {
	e.Helper()
	reports, err := e.store.StepControl(e.ctx, bollard.StepControlRequest{Queue: key, Revision: revision, Commands: []bollard.StepCommand{{ID: "s", Action: action}}})
	e.requireNoError(err)
	requireEqual(e, "state", reports[0].State, expected)
}

// workflowStoreCases call the Store directly, because only crashes and delays cause these requests.
var workflowStoreCases = []testCase{
	{"a staged step is invisible, and detaching it deletes it", func(e *env) {
		q, key := e.stageStep()
		e.requireQueueStats(q, queue.Stats{})
		e.requireClaim(q, 1, "")
		e.requireErrorIs(testutil.ErrorOf(q.Get(e.ctx, "s")), bollard.ErrNotFound)
		e.requireStepState(key, bollard.StepInspect, 0, bollard.JobBlocked)
		e.requireStepState(key, bollard.StepDetach, 0, 0)
		e.requireStepState(key, bollard.StepRelease, 0, 0)
	}},
	{"a late command does not undo a newer one, and a release is permanent", func(e *env) {
		_, key := e.stageStep()
		e.requireStepState(key, bollard.StepHold, 2, bollard.JobBlocked)
		e.requireStepState(key, bollard.StepKill, 1, bollard.JobBlocked)
		e.requireStepState(key, bollard.StepKill, 3, bollard.JobDead)
		e.requireStepState(key, bollard.StepHold, 2, bollard.JobDead)
		e.requireStepState(key, bollard.StepRelease, 0, bollard.JobReady)
		e.requireStepState(key, bollard.StepKill, 4, bollard.JobReady)
	}},
	{"acknowledging a message does not delete the one that replaced it", func(e *env) {
		_, key := e.stageStep()
		claimMessages := func(acks ...bollard.MessageAck) []bollard.Message {
			reply, err := e.store.MessageClaim(e.ctx, bollard.MessageClaimRequest{Queue: key, Acks: acks, MaxCount: 2})
			e.requireNoError(err)
			requireEqual(e, "message count", len(reply.Messages), 1)
			return reply.Messages
		}
		e.requireStepState(key, bollard.StepKill, 1, bollard.JobDead)
		dead := claimMessages()[0]
		requireEqual(e, "first status", dead.Status, bollard.StepStatus{Outcome: bollard.StepDead, Version: 1})
		e.requireStepState(key, bollard.StepHold, 2, bollard.JobBlocked)
		requireEqual(e, "second status", claimMessages(bollard.MessageAck{Message: dead})[0].Status, bollard.StepStatus{Version: 2})
	}},
	{"only the first commit or abort of a workflow applies", func(e *env) {
		for id, stepCounts := range map[string][]int{"committed": {1, 0, 2}, "aborted": {0, 1}} {
			key := bollard.Key{Kind: bollard.KindWorkflow, ID: e.name + id}
			for _, stepCount := range stepCounts {
				record, err := e.store.WorkflowCreate(e.ctx, bollard.WorkflowCreateRequest{Key: key, StepCount: stepCount})
				e.requireNoError(err)
				requireEqual(e, "step count", len(record.Outcomes), stepCounts[0])
			}
			// A record expires only once its workflow has finished.
			updates := []bollard.StepUpdate{{Outcome: bollard.StepCanceled}}
			e.requireNoError(testutil.ErrorOf(e.store.WorkflowUpdate(e.ctx, bollard.WorkflowUpdateRequest{Key: key, Updates: updates})))
		}
	}},
	{"a repeated status counts once, and a late one does not undo a retry", func(e *env) {
		key := bollard.Key{Kind: bollard.KindWorkflow, ID: e.name}
		e.requireNoError(testutil.ErrorOf(e.store.WorkflowCreate(e.ctx, bollard.WorkflowCreateRequest{Key: key, StepCount: 2, Graph: "graph"})))
		for _, c := range []struct {
			update   bollard.StepUpdate
			expected string // the outcomes, the revision, and whether the workflow has finished
		}{
			{bollard.StepUpdate{Index: 0, Outcome: bollard.StepCompleted, Version: 1}, "[2 0] 0 false"},
			{bollard.StepUpdate{Index: 0, Outcome: bollard.StepCompleted, Version: 1}, "[2 0] 0 false"},
			{bollard.StepUpdate{Index: 0, Outcome: bollard.StepCanceled}, "[2 0] 0 false"},
			{bollard.StepUpdate{Index: 1, Outcome: bollard.StepPending, Version: 2}, "[2 0] 0 false"},
			{bollard.StepUpdate{Index: 1, Outcome: bollard.StepDead, Version: 1}, "[2 0] 0 false"},
			{bollard.StepUpdate{Index: 1, Outcome: bollard.StepDead, Version: 3}, "[2 1] 1 false"},
			{bollard.StepUpdate{Index: 1, Outcome: bollard.StepCanceled}, "[2 4] 2 true"},
		} {
			record, err := e.store.WorkflowUpdate(e.ctx, bollard.WorkflowUpdateRequest{Key: key, Updates: []bollard.StepUpdate{c.update}})
			e.requireNoError(err)
			requireEqual(e, "graph", record.Graph, "graph")
			requireEqual(e, "record", fmt.Sprintf("%d %d %t", record.Outcomes, record.Revision, !record.FinishedAt.IsZero()), c.expected)
		}
	}},
}
