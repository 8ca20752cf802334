package queue

import (
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/renew"
)

// runRenewalLoop renews all the worker's leases in batches, and cancels the handler of a lease
// that is lost or may have expired, before another worker can claim its job.
func (w *worker) runRenewalLoop() {
	leaseDuration := w.claimTemplate.Lease
	timer := time.NewTimer(renew.GetInterval(leaseDuration))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-w.renewalRequests:
		case <-w.revocations:
			w.revocationCount.Add(1)
		case <-w.runCtx.Done():
			return
		}
		delay := renew.GetInterval(leaseDuration)
		if err := w.renewLeases(); err != nil {
			delay = renew.GetMinDelay(leaseDuration)
		}
		_, delay = w.cancelExpiredAttempts(delay)
		timer.Reset(delay)
	}
}

func (w *worker) renewLeases() error {
	// The timeout follows the lease that expires first.
	attempts, remaining := w.cancelExpiredAttempts(w.claimTemplate.Lease)
	ctx, cancel := context.WithTimeout(w.runCtx, renew.GetAttemptTimeout(remaining, w.claimTemplate.Lease))
	defer cancel()
	for batch := range slices.Chunk(attempts, bollard.MaxJobBatchSize) {
		request := bollard.JobExtendRequest{Queue: w.key, Leases: make([]bollard.JobLease, len(batch)), Lease: w.claimTemplate.Lease}
		for i, a := range batch {
			request.Leases[i] = a.JobLease
		}
		sentAt := time.Now()
		held, err := w.store.JobExtend(ctx, request)
		if err != nil {
			if w.runCtx.Err() == nil {
				w.storeErrors.record("renew leases", err)
			}
			return err
		}
		for i, a := range batch {
			if held[i] {
				a.expiry.Confirm(sentAt, request.Lease)
			} else if !a.isReported.Load() {
				a.markLeaseLost()
			}
		}
	}
	return nil
}

// cancelExpiredAttempts cancels the attempts whose leases may have expired. It returns the
// attempts that need renewal, and the time until the first of them expires, up to maxDelay.
func (w *worker) cancelExpiredAttempts(maxDelay time.Duration) (renewable []*attempt, delay time.Duration) {
	delay = maxDelay
	for _, a := range w.leases.listAttempts() {
		if a.timedOut.Load() || a.isReported.Load() {
			continue
		}
		if remaining := a.expiry.GetRemaining(); remaining > 0 {
			renewable, delay = append(renewable, a), min(delay, remaining)
		} else {
			a.markLeaseLost()
		}
	}
	return renewable, delay
}

func (a *attempt) markLeaseLost() {
	a.expiry.Cancel(ErrLeaseLost)
	a.cancel(ErrLeaseLost)
}
