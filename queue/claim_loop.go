package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/notify"
)

// pollInterval is how often an idle worker claims, in case a notification was lost.
const pollInterval = 2 * time.Second

// runClaimLoop claims jobs for the pool's free slots until pool.claimCtx is canceled.
// The claim size doubles while the queue has a backlog.
func (w *worker) runClaimLoop() {
	ctx, tokens, backoff := w.pool.claimCtx, nonceSource{source: rand.Uint64()}, newStoreBackoff()
	changes := make(chan struct{}, 1)
	defer w.store.Watch(w.keyWithID(bollard.QueueChanged), changes)()
	defer w.store.Watch(w.keyWithID(bollard.GetWakeID(tokens.source)), changes)()
	request, claimSize, outcomeUnknown := w.claimTemplate, w.pool.initialClaimSize, false
	request.WakeWhenIdle = true
	for request.Token = tokens.allocate(1); ; {
		if request.MaxJobs = w.slots.reserve(ctx, claimSize); request.MaxJobs == 0 {
			break
		}
		select {
		case <-changes: // this claim observes the change that was published
		default:
		}
		reply, err := w.claimAndStart(request, request.MaxJobs)
		if err != nil {
			// The retry reuses the token, so it receives any jobs that this request leased.
			claimSize, outcomeUnknown = 1, outcomeUnknown || errors.Is(err, bollard.ErrOutcomeUnknown)
			w.slots.clearDemand()
			_ = notify.Sleep(ctx, backoff.NextBackOff(), nil)
			continue
		}
		backoff.Reset()
		request.Token, outcomeUnknown = tokens.allocate(1), false
		if reply.Wait == 0 {
			claimSize = min(max(2*claimSize, w.pool.initialClaimSize), bollard.MaxJobBatchSize)
			continue
		}
		if claimSize = w.pool.initialClaimSize; reply.Wait < 0 || reply.Wait > pollInterval {
			reply.Wait = pollInterval
		}
		w.slots.clearDemand()
		_ = notify.Sleep(ctx, reply.Wait, changes)
	}
	if outcomeUnknown { // requeue any jobs that the last request leased
		request.MaxJobs, request.WakeWhenIdle = 1, false
		_, _ = w.claimAndStart(request, 0)
	}
}

// claimAndStart claims jobs and starts a handler for each of slotCount reserved slots. It
// releases the unused slots, and requeues the jobs that it does not start.
func (w *worker) claimAndStart(request bollard.JobClaimRequest, slotCount int) (bollard.JobClaimReply, error) {
	sentAt, revocationCount := time.Now(), w.revocationCount.Load()
	// Canceling a claim in flight would block its jobs until their leases expire.
	reply, err := w.store.JobClaim(w.pool.detachedCtx, request)
	if w.storeErrors.record("claim jobs", err); isFatal(err) {
		w.pool.stopClaiming(fatalError{w.wrapError("queue.Work", "", err)})
	}
	w.workflowSignals.recordClaim(&reply)
	startCount := min(len(reply.Jobs), slotCount)
	if w.pool.claimCtx.Err() != nil {
		startCount = 0
	}
	for i := range reply.Jobs {
		job := &reply.Jobs[i]
		w.claimedJobCount++
		a := &attempt{
			job: job, sequence: w.claimedJobCount, claimedAt: sentAt,
			ID: job.ID, Token: request.Token, queue: w.untypedQueue,
		}
		if !a.expiry.Confirm(sentAt, request.Lease) && i < startCount {
			w.storeErrors.record("start jobs", fmt.Errorf("the claim took %v, which leaves no time of Options.Lease (%v)", time.Since(sentAt), request.Lease))
			startCount = i
		}
		var ctx context.Context
		ctx, a.cancel = context.WithCancelCause(w.pool.detachedCtx)
		if w.leases.add(a); i < startCount {
			w.startingHandlers.Add(1)
			w.runningHandlers.Go(func() { w.runAttempt(ctx, a) })
		} else {
			w.runningHandlers.Go(func() { w.submitResult(w.runCtx, a, a.newReleaseResult()) })
		}
	}
	w.slots.release(slotCount - startCount)
	// A revocation during the claim may apply to these jobs, and after a slow reply the
	// next scheduled renewal may be too late.
	if startCount > 0 && (w.revocationCount.Load() != revocationCount || time.Since(sentAt) > request.Lease/4) {
		notify.Signal(w.renewalRequests)
	}
	// Short handlers return almost as soon as they start, so waiting here lets the next
	// claim fill all their slots at once.
	w.startingHandlers.Wait()
	w.startOnDead(reply.Dead)
	return reply, err
}
