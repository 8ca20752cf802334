package queue

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/renew"
)

// worker serves one queue of a pool. Each of its loops has a file: claim_loop.go,
// lease_renewal.go, result_reporter.go and heartbeat.go. shutdown.go stops them.
type worker struct {
	*untypedQueue
	pool    *pool
	slots   *slotAccount
	newTask func(*bollard.Job, *lease) task

	// runCtx outlives pool.claimCtx: it is canceled once the last result is reported.
	runCtx           context.Context
	leases           leaseTracker
	runningHandlers  sync.WaitGroup
	startingHandlers sync.WaitGroup // handlers whose goroutines have not been scheduled yet
	// results is bounded, so a worker that cannot report results stops claiming.
	results chan *attempt
	// A signal on either channel triggers an immediate renewal, which detects lost leases.
	// The store signals revocations, and revocationCount counts those signals.
	revocations, renewalRequests chan struct{}
	revocationCount              atomic.Int64
	claimedJobCount              int // accessed only by runClaimLoop
	onDead                       onDeadCalls
	workflowSignals              workflowSignals
	metrics                      metricRecorder
	storeErrors                  errorLogger
}

// attempt is a job from its claim until the store has its result.
type attempt struct {
	lease
	sequence int         // increases in claim order
	expiry   renew.Lease // how long the lease is guaranteed to last, on the local clock
	cancel   context.CancelCauseFunc

	timedOut  atomic.Bool // the handler exceeded its timeout, so the lease is no longer renewed
	hasResult atomic.Bool // the goroutine that sets it writes result
	result    bollard.JobResult
}

func newWorker(p *pool, h Handler) *worker {
	return &worker{
		untypedQueue: h.queue, pool: p, newTask: h.newTask,
		slots:           p.allocator.addAccount(h.getMaxSlots(p.options.Concurrency), p.initialClaimSize),
		storeErrors:     errorLogger{queue: h.queue},
		results:         make(chan *attempt, p.options.Concurrency),
		onDead:          onDeadCalls{slots: make(chan struct{}, p.options.Concurrency)},
		workflowSignals: newWorkflowSignals(),
		revocations:     make(chan struct{}, 1),
		renewalRequests: make(chan struct{}, 1),
	}
}

// runLoops runs the worker until the pool stops claiming and the shutdown completes.
func (w *worker) runLoops() {
	defer w.store.Watch(w.keyWithID(bollard.QueueRevoked), w.revocations)()
	var stopLoops context.CancelFunc
	w.runCtx, stopLoops = context.WithCancel(w.pool.detachedCtx)
	var loops sync.WaitGroup
	loops.Go(w.runRenewalLoop)
	loops.Go(w.runReportLoop)
	loops.Go(w.runHeartbeatLoop)
	stopWorkflowLoops := w.startWorkflowLoops()
	claimLoopDone := runAsync(w.runClaimLoop)

	<-w.pool.claimCtx.Done()
	graceDeadline := time.Now().Add(w.pool.options.Grace)
	<-claimLoopDone
	w.shutDown(time.Until(graceDeadline))
	stopWorkflowLoops()
	w.waitForOnDead(time.Until(graceDeadline))
	stopLoops()
	loops.Wait()
}

// classifyResult converts a handler's error to a result, records its metrics and logs a
// failure. A failure caused by a shutdown or a lost lease is neither recorded nor logged.
func (w *worker) classifyResult(ctx context.Context, a *attempt, err error, duration time.Duration) bollard.JobResult {
	result := a.newResult(err)
	if result.Outcome == bollard.JobFailed && errors.Is(context.Cause(ctx), errShutdown) {
		return a.newReleaseResult()
	}
	failed := result.Outcome == bollard.JobFailed || result.Outcome == bollard.JobFailedPermanently
	if failed && errors.Is(context.Cause(ctx), ErrLeaseLost) {
		return result
	}
	if w.metrics.recordAttempt(failed, duration); failed {
		w.getLogger().Warn("bollard: a job failed", "job", bollard.HashKey(a.ID), "attempt", a.job.Attempt,
			"dead", a.isFatalResult(&result), "error", err)
	}
	return result
}

// newReleaseResult returns the result that requeues the job without consuming an attempt.
func (a *attempt) newReleaseResult() bollard.JobResult {
	return bollard.JobResult{JobLease: a.JobLease, Outcome: bollard.JobReleased}
}
