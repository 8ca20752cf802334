package conformance

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var queueWorkCases = []testCase{
	{"workers run each job once", func(e *env) {
		q := e.newQueue(queue.Options{})
		var runs atomic.Int64
		for range 2 {
			e.startWorker(q, queue.WorkOptions{}, func(context.Context, *textJob) error {
				runs.Add(1)
				return nil
			})
		}
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(200))))
		e.waitForQueueStats(q, queue.Stats{Completed: 200})
		requireEqual(e, "runs", runs.Load(), 200)
	}},
	{"a claimer that received too few jobs is notified when more may be ready", func(e *env) {
		q, changed := e.newQueue(queue.Options{MaxRunning: 1}), make(chan struct{}, 1)
		defer e.store.Watch(bollard.Key{Kind: bollard.KindQueue, Name: e.name, ID: bollard.QueueChanged}, changed)()
		e.enqueue(q, "a") // this or the subscription's start gives a signal
		receiveWithTimeout(e, "the watch has begun", changed)
		job := e.requireClaim(q, 1, "a")[0]
		requireNotification := func(description string, change func() error) {
			e.Helper()
			e.requireClaim(q, 1, "")
			drainNotifications(changed)
			e.requireNoError(change())
			receiveWithTimeout(e, description+" is published", changed)
		}
		requireNotification("a free slot", func() error { return job.Fail(e.ctx, queue.Permanent(errJobFailed)) })
		requireNotification("a retry", func() error { return q.Retry(e.ctx, job.ID) })
		e.requireNoError(q.Pause(e.ctx))
		requireNotification("the end of a pause", func() error { return q.Resume(e.ctx) })
		e.requireNoError(q.Cancel(e.ctx, job.ID))
		requireNotification("a new job", func() error { return testutil.ErrorOf(q.Enqueue(e.ctx, "b")) })
	}},
	{"a panic or a timeout fails that attempt only", func(e *env) {
		q := e.newQueue(queue.Options{})
		panicID, timeoutID := e.enqueue(q, "panic"), e.enqueue(q, "hang", queue.Timeout(50*time.Millisecond))
		e.startWorker(q, queue.WorkOptions{}, func(ctx context.Context, job *textJob) error {
			if job.Attempt > 1 {
				return nil
			}
			if job.Data == "panic" {
				panic("boom")
			}
			<-ctx.Done()
			return ctx.Err()
		})
		e.waitForQueueStats(q, queue.Stats{Completed: 2})
		for id, expected := range map[string]string{panicID: "panic: boom", timeoutID: "timed out after 50ms"} {
			if job, err := q.Get(e.ctx, id); err != nil || !strings.Contains(job.LastError, expected) {
				e.Fatalf("actual %+v, %v; expected the last error to say %q", job, err, expected)
			}
		}
	}},
	{"Cancel and Clear cancel the context of a running job", func(e *env) {
		q, started, causes := e.newQueue(queue.Options{}), make(chan string, 2), make(chan error, 2)
		stop := e.startWorker(q, queue.WorkOptions{Grace: time.Millisecond}, func(ctx context.Context, job *textJob) error {
			started <- job.ID
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return ctx.Err()
		})
		for _, end := range []func(context.Context, string) error{q.Cancel, func(ctx context.Context, _ string) error { return q.Clear(ctx) }} {
			e.enqueue(q, "a")
			e.requireNoError(end(e.ctx, receiveWithTimeout(e, "the job starts", started)))
			requireEqual(e, "the cause", receiveWithTimeout(e, "its context ends", causes), queue.ErrLeaseLost)
		}
		stop()
		e.requireQueueStats(q, queue.Stats{})
	}},
	{"a worker claims only jobs that it can start, and requeues them when it stops", func(e *env) {
		q, started := e.newQueue(queue.Options{}), make(chan string, 9)
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(5))))
		stop := e.startWorker(q, queue.WorkOptions{Concurrency: 1, Grace: time.Millisecond}, func(ctx context.Context, job *textJob) error {
			started <- job.ID
			<-ctx.Done()
			return ctx.Err()
		})
		id := receiveWithTimeout(e, "a job starts", started)
		e.requireQueueStats(q, queue.Stats{Ready: 4, Running: 1})
		stop()
		e.waitForQueueStats(q, queue.Stats{Ready: 5})
		e.requireJobState(q, id, queue.Ready, 0)
		e.requireClaim(q, 2, "1 2")
	}},
	{"a worker is listed while it runs, and its metrics outlive it", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 1})
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, []string{"good", "good", "bad"})))
		stop := e.startWorker(q, queue.WorkOptions{Concurrency: 3, Heartbeat: time.Hour}, func(_ context.Context, job *textJob) error {
			if time.Sleep(time.Millisecond); job.Data == "bad" {
				return errors.New("bad")
			}
			return nil
		})
		var live []queue.Worker
		countWorkers := func() (n int) {
			var err error
			live, err = q.Workers(e.ctx)
			e.requireNoError(err)
			return len(live)
		}
		testutil.WaitUntil(e, "it is listed", func() bool { return countWorkers() == 1 })
		worker := live[0]
		if worker.Concurrency != 3 || worker.PID == 0 || worker.Health == queue.Unhealthy || worker.StartedAt.IsZero() {
			e.Fatalf("actual %+v", worker)
		}
		e.waitForQueueStats(q, queue.Stats{Completed: 2, Dead: 1})
		stop()
		requireEqual(e, "workers", countWorkers(), 0)
		for _, period := range []queue.Period{queue.Hourly, queue.Daily} {
			metrics, err := q.Metrics(e.ctx, period, 2)
			e.requireNoError(err)
			var sum queue.Metric
			for _, m := range metrics {
				sum = queue.Metric{Worker: m.Worker, Processed: sum.Processed + m.Processed, Failed: sum.Failed + m.Failed, Duration: sum.Duration + m.Duration}
			}
			if sum.Worker != worker.ID || sum.Processed != 3 || sum.Failed != 1 || sum.Duration < 3*time.Millisecond {
				e.Fatalf("by %s: actual %+v", period, metrics)
			}
		}
	}},
}
