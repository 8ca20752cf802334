package conformance

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func (e *env) requireResult(job *textJob, expected string) {
	e.Helper()
	result, err := job.GetResult[string]()
	if e.requireNoError(err); result != expected {
		e.Fatalf("the result is %.40q (%d bytes), expected %.40q (%d bytes)", result, len(result), expected, len(expected))
	}
}

// watchJob marks a job as WaitForJob does, and returns the channel of its notifications.
func (e *env) watchJob(q *textQueue, id string) <-chan struct{} {
	e.Helper()
	key, notifications := bollard.Key{Kind: bollard.KindQueue, Name: q.Name()}, make(chan struct{}, 1)
	e.requireNoError(e.store.JobControl(e.ctx, bollard.JobControlRequest{Queue: key, ID: id, Action: bollard.JobWatch, Retain: time.Hour}))
	key.ID = bollard.GetJobFinishedID(id)
	e.Cleanup(e.store.Watch(key, notifications))
	return notifications
}

var queueResultCases = []testCase{
	{"a result is stored with the completion, under the lease", func(e *env) {
		q := e.newQueue(queue.Options{})
		ids := e.enqueueEach(q, "large empty none failed lost")
		jobs, large := e.requireClaim(q, 4, "large empty none failed"), strings.Repeat("\x00\xff", 1<<19)
		lost := e.requireClaim(e.newQueue(queue.Options{Lease: time.Millisecond}), 1, "lost")[0]
		current := e.waitForClaim(q)
		for job, result := range map[*textJob]string{jobs[0]: large, jobs[1]: "", jobs[3]: "discarded", lost: "stale", current: "current"} {
			e.requireNoError(job.SetResult(result))
		}
		e.requireErrorIs(jobs[0].SetResult(large+"x"), bollard.ErrInvalid)
		e.requireErrorIs(lost.Complete(e.ctx), queue.ErrLeaseLost)
		e.completeJobs(append(jobs[:3:3], current))
		e.requireNoError(jobs[3].Fail(e.ctx, errJobFailed))
		e.completeNext(q, "failed")
		page, err := q.List(e.ctx, queue.Completed, queue.ListOptions{})
		e.requireNoError(err)
		requireEqual(e, "completed jobs", joinPayloads(page.Jobs), "large empty none lost failed")
		for i, expected := range map[int]string{0: large, 1: "", 3: "current"} {
			e.requireResult(page.Jobs[i], expected)
		}
		e.requireResult(e.requireJobState(q, ids[0], queue.Completed, 1), large)
		e.requireErrorIs(testutil.ErrorOf(page.Jobs[2].GetResult[string]()), bollard.ErrNotFound)
		requireEqual(e, "a failed attempt's result is kept", page.Jobs[4].HasResult(), false)

		e.enqueue(q, "reused", queue.ID(ids[0]))
		e.completeNext(q, "reused")
		requireEqual(e, "a replaced job's result is kept", e.requireJobState(q, ids[0], queue.Completed, 1).HasResult(), false)
	}},
	{"results count against the default byte bound on completed jobs", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(12))))
		e.startWorker(q, queue.WorkOptions{Concurrency: 12}, func(_ context.Context, job *textJob) error { return job.SetResult(make([]byte, 1<<20)) })
		e.waitForQueueStats(q, queue.Stats{Completed: 7})
	}},
	{"progress is stored under the lease, until the next attempt", func(e *env) {
		q := e.newQueue(queue.Options{})
		ids := e.enqueueEach(q, "a b")
		jobs := e.requireClaim(q, 9, "a b")
		for _, job := range jobs {
			e.requireNoError(job.SetProgress(e.ctx, 1, 0))
		}
		e.requireNoError(jobs[0].SetProgress(e.ctx, 3, 1e15))
		running := e.requireJobState(q, ids[0], queue.Running, 1)
		requireEqual(e, "progress", running.Progress, queue.Progress{Done: 3, Total: 1e15})
		requireEqual(e, "the lease's expiry", running.LeaseEnds, jobs[0].LeaseEnds)
		e.requireNoError(jobs[0].Fail(e.ctx, errJobFailed))
		e.requireNoError(jobs[1].Complete(e.ctx))
		e.requireErrorIs(jobs[0].SetProgress(e.ctx, 4, 4), queue.ErrLeaseLost)
		requireEqual(e, "progress after completion", e.requireJobState(q, ids[1], queue.Completed, 1).Progress, queue.Progress{Done: 1})
		requireEqual(e, "claimed progress", e.requireClaim(q, 9, "a")[0].Progress, queue.Progress{})
		requireEqual(e, "stored progress", e.requireJobState(q, ids[0], queue.Running, 2).Progress, queue.Progress{})
	}},
	{"Retain keeps a finished job whatever the count, until its period elapses", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: 1, KeepDead: queue.KeepNone, MaxAttempts: 1})
		ids := e.enqueueEach(q, "retained dead", queue.Retain(time.Hour))
		e.enqueueEach(q, "trimmed newest")
		e.enqueue(q, "last", queue.Retain(time.Hour))
		jobs := e.requireClaim(q, 9, "retained dead trimmed newest last")
		e.requireNoError(jobs[1].Fail(e.ctx, errJobFailed))
		e.completeJobs([]*textJob{jobs[0], jobs[2], jobs[3], jobs[4]})
		e.requireClaim(q, 9, "")
		e.requireQueueStats(q, queue.Stats{Completed: 3, Dead: 1})
		requireEqual(e, "completed jobs", e.listPayloads(q, queue.Completed, 1), "retained newest last")
		e.requireNoError(q.Delete(e.ctx, ids[0]))
		e.requireNoError(q.Retry(e.ctx, ids[1]))
		e.completeNext(q, "dead")

		e.enqueueEach(q, "1 2", queue.Retain(time.Millisecond))
		e.completeNext(q, "1 2")
		testutil.WaitUntil(e, "a claim applies KeepCompleted", func() bool {
			e.requireClaim(q, 1, "")
			return e.listPayloads(q, queue.Completed, 9) == "last dead 2"
		})
	}},
	{"a watched job is published when it completes, dies or is canceled, and is retained", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: queue.KeepNone, KeepDead: queue.KeepNone})
		ids, resumed := e.enqueueEach(q, "a b c unwatched"), make(chan struct{}, 1)
		notifications := []<-chan struct{}{e.watchJob(q, ids[0]), e.watchJob(q, ids[1])}
		jobs := e.requireClaim(q, 9, "a b c unwatched")
		notifications = append(notifications, e.watchJob(q, ids[2]))
		e.Cleanup(e.store.Watch(bollard.Key{Kind: bollard.KindQueue, Name: e.name, ID: bollard.QueueChanged}, resumed))
		e.requireNoError(q.Resume(e.ctx))
		receiveWithTimeout(e, "the subscription has begun", resumed)
		for i, finish := range []func() error{
			func() error { return jobs[0].Complete(e.ctx) },
			func() error { return jobs[1].Fail(e.ctx, queue.Permanent(errJobFailed)) },
			func() error { return q.Cancel(e.ctx, ids[2]) },
		} {
			drainNotifications(notifications[i])
			e.requireNoError(finish())
			receiveWithTimeout(e, fmt.Sprintf("job %d is published", i), notifications[i])
		}
		e.requireNoError(jobs[3].Complete(e.ctx))
		e.requireQueueStats(q, queue.Stats{Completed: 1, Dead: 1})
	}},
	{"EnqueueAndWait and WaitForJob return a completed or a dead job", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: queue.KeepNone, KeepDead: queue.KeepNone, MaxAttempts: 2})
		e.startWorker(q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error {
			if job.Data == "0" || job.Attempt == 1 {
				return errJobFailed
			}
			return job.SetResult("result " + job.Data)
		})
		jobs := make([]*textJob, 20)
		testutil.RunConcurrently(e, len(jobs), func(i int) (err error) {
			jobs[i], err = q.EnqueueAndWait(e.ctx, fmt.Sprint(i))
			return err
		})
		requireEqual(e, "the state", jobs[0].State, queue.Dead)
		for i, job := range jobs[1:] {
			e.requireResult(job, fmt.Sprint("result ", i+1))
		}
		finished, err := q.WaitForJob(e.ctx, jobs[1].ID)
		e.requireNoError(err)
		e.requireResult(finished, "result 1")
		e.requireErrorIs(testutil.ErrorOf(q.WaitForJob(e.ctx, "missing")), bollard.ErrNotFound)
	}},
	{"OnDead receives each job that this process makes dead", func(e *env) {
		deaths := make(chan string, 9)
		q := e.newQueue(queue.Options{MaxAttempts: 1, KeepDead: queue.KeepNone, OnDead: func(_ context.Context, name string, job *queue.Job[[]byte]) {
			deaths <- fmt.Sprintf("%s %s %s %v: %s", strings.TrimPrefix(name, e.name), job.Data, job.Group, job.State, job.LastError)
		}})
		e.enqueue(q, "lost", queue.Group("g"))
		e.requireClaim(e.newQueue(queue.Options{Lease: time.Millisecond}), 1, "lost")
		stop := e.startWorker(q, queue.WorkOptions{}, func(context.Context, *textJob) error { return errJobFailed })
		requireEqual(e, "the death", receiveWithTimeout(e, "the lease expires", deaths), " lost g dead: "+bollard.JobLeaseExpiredMessage)
		e.enqueue(q, "failed", queue.Group("g"))
		requireEqual(e, "the death", receiveWithTimeout(e, "the job fails", deaths), " failed g dead: the job failed")
		stop()
		e.enqueueEach(q, "claimed canceled")
		jobs := e.requireClaim(q, 9, "claimed canceled")
		e.requireNoError(q.Cancel(e.ctx, jobs[1].ID))
		e.requireErrorIs(jobs[1].Fail(e.ctx, errJobFailed), queue.ErrLeaseLost)
		for range 2 {
			e.requireNoError(jobs[0].Fail(e.ctx, errJobFailed))
		}
		requireEqual(e, "calls", len(deaths), 1)
		requireEqual(e, "the death", <-deaths, " claimed  dead: the job failed")
	}},
	{"RunNow makes a delayed job ready", func(e *env) {
		q := e.newQueue(queue.Options{})
		delayedID, readyID := e.enqueue(q, "delayed", queue.Delay(time.Hour)), e.enqueueEach(q, "1 2")[0]
		e.requireNoError(q.RunNow(e.ctx, delayedID))
		e.requireNoError(q.RunNow(e.ctx, readyID))
		jobs := e.requireClaim(q, 9, "1 2 delayed")
		e.requireErrorIs(q.RunNow(e.ctx, delayedID), bollard.ErrConflict)
		e.completeJobs(jobs)
		e.requireErrorIs(q.RunNow(e.ctx, readyID), bollard.ErrConflict)
		e.requireErrorIs(q.RunNow(e.ctx, "missing"), bollard.ErrNotFound)
	}},
	{"GetOldestReadyAge covers every priority and group", func(e *env) {
		for name, opts := range map[string][]queue.Option{"plain": {queue.Low}, "grouped": {queue.Group("g")}, "due": {queue.Low, queue.Delay(time.Millisecond)}} {
			q := newTypedQueue[string](e, name, queue.Options{})
			e.enqueue(q, "delayed", queue.Delay(time.Hour))
			requireEqual(e, "the age without a ready job", testutil.Must(q.GetOldestReadyAge(e.ctx)), 0)
			e.enqueueEach(q, "1 2", opts...)
			time.Sleep(50 * time.Millisecond)
			e.enqueue(q, "new")
			e.requireJustUnder(name, testutil.Must(q.GetOldestReadyAge(e.ctx))-48*time.Millisecond, time.Minute)
		}
	}},
	{"schedules are listed with their expression, last run and next run", func(e *env) {
		q := e.newQueue(queue.Options{})
		for name, expression := range map[string]string{"b*": "@EVERY  100h", "a": "0 0 29 FEB *"} {
			e.Cleanup(func() { _ = q.Unschedule(context.WithoutCancel(e.ctx), name) })
			e.runUntilStopped(func(ctx context.Context) error { return q.Schedule(ctx, name, expression, "") })
		}
		var schedules []queue.ScheduleStatus
		testutil.WaitUntil(e, "both are listed", func() bool {
			schedules = testutil.Must(q.ListSchedules(e.ctx))
			return len(schedules) == 2
		})
		a, b := schedules[0], schedules[1]
		requireEqual(e, "schedules", fmt.Sprint(a.Name, "=", a.Expression, " ", b.Name, "=", b.Expression), "a=0 0 29 feb * b*=@every 100h")
		requireEqual(e, "the next run", a.NextRunAt.UTC().Format("Jan 2 15:04"), "Feb 29 00:00")
		e.requireJustUnder("the interval", b.NextRunAt.Sub(b.LastRunAt), 100*time.Hour)
		requireEqual(e, "another queue's schedules", len(testutil.Must(newTypedQueue[string](e, "*", queue.Options{}).ListSchedules(e.ctx))), 0)
	}},
}
