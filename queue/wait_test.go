package queue_test

import (
	"context"
	"errors"
	"math/big"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// watchBlockingStore blocks JobControl, and so a waiter, until resume is closed.
type watchBlockingStore struct {
	bollard.Store
	resume chan struct{}
}

func (s *watchBlockingStore) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	<-s.resume
	return s.Store.JobControl(ctx, r)
}

func TestWaitForJob_InFakeTime(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"it returns the moment the job finishes, and retains it for a minute": func(b memoryFixture) {
			q, startedAt := openQueue(b.store, queue.Options{KeepCompleted: queue.KeepNone}), time.Now()
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(time.Hour+time.Millisecond))
			job := testutil.Must(q.WaitForJob(b.ctx, testutil.Must(q.Enqueue(b.ctx, "a"))))
			testutil.RequireEqual(b, job.State, queue.Completed)
			testutil.RequireEqual(b, time.Since(startedAt), time.Hour+time.Millisecond)
			synctest.Sleep(time.Minute - time.Millisecond)
			b.requireStats(q, queue.Stats{Completed: 1})
			synctest.Sleep(3 * time.Second)
			b.requireStats(q, queue.Stats{})
		},
		"Cancel and Clear end the wait at once": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			for _, remove := range []func() error{func() error { return q.Cancel(b.ctx, "a") }, func() error { return q.Clear(b.ctx) }} {
				startedAt := time.Now()
				time.AfterFunc(time.Second, func() { testutil.AssertErrorIs(b, remove()) })
				testutil.RequireErrorIs(b, testutil.ErrorOf(q.EnqueueAndWait(b.ctx, "", queue.ID("a"))), bollard.ErrNotFound)
				testutil.RequireEqual(b, time.Since(startedAt), time.Second)
			}
		},
		"EnqueueAndWait does not return another job that reused its ID": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			blocking := &watchBlockingStore{Store: b.store, resume: make(chan struct{})}
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(0))
			time.AfterFunc(time.Second, func() {
				testutil.Must(q.EnqueueAndWait(b.ctx, "second", queue.ID("x")))
				close(blocking.resume)
			})
			err := testutil.ErrorOf(openQueue(blocking, queue.Options{}).EnqueueAndWait(b.ctx, "first", queue.ID("x")))
			testutil.RequireErrorContains(b, err, bollard.ErrNotFound, "reused the ID")
		},
		"it outlasts an outage": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(5*time.Second))
			time.AfterFunc(time.Second, func() { b.store.SetError(errInjected) })
			time.AfterFunc(10*time.Second, func() { b.store.SetError(nil) })
			testutil.RequireEqual(b, testutil.Must(q.EnqueueAndWait(b.ctx, "a")).State, queue.Completed)
		},
		"a deadline returns the ID, and does not claim that nothing was stored": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			time.AfterFunc(time.Minute+time.Second, func() { b.store.SetError(errInjected) })
			for _, expected := range []string{"before the job finished", errInjected.Error()} {
				ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
				job, err := q.EnqueueAndWait(ctx, "a")
				cancel()
				testutil.RequireErrorContains(b, err, context.DeadlineExceeded, expected)
				testutil.RequireEqual(b, job.ID != "" && !errors.Is(err, bollard.ErrUnavailable), true)
			}
			b.store.SetError(nil)
			b.requireStats(q, queue.Stats{Ready: 2})
		},
	})
}

func TestJobOutput_InFakeTime(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"a result is encoded like a payload": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			startWorker(b.T, q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error { return job.SetResult(*big.NewInt(42)) })
			job := testutil.Must(q.EnqueueAndWait(b.ctx, ""))
			testutil.RequireEqual(b, testutil.Must(job.GetResult[*big.Int]()).Int64(), 42)
			testutil.RequireEqual(b, string(testutil.Must(job.GetResult[[]byte]())), "42")
			testutil.RequireErrorIs(b, testutil.ErrorOf(job.GetResult[Email]()), bollard.ErrCorrupt)
		},
		"invalid results and progress are rejected": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			testutil.Must(q.Enqueue(b.ctx, ""))
			job := testutil.Must(q.Claim(b.ctx, 1))[0]
			testutil.RequireErrorContains(b, job.SetResult(func() {}), bollard.ErrInvalid, "cannot encode")
			testutil.RequireErrorContains(b, job.SetResult(struct{ unexported int }{1}), bollard.ErrInvalid, "stored as {}")
			testutil.RequireErrorContains(b, job.SetProgress(b.ctx, 3, 2), bollard.ErrInvalid, "done is 3 and total is 2")
			testutil.RequireErrorContains(b, job.SetProgress(b.ctx, -1, 0), bollard.ErrInvalid, "done is -1")
			testutil.RequireEqual(b, job.HasResult(), false)
			testutil.RequireNoError(b, job.Complete(b.ctx))
			testutil.RequireErrorIs(b, job.SetResult(1), queue.ErrLeaseLost)
		},
	})
}

// settleReplyDroppingStore applies the first JobSettle, and reports its outcome as unknown.
type settleReplyDroppingStore struct {
	bollard.Store
	hasDropped atomic.Bool
}

func (s *settleReplyDroppingStore) JobSettle(ctx context.Context, r bollard.JobSettleRequest) ([]bool, error) {
	held, err := s.Store.JobSettle(ctx, r)
	if !s.hasDropped.Swap(true) {
		return nil, bollard.ErrOutcomeUnknown
	}
	return held, err
}

func TestOnDead_InFakeTime(t *testing.T) {
	failJob := func(context.Context, *textJob) error { return queue.Permanent(errInjected) }
	runInFakeTime(t, map[string]func(memoryFixture){
		"it is called once although the report is resent, and may panic": func(b memoryFixture) {
			var callCount atomic.Int64
			q := openQueue(&settleReplyDroppingStore{Store: b.store}, queue.Options{OnDead: func(context.Context, string, *queue.Job[[]byte]) {
				callCount.Add(1)
				panic("boom")
			}})
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 30)))
			startWorker(b.T, q, queue.WorkOptions{}, failJob)
			synctest.Sleep(time.Second)
			testutil.RequireEqual(b, callCount.Load(), 30)
		},
		"slow calls are bounded by Concurrency, and a shutdown waits for them": func(b memoryFixture) {
			var startedCount, finishedCount atomic.Int64
			q := openQueue(b.store, queue.Options{OnDead: func(ctx context.Context, _ string, _ *queue.Job[[]byte]) {
				startedCount.Add(1)
				if newSleepHandler(5*time.Second)(ctx, nil) == nil {
					finishedCount.Add(1)
				}
			}})
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 100)))
			stop := startWorker(b.T, q, queue.WorkOptions{Concurrency: 3}, failJob)
			synctest.Sleep(time.Second)
			testutil.RequireEqual(b, startedCount.Load(), 3)
			stop()
			stats := testutil.Must(q.Stats(b.ctx))
			testutil.RequireEqual(b, stats, queue.Stats{Dead: finishedCount.Load(), Ready: 100 - finishedCount.Load()})
		},
		"Claim calls it for a payload that does not decode on the last attempt": func(b memoryFixture) {
			var payload string
			testutil.Must(openQueue(b.store, queue.Options{MaxAttempts: 1}).Enqueue(b.ctx, "not JSON"))
			q := testutil.Must(queue.New[Email](b.store, "q", queue.Options{
				OnDead: func(_ context.Context, _ string, job *queue.Job[[]byte]) { payload = string(job.Data) },
			}))
			testutil.RequireEqual(b, len(testutil.Must(q.Claim(b.ctx, 1))), 0)
			testutil.RequireEqual(b, payload, "not JSON")
		},
	})
}
