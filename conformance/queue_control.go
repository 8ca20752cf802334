package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var queueControlCases = []testCase{
	{"a canceled job never runs, and its id is free", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.enqueue(q, "running", queue.ID("running"))
		running := e.requireClaim(q, 1, "running")[0]
		for _, id := range []string{"a", "b", "c"} {
			e.enqueue(q, id, queue.ID(id), queue.UniqueFor(time.Hour))
		}
		e.enqueue(q, "delayed", queue.ID("delayed"), queue.Delay(time.Hour))
		for _, id := range []string{"running", "b", "delayed"} {
			e.requireNoError(q.Cancel(e.ctx, id))
			e.requireErrorIs(testutil.ErrorOf(q.Get(e.ctx, id)), bollard.ErrNotFound)
			e.requireErrorIs(q.Cancel(e.ctx, id), bollard.ErrNotFound)
		}
		e.requireErrorIs(running.Fail(e.ctx, errJobFailed), queue.ErrLeaseLost)
		e.enqueue(q, "b2", queue.ID("b"))
		e.requireQueueStats(q, queue.Stats{Ready: 3})
		requireEqual(e, "listed", e.listPayloads(q, queue.Ready, 1), "a c b2")
		e.requireClaim(q, 9, "a c b2")
	}},
	{"Cancel, Retry and Delete each reject a job in another state", func(e *env) {
		q := e.newQueue(queue.Options{})
		done, waiting := e.enqueue(q, "a"), e.enqueue(q, "b")
		e.requireNoError(e.requireClaim(q, 1, "a")[0].Complete(e.ctx))
		for _, err := range []error{q.Cancel(e.ctx, done), q.Retry(e.ctx, done), q.Retry(e.ctx, waiting), q.Delete(e.ctx, waiting)} {
			e.requireErrorIs(err, bollard.ErrConflict)
		}
		e.requireNoError(q.Delete(e.ctx, done))
		e.requireErrorIs(q.Retry(e.ctx, done), bollard.ErrNotFound)
		e.requireQueueStats(q, queue.Stats{Ready: 1})
	}},
	{"a tool retries a dead job without knowing its type or options", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 1, KeepCompleted: queue.KeepAll})
		id := e.enqueue(q, "a", queue.High)
		e.requireNoError(e.requireClaim(q, 1, "a")[0].Fail(e.ctx, errJobFailed))
		tool, err := queue.New[[]byte](e.store, e.name, queue.Options{})
		e.requireNoError(err)
		e.requireNoError(tool.Retry(e.ctx, id))
		if job := e.requireJobState(q, id, queue.Ready, 0); job.MaxAttempts != 1 || job.Priority != queue.High || !job.FinishedAt.IsZero() {
			e.Fatalf("actual %+v", job)
		}
		e.requireNoError(e.requireClaim(q, 1, "a")[0].Fail(e.ctx, errJobFailed))
		e.requireJobState(q, id, queue.Dead, 1)
	}},
	{"a paused queue accepts jobs and leases none, even after Clear", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.requireNoError(errors.Join(q.Pause(e.ctx), q.Clear(e.ctx)))
		e.enqueue(q, "a")
		e.requireClaim(q, 1, "")
		e.requireQueueStats(q, queue.Stats{Ready: 1, Paused: true})
		e.requireNoError(q.Resume(e.ctx))
		e.requireClaim(q, 1, "a")
	}},
	{"Clear removes every job of one queue, permanently", func(e *env) {
		q, other := e.newQueue(queue.Options{}), newTypedQueue[string](e, "other", queue.Options{})
		e.enqueue(other, "kept")
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(5))))
		e.enqueue(q, "later", queue.Delay(time.Hour), queue.ID("a"), queue.UniqueFor(time.Hour))
		jobs := e.requireClaim(q, 3, "1 2 3")
		e.requireNoError(errors.Join(jobs[0].Complete(e.ctx), jobs[1].Fail(e.ctx, queue.Permanent(errJobFailed)), q.Clear(e.ctx)))
		e.requireErrorIs(jobs[2].Complete(e.ctx), queue.ErrLeaseLost)
		e.requireQueueStats(q, queue.Stats{})
		e.requireClaim(q, 1, "")
		names, err := queue.Names(e.ctx, e.store)
		e.requireNoError(err)
		requireEqual(e, "only the other is listed", !slices.Contains(names, e.name) && slices.Contains(names, other.Name()), true)
		e.enqueue(q, "new", queue.ID("a"))
		e.requireErrorIs(jobs[2].Fail(e.ctx, errJobFailed), queue.ErrLeaseLost)
		e.requireClaim(q, 9, "new")
		e.requireClaim(other, 9, "kept")
	}},
	{"a schedule restarts only when its stored expression changes", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.Cleanup(func() { _ = q.Unschedule(context.WithoutCancel(e.ctx), "s") })
		readSchedule := func(expression string) bollard.QueueScheduleReply {
			time.Sleep(time.Millisecond) // so that a restart has a later time
			reply, err := e.store.QueueSchedule(e.ctx, bollard.QueueScheduleRequest{
				Queue: bollard.Key{Kind: bollard.KindQueue, Name: e.name}, Schedule: "s", Expression: expression,
			})
			e.requireNoError(err)
			return reply
		}
		startedAt := readSchedule("").LastRunAt
		for _, expression := range []string{"UTC 30 13 * * *", "", "UTC 30 13 * * *"} {
			requireEqual(e, "unchanged by "+expression, readSchedule(expression).LastRunAt.Equal(startedAt), true)
		}
		changed := readSchedule("UTC 0 16 * * *")
		requireEqual(e, "restarted from now", changed.LastRunAt.After(startedAt) && changed.LastRunAt.Equal(changed.Now), true)
		requireEqual(e, "restarted once", readSchedule("UTC 0 16 * * *").LastRunAt.Equal(changed.LastRunAt), true)
	}},
	{"of replicas that see one tick, one adds its job", func(e *env) {
		q, key := e.newQueue(queue.Options{}), bollard.Key{Kind: bollard.KindQueue, Name: e.name}
		getLastRunAt := func() time.Time {
			at, err := e.store.QueueSchedule(e.ctx, bollard.QueueScheduleRequest{Queue: key, Schedule: "s"})
			e.requireNoError(err)
			return at.LastRunAt
		}
		from := getLastRunAt()
		tick := bollard.ScheduleAdvance{Schedule: "s", From: from, To: from.Add(time.Hour)}
		testutil.RunConcurrently(e, 6, func(i int) error {
			job := bollard.NewJob{Nonce: bollard.Nonce{Source: uint64(i), Serial: 1}, ID: specialStrings[i], Body: "\x00\x00", Priority: 1}
			if err := e.store.JobAdd(e.ctx, bollard.JobAddRequest{Queue: key, Job: job, Advance: tick}); !errors.Is(err, bollard.ErrConflict) {
				return err
			}
			return nil
		})
		e.requireQueueStats(q, queue.Stats{Ready: 1})
		e.requireNoError(q.Clear(e.ctx))
		requireEqual(e, "the schedule outlives Clear", getLastRunAt().Equal(tick.To), true)
		e.requireNoError(q.Unschedule(e.ctx, "s"))
		requireEqual(e, "the schedule starts again", getLastRunAt().Before(tick.To), true)
		e.requireNoError(q.Unschedule(e.ctx, "s"))
	}},
	{"MaxBytes ends a page after the job that exceeds it", func(e *env) {
		q := e.newQueue(queue.Options{})
		for _, size := range []int{10, 10, 5000, 5000, 10} {
			e.enqueue(q, strings.Repeat("x", size))
		}
		o := queue.ListOptions{MaxBytes: 1000}
		for _, expectedCount := range []int{3, 1, 1} {
			page, err := q.List(e.ctx, queue.Ready, o)
			e.requireNoError(err)
			requireEqual(e, "jobs on the page", len(page.Jobs), expectedCount)
			o.Cursor = page.Next
		}
		requireEqual(e, "the last cursor", o.Cursor, "")
	}},
}
