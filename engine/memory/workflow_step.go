package memory

import (
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard"
)

// queueSteps is the workflow state of a queue that has had a step.
type queueSteps struct {
	staged map[string]*bollard.NewJob // by ID; At is when the step may run
	topics [bollard.TopicCheck + 1]messageTopic
}

// stepState is the part of a job that makes it a step.
type stepState struct {
	isHeld   bool // it has not been released
	version  int64
	revision int64 // of the latest command that it accepted
}

// pinDuration is added to the retention of a step that is dead or has a result. It equals
// PIN_DURATION in the network engine's lua/queue/workflow_hooks.lua.
const pinDuration = int64(30 * 365 * 24 * time.Hour / time.Microsecond)

// getStep returns nil for a job that is not a step.
func (j *queuedJob) getStep() *stepState {
	if j == nil || j.extension == nil {
		return nil
	}
	return j.extension.step
}

func (j *queuedJob) isHeldStep() bool { return j.getStep() != nil && j.getStep().isHeld }

// getStepOutcome returns the outcome that a step has in state.
func (j *queuedJob) getStepOutcome(state bollard.JobState) bollard.StepOutcome {
	switch {
	case state == bollard.JobDead:
		return bollard.StepDead
	case state != bollard.JobCompleted:
		return bollard.StepPending
	case j.extension.result != "":
		return bollard.StepCompletedWithResult
	}
	return bollard.StepCompleted
}

// getPinDuration returns the part of a step's retention that is due to its outcome.
func getPinDuration(outcome bollard.StepOutcome) int64 {
	if outcome == bollard.StepDead || outcome == bollard.StepCompletedWithResult {
		return pinDuration
	}
	return 0
}

// recordStepTransition must be called before a job moves to state.
func (q *jobQueue) recordStepTransition(j *queuedJob, state bollard.JobState) {
	if j.getStep() == nil {
		return
	}
	if previous, outcome := j.getStepOutcome(j.state), j.getStepOutcome(state); outcome != previous {
		j.extension.retain += getPinDuration(outcome) - getPinDuration(previous)
		q.addStepMessage(j, outcome)
	}
}

// recordStepRemoval must be called before Cancel or Delete removes a job.
func (q *jobQueue) recordStepRemoval(j *queuedJob) {
	if j.getStep() != nil && j.state != bollard.JobCompleted {
		q.addStepMessage(j, bollard.StepCanceled)
	}
}

func (q *jobQueue) addStepMessage(j *queuedJob, outcome bollard.StepOutcome) {
	step, now := j.getStep(), time.UnixMicro(q.now)
	step.version++
	q.putMessage(bollard.TopicStep, bollard.Message{ID: j.id, Status: bollard.StepStatus{Outcome: outcome, Version: step.version}, WrittenAt: now, DueAt: now})
}

func getStagedSize(n *bollard.NewJob) int64 {
	return jobSize + extensionSize + int64(len(n.ID)+len(n.Body)+len(n.Group))
}

// StepStage implements [bollard.StepStore].
func (s *Store) StepStage(ctx context.Context, r bollard.StepStageRequest) error {
	maxBytes := queueSize + messageSize + int64(len(r.Workflow))
	for i := range r.Steps {
		maxBytes += getStagedSize(&r.Steps[i])
	}
	for {
		_, err := withQueue(ctx, s, r.Queue, func(q *jobQueue) (none struct{}, _ error) {
			if !s.budget.reserve(maxBytes) {
				return none, errFull
			}
			defer s.budget.release(maxBytes)
			if q == nil {
				q = newJobQueue(s, r.Queue.Name)
				s.queues.queues[q.name] = q
			}
			q.stageSteps(&r)
			return none, nil
		})
		// Steps that could never fit must not evict the cache first.
		if !errors.Is(err, errFull) || maxBytes > s.budget.maxBytes || !s.freeMemory() {
			return err
		}
	}
}

func (q *jobQueue) stageSteps(r *bollard.StepStageRequest) {
	if q.steps == nil {
		q.steps = &queueSteps{staged: map[string]*bollard.NewJob{}, topics: [...]messageTopic{newMessageTopic(), newMessageTopic()}}
	}
	now := time.UnixMicro(q.now)
	for _, n := range r.Steps {
		if q.jobs[n.ID] == nil && q.steps.staged[n.ID] == nil && q.steps.topics[bollard.TopicStep].byID[n.ID] == nil {
			n.At, n.Delay = time.UnixMicro(max(q.now+n.Delay.Microseconds(), n.At.UnixMicro())), 0
			q.steps.staged[n.ID] = &n
			q.addUsage(getStagedSize(&n))
		}
	}
	q.putMessage(bollard.TopicCheck, bollard.Message{ID: r.Workflow, StepCount: r.StepCount, WrittenAt: now, DueAt: now.Add(r.CheckDelay)})
}

// StepControl implements [bollard.StepStore].
func (s *Store) StepControl(ctx context.Context, r bollard.StepControlRequest) ([]bollard.StepReport, error) {
	return withQueue(ctx, s, r.Queue, func(q *jobQueue) ([]bollard.StepReport, error) {
		reports := make([]bollard.StepReport, len(r.Commands))
		for i, command := range r.Commands {
			if reports[i].Outcome = bollard.StepCanceled; q != nil && q.steps != nil {
				q.applyStepCommand(command, r.Revision)
				reports[i] = q.getStepReport(command.ID)
			}
		}
		return reports, nil
	})
}

func (q *jobQueue) applyStepCommand(command bollard.StepCommand, revision int64) {
	if command.Action == bollard.StepInspect {
		return
	}
	j := q.jobs[command.ID]
	if n := q.steps.staged[command.ID]; n != nil {
		delete(q.steps.staged, n.ID)
		if q.addUsage(-getStagedSize(n)); command.Action != bollard.StepDetach && j == nil {
			j = q.createJob(n, "")
			q.ensureExtension(j).step = &stepState{isHeld: true}
		}
	}
	switch step := j.getStep(); {
	case step == nil:
	case command.Action == bollard.StepDetach:
		q.detachStep(j, command.Error)
	case !step.isHeld:
	case command.Action == bollard.StepRelease:
		step.isHeld = false
		q.setError(j, "")
		q.unblockJob(j)
	case revision >= step.revision:
		step.revision = revision
		state, lastError := bollard.JobBlocked, ""
		if command.Action == bollard.StepKill {
			state, lastError = bollard.JobDead, command.Error
		}
		if q.setError(j, lastError); j.state != state {
			q.transitionJob(j, state, q.now)
		}
	}
}

func (q *jobQueue) detachStep(j *queuedJob, lastError string) {
	x := j.extension
	if pin := getPinDuration(j.getStepOutcome(j.state)); pin > 0 {
		x.step, x.retain = nil, max(x.retain-pin, q.now+bollard.WorkflowRetention.Microseconds()-j.timestamp)
		q.transitionJob(j, j.state, j.timestamp)
	} else if x.step.isHeld {
		x.step = nil
		q.setError(j, lastError)
		q.transitionJob(j, bollard.JobDead, q.now)
	}
}

func (q *jobQueue) getStepReport(id string) bollard.StepReport {
	if j := q.jobs[id]; j.getStep() != nil {
		report := bollard.StepReport{Outcome: j.getStepOutcome(j.state), Version: j.getStep().version, State: j.state}
		if j.state == bollard.JobDelayed && j.timestamp <= q.now {
			report.State = bollard.JobReady
		}
		return report
	}
	if q.steps.staged[id] != nil {
		return bollard.StepReport{State: bollard.JobBlocked}
	}
	if message := q.steps.topics[bollard.TopicStep].byID[id]; message != nil {
		return bollard.StepReport{StepStatus: message.Status}
	}
	return bollard.StepReport{Outcome: bollard.StepCanceled}
}
