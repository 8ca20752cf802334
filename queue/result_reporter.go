package queue

import (
	"context"
	"runtime"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/notify"
)

// submitResult passes an attempt's result to runReportLoop, and reports whether it is the
// attempt's first; a later one is ignored. If the buffer stays full until ctx is done, the
// result is dropped and the job runs again when its lease expires.
func (w *worker) submitResult(ctx context.Context, a *attempt, result bollard.JobResult) (isFirst bool) {
	if !a.hasResult.CompareAndSwap(false, true) {
		return false
	}
	a.cancel(nil)
	a.result = result
	select {
	case w.results <- a: // takes precedence over a ctx that is already done
		return true
	default:
	}
	select {
	case w.results <- a:
	case <-ctx.Done():
		w.leases.remove(a)
	}
	return true
}

// runReportLoop sends the pending results to the store in batches.
func (w *worker) runReportLoop() {
	var batch []*attempt
	var results []bollard.JobResult
	for {
		select {
		case a := <-w.results:
			batch = append(batch[:0], a)
		case <-w.runCtx.Done():
			return
		}
		runtime.Gosched() // handlers that started together often finish together
		for size := len(batch[0].result.Result); len(w.results) > 0 && len(batch) < bollard.MaxJobBatchSize && size < maxResultBytes; {
			a := <-w.results
			batch, size = append(batch, a), size+len(a.result.Result)
		}
		// Results in claim order let the store keep a bundle of jobs packed.
		slices.SortFunc(batch, func(a, b *attempt) int { return a.sequence - b.sequence })
		results = results[:0]
		for _, a := range batch {
			if w.options.OnDead != nil && a.isFatalResult(&a.result) {
				a.result.Nonce = w.nonces.allocate(1) // a resend must still report the lease as held
			}
			results = append(results, a.result)
		}
		var deadJobs []bollard.Job
		for i, isHeld := range w.reportWithRetry(results) {
			deadJobs = batch[i].appendIfDead(deadJobs, &results[i], isHeld)
		}
		w.workflowSignals.recordResults(results)
		w.startOnDead(deadJobs)
		w.leases.remove(batch...)
		clear(batch)
		clear(results)
	}
}

// reportWithRetry retries until it succeeds, the error is fatal or the worker stops. The store
// ignores a result whose lease is lost, which needs no further action. held is nil after an error.
func (w *worker) reportWithRetry(results []bollard.JobResult) (held []bool) {
	held, err := w.reportResults(w.runCtx, results)
	if err == nil {
		return held
	}
	for backoff := newStoreBackoff(); err != nil && !isFatal(err) && notify.Sleep(w.runCtx, backoff.NextBackOff(), nil) == nil; {
		w.storeErrors.record("report results", err)
		held, err = w.reportResults(w.runCtx, results)
	}
	if isFatal(err) {
		w.logUnreportedResults(len(results), err)
	}
	return held
}

func (w *worker) logUnreportedResults(jobCount int, err error) {
	w.getLogger().Error("bollard: results were not reported; those jobs run again when their leases expire", "jobs", jobCount, "error", err)
}
