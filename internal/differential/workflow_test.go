package differential

import (
	"fmt"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestWorkflow_RandomRecordOperations(t *testing.T) {
	t.Parallel()
	compareEngines(t, func(r *scenarioRun) {
		for range 400 {
			key := bollard.Key{Kind: bollard.KindWorkflow, ID: fmt.Sprint("w", r.IntN(3))}
			switch n := r.IntN(10); {
			case n < 1:
				r.advanceClock(pickRandom(r, time.Millisecond, time.Second, 13*time.Hour))
			case n < 3:
				request := bollard.WorkflowCreateRequest{Key: key, StepCount: r.IntN(6), Graph: pickRandom(r, "", "a", "\x00\xff")}
				record, err := r.store.WorkflowCreate(r.ctx, request)
				r.recordStep(request, record, err)
			case n < 4:
				request := bollard.WorkflowGetRequest{Key: key, NoGraph: r.IntN(2) == 0}
				record, err := r.store.WorkflowGet(r.ctx, request)
				r.recordStep(request, record, err)
			default:
				request := bollard.WorkflowUpdateRequest{Key: key, NoGraph: r.IntN(2) == 0}
				for _, index := range r.Perm(6)[:r.IntN(4)] {
					outcome := bollard.StepOutcome(r.IntN(pickRandom(r, 2, 5)))
					request.Updates = append(request.Updates, bollard.StepUpdate{Index: index, Outcome: outcome, Version: r.Int64N(8)})
				}
				record, err := r.store.WorkflowUpdate(r.ctx, request)
				r.recordStep(request, record, err)
			}
		}
	}, nil)
}

func TestWorkflow_RandomStepOperations(t *testing.T) {
	t.Parallel()
	compareEngines(t, func(r *scenarioRun) {
		f := &stepFixture{scenarioRun: r, queue: bollard.Key{Kind: bollard.KindQueue, Name: "steps"}}
		for range 700 {
			f.runRandomOperation()
		}
	}, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
		testutil.RequireNoError(t, testserver.CheckQueue(r.ctx, server.Client, "steps"))
	})
}

// stepFixture keeps the leases and the messages that it has claimed, so that it can report them late.
type stepFixture struct {
	*scenarioRun
	queue      bollard.Key
	claimCount uint64
	leases     []bollard.JobLease
	messages   [bollard.TopicCheck + 1][]bollard.Message
}

const stepIDCount = 10

// pickStepIDs returns one to four distinct IDs.
func (f *stepFixture) pickStepIDs() (ids []string) {
	for _, n := range f.Perm(stepIDCount)[:1+f.IntN(4)] {
		ids = append(ids, fmt.Sprint("s", n))
	}
	return ids
}

func (f *stepFixture) pickDuration() time.Duration {
	return pickRandom(f.scenarioRun, 0, 0, time.Second, time.Minute, 48*time.Hour)
}

func (f *stepFixture) pickRetention() bollard.JobRetention {
	return bollard.JobRetention{Completed: pickRandom(f.scenarioRun, -1, 1, 0), Dead: pickRandom(f.scenarioRun, -1, 1, 0)}
}

func (f *stepFixture) runRandomOperation() {
	switch n := f.IntN(200); {
	case n < 20:
		f.advanceClock(pickRandom(f.scenarioRun, time.Millisecond, time.Second, time.Second, bollard.MessageLease, time.Minute, 25*time.Hour))
	case n < 21:
		f.recordStep("clear", f.store.QueueControl(f.ctx, bollard.QueueControlRequest{Queue: f.queue, Action: bollard.QueueClear}))
	case n < 45:
		f.stageSteps()
	case n < 90:
		r := bollard.StepControlRequest{Queue: f.queue, Revision: f.Int64N(3)}
		for _, id := range f.pickStepIDs() {
			action := pickRandom(f.scenarioRun, bollard.StepRelease, bollard.StepAction(f.IntN(4)), bollard.StepAction(f.IntN(5)))
			r.Commands = append(r.Commands, bollard.StepCommand{ID: id, Action: action, Error: pickRandom(f.scenarioRun, "a", "b")})
		}
		reports, err := f.store.StepControl(f.ctx, r)
		f.recordStep(r, reports, err)
	case n < 110:
		f.claimJobs()
	case n < 135:
		f.settleJob()
	case n < 160:
		action := pickRandom(f.scenarioRun, bollard.JobCancel, bollard.JobRetry, bollard.JobRetry, bollard.JobDelete, bollard.JobRunNow, bollard.JobWatch)
		r := bollard.JobControlRequest{Queue: f.queue, ID: f.pickStepIDs()[0], Action: action, Retain: time.Minute}
		f.recordStep(r, f.store.JobControl(f.ctx, r))
	case n < 185:
		f.claimMessages()
	default:
		counts, err := f.store.QueueGet(f.ctx, bollard.QueueGetRequest{Queue: f.queue})
		f.recordStep(counts, err)
		for n := range stepIDCount {
			job, err := f.store.JobGet(f.ctx, bollard.JobGetRequest{Queue: f.queue, ID: fmt.Sprint("s", n)})
			f.recordStep(job, err)
		}
	}
}

func (f *stepFixture) stageSteps() {
	r := bollard.StepStageRequest{Queue: f.queue, Workflow: fmt.Sprint("w", f.IntN(3)), StepCount: f.IntN(3), CheckDelay: f.pickDuration()}
	for _, id := range f.pickStepIDs() {
		r.Steps = append(r.Steps, bollard.NewJob{
			ID: id, Body: fmt.Sprint("body", f.IntN(100)), Priority: 1 + f.IntN(2), MaxAttempts: f.IntN(3),
			Delay: pickRandom(f.scenarioRun, 0, 0, 0, time.Second), Retain: f.pickDuration(), Group: pickRandom(f.scenarioRun, "", "", "g", "\x00h"),
		})
	}
	f.recordStep(r, f.store.StepStage(f.ctx, r))
}

func (f *stepFixture) claimJobs() {
	f.claimCount++
	r := bollard.JobClaimRequest{
		Queue: f.queue, Token: bollard.Nonce{Source: 1, Serial: f.claimCount}, MaxJobs: 1 + f.IntN(3),
		Lease: time.Minute, MaxAttempts: 2, Keep: f.pickRetention(),
	}
	reply, err := f.store.JobClaim(f.ctx, r)
	f.recordStep(r, reply, err)
	for _, job := range reply.Jobs {
		f.leases = append(f.leases, bollard.JobLease{ID: job.ID, Token: r.Token})
	}
}

func (f *stepFixture) settleJob() {
	if len(f.leases) == 0 {
		return
	}
	outcome := pickRandom(f.scenarioRun, bollard.JobSucceeded, bollard.JobSucceeded, bollard.JobFailed, bollard.JobFailedPermanently, bollard.JobReleased)
	r := bollard.JobSettleRequest{Queue: f.queue, Keep: f.pickRetention(), Results: []bollard.JobResult{
		{JobLease: f.leases[0], Outcome: outcome, Error: "failed", Result: pickRandom(f.scenarioRun, "", "result")},
	}}
	f.leases = f.leases[1:]
	held, err := f.store.JobSettle(f.ctx, r)
	f.recordStep(r, held, err)
}

func (f *stepFixture) claimMessages() {
	topic := pickRandom(f.scenarioRun, bollard.TopicStep, bollard.TopicStep, bollard.TopicCheck)
	r, after := bollard.MessageClaimRequest{Queue: f.queue, Topic: topic, MaxCount: f.IntN(6)}, bollard.Message{}
	for _, after = range f.messages[topic] {
		if f.IntN(5) > 0 {
			r.Acks = append(r.Acks, bollard.MessageAck{Message: after, Delay: pickRandom(f.scenarioRun, 0, 0, time.Second)})
		}
	}
	reply, err := f.store.MessageClaim(f.ctx, r)
	f.messages[topic] = reply.Messages
	messages, listErr := f.store.MessageList(f.ctx, bollard.MessageListRequest{Queue: f.queue, Topic: topic, After: after})
	f.recordStep(r, reply, err, messages, listErr)
}
