package queue

import (
	"context"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
)

// appendIfDead appends the lease's job to jobs if reporting r made it dead and Options.OnDead has
// yet to receive it. It reconstructs the job, because retention may have deleted the stored one.
func (l *lease) appendIfDead(jobs []bollard.Job, r *bollard.JobResult, isHeld bool) []bollard.Job {
	if l.queue.options.OnDead == nil || !isHeld || !l.isFatalResult(r) || l.isDeathReported.Swap(true) {
		return jobs
	}
	job := *l.job
	job.State, job.LastError = bollard.JobDead, r.Error
	job.LeaseExpiresAt, job.FinishedAt = time.Time{}, job.StartedAt.Add(time.Since(l.claimedAt))
	if progress := l.progress.Load(); progress != nil {
		job.Progress = *progress
	}
	return append(jobs, job)
}

// runOnDead calls Options.OnDead, if it is set, for each of jobs. It logs a panic.
func (q *untypedQueue) runOnDead(ctx context.Context, jobs ...bollard.Job) {
	for i := 0; i < len(jobs) && q.options.OnDead != nil; i++ {
		if err := q.callOnDead(ctx, &jobs[i]); err != nil {
			q.getLogger().Error("bollard: Options.OnDead failed", "job", bollard.HashKey(jobs[i].ID), "error", err)
		}
	}
}

func (q *untypedQueue) callOnDead(ctx context.Context, stored *bollard.Job) (err error) {
	defer recoverPanic(&err)
	job, payload, _ := (&Queue[[]byte]{q}).decodeJobHeader(stored) // a malformed body has no payload
	job.Data = []byte(payload)
	q.options.OnDead(ctx, q.key.Name, job)
	return nil
}

// onDeadCalls is a worker's running calls of Options.OnDead.
type onDeadCalls struct {
	slots chan struct{} // a semaphore
	calls sync.WaitGroup
}

// startOnDead calls Options.OnDead for each of jobs in a goroutine. It blocks while all the slots are in
// use, so a slow hook slows the worker instead of accumulating jobs. At shutdown it does not block,
// because the remaining results must be reported.
func (w *worker) startOnDead(jobs []bollard.Job) {
	for i := range jobs {
		hasSlot := false
		select {
		case w.onDead.slots <- struct{}{}:
			hasSlot = true
		case <-w.pool.claimCtx.Done():
		}
		w.onDead.calls.Go(func() {
			if hasSlot {
				defer func() { <-w.onDead.slots }()
			}
			w.runOnDead(w.runCtx, jobs[i])
		})
	}
}

// waitForOnDead gives the running calls the remaining grace period, and at least cancelTimeout.
func (w *worker) waitForOnDead(grace time.Duration) {
	waitWithTimeout(runAsync(w.onDead.calls.Wait), max(grace, cancelTimeout))
}
