package conformance

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var queueLeaseCases = []testCase{
	{"claimers that race each get different jobs", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(120))))
		var claimed sync.Map
		testutil.RunConcurrently(e, 20, func(int) error {
			jobs, err := q.Claim(e.ctx, 6)
			for _, job := range jobs {
				if _, isDuplicate := claimed.LoadOrStore(job.ID, true); isDuplicate {
					return fmt.Errorf("job %s was claimed twice", job.Data)
				}
				err = errors.Join(err, job.Complete(e.ctx))
			}
			return err
		})
		e.requireQueueStats(q, queue.Stats{Completed: 120})
	}},
	{"a failed job waits for its backoff, and is dead after its last attempt", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 2, Backoff: func(n int) time.Duration { return time.Duration(n) * 20 * time.Millisecond }})
		id := e.enqueue(q, "a")
		first := e.requireClaim(q, 1, "a")[0]
		e.requireNoError(first.Fail(e.ctx, errors.New("first")))
		second := e.waitForClaim(q)
		if second.LastError != "first" || second.StartedAt.Sub(first.StartedAt) < 20*time.Millisecond {
			e.Fatalf("actual %+v after %+v", second, first)
		}
		e.requireNoError(second.Fail(e.ctx, errors.New(strings.Repeat("€", 50_000))))
		requireEqual(e, "the last error", e.requireJobState(q, id, queue.Dead, 2).LastError, strings.Repeat("€", 682))
	}},
	{"a permanent failure is final, and a snooze uses no attempt", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 1})
		permanentID, snoozedID := e.enqueue(q, "a", queue.MaxAttempts(9)), e.enqueue(q, "b")
		jobs := e.requireClaim(q, 2, "a b")
		e.requireNoError(jobs[0].Fail(e.ctx, fmt.Errorf("wrapped: %w", queue.Permanent(errJobFailed))))
		e.requireNoError(jobs[1].Fail(e.ctx, queue.Snooze(0)))
		e.requireNoError(e.requireClaim(q, 2, "b")[0].Fail(e.ctx, queue.Snooze(time.Hour)))
		requireEqual(e, "the last error", e.requireJobState(q, permanentID, queue.Dead, 1).LastError, "wrapped: the job failed")
		requireEqual(e, "the last error", e.requireJobState(q, snoozedID, queue.Delayed, 0).LastError, "")
	}},
	{"a worker that lost its lease can change nothing", func(e *env) {
		shortLeaseQueue, q := e.newQueue(queue.Options{Lease: time.Millisecond}), e.newQueue(queue.Options{})
		id := e.enqueue(q, "a")
		slow := e.requireClaim(shortLeaseQueue, 1, "a")[0]
		fast := e.waitForClaim(q)
		requireRejected := func() {
			e.Helper()
			e.requireErrorIs(slow.Extend(e.ctx, longDuration), queue.ErrLeaseLost, bollard.ErrConflict)
			e.requireErrorIs(slow.Fail(e.ctx, errJobFailed), queue.ErrLeaseLost)
			e.requireErrorIs(slow.Complete(e.ctx), queue.ErrLeaseLost)
		}
		requireRejected()
		e.requireNoError(fast.Complete(e.ctx))
		requireRejected()
		requireEqual(e, "the last error", e.requireJobState(q, id, queue.Completed, 2).LastError, bollard.JobLeaseExpiredMessage)
	}},
	{"one abandoned job among many that run or wait is the next to start", func(e *env) {
		shortLeaseQueue, q := e.newQueue(queue.Options{Lease: time.Millisecond}), e.newQueue(queue.Options{})
		values := newJobNumbers(1200)
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, values)))
		e.requireClaim(q, 1100, strings.Join(values[:1100], " "))
		e.requireClaim(shortLeaseQueue, 1, "1101")
		time.Sleep(5 * time.Millisecond)
		e.requireClaim(q, 2, "1101 1102")
	}},
	{"a job that is abandoned on every attempt becomes dead", func(e *env) {
		q := e.newQueue(queue.Options{Lease: time.Millisecond, MaxAttempts: 3})
		id := e.enqueue(q, "a")
		testutil.WaitUntil(e, "it is dead", func() bool {
			e.requireNoError(testutil.ErrorOf(q.Claim(e.ctx, 1)))
			return e.getQueueStats(q).Dead == 1
		})
		e.requireJobState(q, id, queue.Dead, 3)
	}},
	{"Extend lengthens a lease, and never shortens one", func(e *env) {
		q := e.newQueue(queue.Options{Lease: time.Millisecond})
		id := e.enqueue(q, "a")
		job := e.requireClaim(q, 1, "a")[0]
		testutil.RunConcurrently(e, 6, func(i int) error { return job.Extend(e.ctx, time.Duration(1+i)*time.Hour) })
		e.requireNoError(job.Extend(e.ctx, time.Millisecond))
		time.Sleep(5 * time.Millisecond)
		e.requireClaim(q, 1, "")
		requireEqual(e, "hours", e.requireJobState(q, id, queue.Running, 1).LeaseEnds.Sub(job.StartedAt).Truncate(time.Hour), 6*time.Hour)
		e.requireQueueStats(q, queue.Stats{Running: 1})
	}},
	{"Complete can be retried, even after its job is gone", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: queue.KeepNone})
		id := e.enqueue(q, "a")
		job := e.requireClaim(q, 1, "a")[0]
		testutil.RunConcurrently(e, 4, func(int) error { return job.Complete(e.ctx) })
		e.requireErrorIs(job.Fail(e.ctx, errJobFailed), queue.ErrLeaseLost)
		e.requireErrorIs(testutil.ErrorOf(q.Get(e.ctx, id)), bollard.ErrNotFound)
	}},
	{"a retried claim gets the same jobs, and a late one gets none", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(9))))
		requireClaim := func(serial uint64, expected string) {
			e.Helper()
			reply, err := e.store.JobClaim(e.ctx, bollard.JobClaimRequest{
				Queue: bollard.Key{Kind: bollard.KindQueue, Name: e.name}, Token: bollard.Nonce{Source: 7, Serial: serial},
				MaxJobs: 2, Lease: time.Hour, MaxAttempts: 1,
			})
			e.requireNoError(err)
			var actual strings.Builder
			for _, job := range reply.Jobs {
				actual.WriteString(job.Body[2:])
			}
			requireEqual(e, "claimed", actual.String(), expected)
		}
		requireClaim(1, "12")
		requireClaim(1, "12")
		requireClaim(2, "34")
		requireClaim(1, "")
		e.requireQueueStats(q, queue.Stats{Ready: 5, Running: 4})
	}},
	{"trimming keeps the newest finished jobs, and deletes the others completely", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: 2, KeepDead: 3, MaxAttempts: 1})
		ids, err := q.EnqueueMany(e.ctx, newJobNumbers(12))
		e.requireNoError(err)
		for i, job := range e.requireClaim(q, 12, strings.Join(newJobNumbers(12), " ")) {
			if i < 6 {
				e.requireNoError(job.Complete(e.ctx))
			} else {
				e.requireNoError(job.Fail(e.ctx, errJobFailed))
			}
		}
		requireEqual(e, "completed", e.listPayloads(q, queue.Completed, 9), "5 6")
		requireEqual(e, "dead", e.listPayloads(q, queue.Dead, 9), "10 11 12")
		e.requireErrorIs(testutil.ErrorOf(q.Get(e.ctx, ids[3])), bollard.ErrNotFound)
		e.requireErrorIs(testutil.ErrorOf(q.Get(e.ctx, ids[8])), bollard.ErrNotFound)
	}},
	{"completed jobs are bounded by 8 MiB, unless KeepCompleted is set", func(e *env) {
		payload := strings.Repeat("x", 1<<20)
		countRetained := func(q *textQueue) int64 {
			for range 10 {
				e.enqueue(q, payload)
				e.requireNoError(e.waitForClaim(q).Complete(e.ctx))
			}
			defer func() { e.requireNoError(q.Clear(e.ctx)) }()
			return e.getQueueStats(q).Completed
		}
		requireEqual(e, "retained by default", countRetained(e.newQueue(queue.Options{})), 7)
		requireEqual(e, "retained with KeepCompleted", countRetained(e.newQueue(queue.Options{KeepCompleted: 1000})), 10)
	}},
	{"MaxRunning caps the jobs that run at once", func(e *env) {
		q := e.newQueue(queue.Options{MaxRunning: 2})
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(5))))
		jobs := e.requireClaim(q, 5, "1 2")
		e.requireClaim(e.newQueue(queue.Options{MaxRunning: 2}), 5, "")
		e.requireNoError(jobs[0].Complete(e.ctx))
		e.requireClaim(q, 5, "3")
	}},
	{"Rate caps the jobs that start in any period", func(e *env) {
		const per = 30 * time.Millisecond
		q := e.newQueue(queue.Options{Rate: queue.Rate{Limit: 2, Per: per}})
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(6))))
		var starts []time.Time
		for i := range 6 {
			if starts = append(starts, e.waitForClaim(q).StartedAt); i >= 2 && starts[i].Sub(starts[i-2]) < per {
				e.Fatalf("three jobs started within %v: %v", per, starts)
			}
		}
	}},
	{"RetryAfter replaces the backoff and uses an attempt", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 2})
		delayedID, deadID := e.enqueue(q, "a"), e.enqueue(q, "b")
		jobs, failure := e.requireClaim(q, 2, "a b"), queue.RetryAfter(time.Hour, errJobFailed)
		requireEqual(e, "the error is wrapped", errors.Is(failure, errJobFailed), true)
		e.requireNoError(jobs[0].Fail(e.ctx, failure))
		delayed := e.requireJobState(q, delayedID, queue.Delayed, 1)
		requireEqual(e, "the last error", delayed.LastError, errJobFailed.Error())
		e.requireJustUnder("the delay", delayed.ReadyAt.Sub(delayed.StartedAt), time.Hour+time.Minute)

		e.requireNoError(jobs[1].Fail(e.ctx, queue.RetryAfter(-time.Second, nil)))
		e.requireNoError(e.requireClaim(q, 2, "b")[0].Fail(e.ctx, failure))
		e.requireJobState(q, deadID, queue.Dead, 2)
	}},
}
