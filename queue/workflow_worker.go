package queue

import (
	"context"

	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
)

// deliveryTimeout is how long a worker that has stopped may go on delivering its last results.
const deliveryTimeout = time.Second

// queueWorkflows is a queue's part in moving workflows forward.
type queueWorkflows struct {
	coordinator
	// nextPollAt is when Claim next processes messages. It is nil until a claim reports a step.
	nextPollAt atomic.Pointer[time.Time]
}

// workflowSignals connects a worker's other loops to runWorkflowLoops.
type workflowSignals struct {
	hasSteps, stepReported chan struct{}
}

func newWorkflowSignals() workflowSignals {
	return workflowSignals{make(chan struct{}, 1), make(chan struct{}, 1)}
}

func (s workflowSignals) recordClaim(reply *bollard.JobClaimReply) {
	if reply.HasSteps {
		notify.Signal(s.hasSteps)
	}
}

func (s workflowSignals) recordResults(results []bollard.JobResult) {
	if slices.ContainsFunc(results, func(r bollard.JobResult) bool { return getWorkflowID(r.ID) != "" }) {
		notify.Signal(s.stepReported)
	}
}

// startWorkflowLoops starts runWorkflowLoops. Call stop after the last result is reported and before
// waitForOnDead, because the loops deliver that result and may start OnDead calls.
func (w *worker) startWorkflowLoops() (stop func()) {
	loopCtx, cancel := context.WithCancel(w.runCtx)
	done := runAsync(func() { w.runWorkflowLoops(loopCtx) })
	return func() {
		cancel()
		<-done
	}
}

// runWorkflowLoops processes the queue's workflow messages until loopCtx is canceled. It makes no
// call until a claim reports that the queue has had a step. Checks have their own loop, so that
// they do not delay the dependents of a step that has just finished.
func (w *worker) runWorkflowLoops(loopCtx context.Context) {
	select {
	case <-w.workflowSignals.hasSteps:
	case <-w.workflowSignals.stepReported:
	case <-loopCtx.Done():
		if len(w.workflowSignals.stepReported) == 0 {
			return
		}
	}
	var checkLoop sync.WaitGroup
	defer checkLoop.Wait()
	checkLoop.Go(func() {
		for isStopped := false; !isStopped; isStopped = notify.Sleep(loopCtx, pollInterval, nil) != nil {
			w.drainMessages(loopCtx, bollard.TopicCheck)
		}
	})

	ctx, cancel := context.WithCancel(w.pool.detachedCtx)
	defer cancel()
	defer context.AfterFunc(loopCtx, func() {
		_ = notify.Sleep(ctx, deliveryTimeout, nil)
		cancel()
	})()
	for isStopped := false; !isStopped; _ = notify.Sleep(loopCtx, pollInterval, w.workflowSignals.stepReported) {
		isStopped = loopCtx.Err() != nil
		w.drainMessages(ctx, bollard.TopicStep)
	}
}

func (w *worker) drainMessages(ctx context.Context, topic bollard.MessageTopic) {
	for hasMore := true; hasMore; {
		var err error
		if hasMore, err = w.processMessages(ctx, topic, w.startOnDead); err != nil && ctx.Err() == nil {
			w.storeErrors.record("advance workflows", err)
		}
	}
}

// processMessages processes one batch of the queue's workflow messages. If Options.OnDead is set, it
// passes the steps that died of a dependency to handleDead.
func (q *untypedQueue) processMessages(ctx context.Context, topic bollard.MessageTopic, handleDead func([]bollard.Job)) (hasMore bool, _ error) {
	acks, hasMore, err := q.workflows.processMessages(ctx, q.key, topic)
	for _, ack := range acks {
		if q.options.OnDead != nil && ack.Status.Outcome == bollard.StepDead {
			hasMore = true // the dependents that this killed have new messages
			// A step that has had an attempt was reported by the worker that recorded its death.
			job, err := q.store.JobGet(ctx, bollard.JobGetRequest{Queue: q.key, ID: ack.ID})
			if err == nil && job.State == bollard.JobDead && job.Attempt == 0 {
				handleDead([]bollard.Job{job})
			}
		}
	}
	return hasMore, err
}

// The functions below move workflows forward in a process that runs no worker. They ignore errors,
// because each message stays stored until it has been processed.

func (q *untypedQueue) processMessagesInline(ctx context.Context, topic bollard.MessageTopic) (hasMore bool) {
	hasMore, _ = q.processMessages(ctx, topic, func(jobs []bollard.Job) { q.runOnDead(ctx, jobs...) })
	return hasMore
}

// deliverStepChange delivers the message that a change of the job with id recorded, if it is a step.
func (q *untypedQueue) deliverStepChange(ctx context.Context, id string) {
	for hasMore := getWorkflowID(id) != ""; hasMore; {
		hasMore = q.processMessagesInline(ctx, bollard.TopicStep)
	}
}

// enablePolling makes Claim poll from the first reply that reports a step. That claim itself polls
// only if it has no job, whose lease would be running out meanwhile.
func (q *untypedQueue) enablePolling(ctx context.Context, reply *bollard.JobClaimReply) {
	if reply.HasSteps && q.workflows.nextPollAt.CompareAndSwap(nil, &time.Time{}) && len(reply.Jobs) == 0 {
		q.pollWorkflows(ctx)
	}
}

// pollWorkflows processes a batch of each topic, once per pollInterval unless there is a backlog.
func (q *untypedQueue) pollWorkflows(ctx context.Context) {
	pollAt := q.workflows.nextPollAt.Load()
	if pollAt == nil || time.Now().Before(*pollAt) || !q.workflows.nextPollAt.CompareAndSwap(pollAt, new(time.Now().Add(pollInterval))) {
		return
	}
	for _, topic := range []bollard.MessageTopic{bollard.TopicStep, bollard.TopicCheck} {
		if q.processMessagesInline(ctx, topic) {
			q.workflows.nextPollAt.Store(&time.Time{})
		}
	}
}

// clearAndReconcile clears the queue, and then reconciles the workflows that had steps in the
// queue. Their check messages are cleared too, so a workflow that uses no other queue would
// otherwise never finish or expire.
func (q *untypedQueue) clearAndReconcile(ctx context.Context) error {
	ids, err := q.workflows.listWorkflows(ctx, q.key)
	if errs.IsStoreFailure(err) { // a corrupt queue can still be cleared
		return err
	}
	if err := q.store.QueueControl(ctx, bollard.QueueControlRequest{Queue: q.key, Action: bollard.QueueClear}); err != nil {
		return err
	}
	_ = forEachConcurrently(ids, func(_ int, id string) error {
		s, err := q.workflows.loadSnapshot(ctx, id, nil)
		if err != nil {
			return err
		}
		return q.workflows.reconcileWorkflow(ctx, s)
	})
	return nil
}
