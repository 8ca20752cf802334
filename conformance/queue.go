package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var queueCases = slices.Concat(queueJobCases, queueLeaseCases, queueControlCases, queueWorkCases)

var queueJobCases = []testCase{
	{"a job keeps its payload, metadata, options and times", func(e *env) {
		q, metadata := e.newQueue(queue.Options{}), map[string]string{"trace": "\x00\xff", "": ""}
		id := e.enqueue(q, `{"n":9007199254740993,"a":[]}`, queue.High, queue.Metadata(metadata), queue.MaxAttempts(3), queue.Timeout(time.Minute))
		ready := e.requireJobState(q, id, queue.Ready, 0)
		running := e.requireClaim(q, 1, ready.Data)[0]
		e.requireNoError(running.Complete(e.ctx))
		done := e.requireJobState(q, id, queue.Completed, 1)
		for _, job := range []*textJob{ready, running, done} {
			if job.Data != `{"n":9007199254740993,"a":[]}` || !maps.Equal(job.Metadata, metadata) || job.Priority != queue.High ||
				job.MaxAttempts != 3 || job.Timeout != time.Minute || !job.EnqueuedAt.Equal(ready.ReadyAt) {
				e.Fatalf("actual %+v", job)
			}
		}
		requireEqual(e, "the lease", running.LeaseEnds.Sub(running.StartedAt), time.Hour)
		if !ready.StartedAt.IsZero() || done.StartedAt.Before(done.EnqueuedAt) || done.FinishedAt.Before(done.StartedAt) {
			e.Fatalf("times out of order: %+v, then %+v", ready, done)
		}
	}},
	{"payloads are stored byte for byte, whatever their size", func(e *env) {
		q := newTypedQueue[[]byte](e, "", queue.Options{})
		payloads := [][]byte{{}, {0}, bytes.Repeat([]byte{0xff, 0, '\n'}, 200_000), []byte("after a large one")}
		for _, p := range payloads {
			buffer := bytes.Clone(p)
			e.requireNoError(testutil.ErrorOf(q.Enqueue(e.ctx, buffer)))
			clear(buffer)
		}
		page, err := q.List(e.ctx, queue.Ready, queue.ListOptions{})
		e.requireNoError(err)
		claimed, err := q.Claim(e.ctx, 10)
		e.requireNoError(err)
		for _, jobs := range [][]*queue.Job[[]byte]{page.Jobs, claimed} {
			requireEqual(e, "equal payloads", slices.EqualFunc(jobs, payloads, func(j *queue.Job[[]byte], p []byte) bool { return bytes.Equal(j.Data, p) }), true)
		}
	}},
	{"jobs that are enqueued at the same moment are each read, canceled and run individually", func(e *env) {
		q, ids := e.newQueue(queue.Options{}), make([]string, 80)
		testutil.RunConcurrently(e, len(ids), func(i int) (err error) {
			ids[i], err = q.Enqueue(e.ctx, fmt.Sprint(i))
			return err
		})
		for i := 0; i < len(ids); i += 4 {
			requireEqual(e, "data", e.requireJobState(q, ids[i], queue.Ready, 0).Data, fmt.Sprint(i))
			e.requireErrorIs(testutil.ErrorOf(q.Enqueue(e.ctx, "", queue.ID(ids[i]))), bollard.ErrConflict)
			e.requireNoError(q.Cancel(e.ctx, ids[i]))
			e.requireErrorIs(testutil.ErrorOf(q.Get(e.ctx, ids[i])), bollard.ErrNotFound)
		}
		jobs := e.requireClaim(q, len(ids), e.listPayloads(q, queue.Ready, 7))
		e.requireNoError(errors.Join(jobs[9].Complete(e.ctx), jobs[30].Fail(e.ctx, queue.Permanent(errJobFailed))))
		requireEqual(e, "data", e.requireJobState(q, jobs[31].ID, queue.Running, 1).Data, fmt.Sprint(slices.Index(ids, jobs[31].ID)))
		e.requireQueueStats(q, queue.Stats{Running: 58, Completed: 1, Dead: 1})
	}},
	{"queue names and job ids hold any bytes", func(e *env) {
		shared := e.newQueue(queue.Options{})
		for _, text := range specialStrings {
			e.enqueue(newTypedQueue[string](e, text, queue.Options{}), text, queue.ID("same"))
			e.enqueue(shared, text, queue.ID(text))
		}
		names, err := queue.Names(e.ctx, e.store)
		e.requireNoError(err)
		for _, text := range specialStrings {
			e.requireClaim(newTypedQueue[string](e, text, queue.Options{}), 2, text)
			requireEqual(e, "data", e.requireJobState(shared, text, queue.Ready, 0).Data, text)
			requireEqual(e, "listed", slices.Contains(names, e.name+text), true)
		}
	}},
	{"priorities are strict, and each is FIFO", func(e *env) {
		q := e.newQueue(queue.Options{})
		for _, round := range []string{"1", "2"} {
			for _, p := range []queue.Priority{queue.Low, queue.High, queue.Normal, queue.Critical} {
				e.enqueue(q, p.String()+round, p)
			}
		}
		e.requireClaim(q, 3, "critical1 critical2 high1")
		e.enqueue(q, "critical3", queue.Critical)
		e.requireClaim(q, 9, "critical3 high2 normal1 normal2 low1 low2")
	}},
	{"a delayed job is never early, whatever its priority", func(e *env) {
		q := e.newQueue(queue.Options{})
		never := e.requireJobState(q, e.enqueue(q, "never", queue.Critical, queue.Delay(longDuration)), queue.Delayed, 0)
		requireEqual(e, "the delay", never.ReadyAt.Sub(never.EnqueuedAt), longDuration)
		at := never.EnqueuedAt.Add(time.Hour + time.Millisecond)
		requireEqual(e, "At", e.requireJobState(q, e.enqueue(q, "later", queue.At(at)), queue.Delayed, 0).ReadyAt.Equal(at), true)
		e.enqueue(q, "past", queue.Low, queue.At(time.Unix(1, 0)))
		e.requireClaim(q, 9, "past")
		e.enqueue(q, "soon", queue.Delay(30*time.Millisecond))
		if job := e.waitForClaim(q); job.Data != "soon" || job.StartedAt.Sub(job.EnqueuedAt) < 30*time.Millisecond {
			e.Fatalf("actual %+v", job)
		}
		e.requireQueueStats(q, queue.Stats{Delayed: 2, Running: 2})
	}},
	{"a negative Delay means now", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.enqueue(q, "a", queue.Delay(time.Hour), queue.Delay(-time.Millisecond))
		e.requireClaim(q, 1, "a")
	}},
	{"jobs that become due keep their order, whatever their number", func(e *env) {
		q, values := e.newQueue(queue.Options{}), newJobNumbers(300)
		e.requireNoError(testutil.ErrorOf(q.EnqueueMany(e.ctx, values, queue.Delay(time.Millisecond))))
		e.enqueue(q, "urgent", queue.High, queue.Delay(time.Millisecond))
		e.waitForQueueStats(q, queue.Stats{Ready: 301})
		e.enqueue(q, "last")
		e.requireClaim(q, 1, "urgent")
		requireEqual(e, "listed", e.listPayloads(q, queue.Ready, 70), strings.Join(values, " ")+" last")
		e.requireClaim(q, 400, strings.Join(values, " ")+" last")
	}},
	{"an id is reserved until its job finishes", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.enqueue(q, "first", queue.ID("a"))
		requireRejected := func() {
			e.Helper()
			id, err := q.Enqueue(e.ctx, "second", queue.ID("a"), queue.Critical)
			e.requireErrorIs(err, bollard.ErrConflict)
			requireEqual(e, "id", id, "a")
		}
		requireRejected()
		job := e.requireClaim(q, 9, "first")[0]
		requireRejected()
		e.requireNoError(job.Complete(e.ctx))
		e.enqueue(q, "third", queue.ID("a"))
		requireEqual(e, "data", e.requireJobState(q, "a", queue.Ready, 0).Data, "third")
		e.requireQueueStats(q, queue.Stats{Ready: 1})
	}},
	{"reusing an id keeps its dead job, which can be listed and retried", func(e *env) {
		q := e.newQueue(queue.Options{})
		for _, data := range []string{"first", "second"} {
			e.enqueue(q, data, queue.ID("sync"))
			e.requireNoError(e.requireClaim(q, 1, data)[0].Fail(e.ctx, queue.Permanent(errJobFailed)))
		}
		e.enqueue(q, "third", queue.ID("sync"))
		page, err := q.List(e.ctx, queue.Dead, queue.ListOptions{})
		e.requireNoError(err)
		requireEqual(e, "dead", joinPayloads(page.Jobs), "first second")
		for _, job := range page.Jobs {
			requireEqual(e, "the derived id shows the original", strings.HasPrefix(job.ID, "sync~dead-"), true)
			e.requireNoError(q.Retry(e.ctx, job.ID))
		}
		requireEqual(e, "data", e.requireJobState(q, "sync", queue.Ready, 0).Data, "third")
		e.requireClaim(q, 9, "third first second")
	}},
	{"UniqueFor keeps an id reserved after its job is gone", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: queue.KeepNone})
		e.enqueue(q, "a", queue.ID("long"), queue.UniqueFor(time.Hour))
		e.enqueue(q, "b", queue.ID("short"), queue.UniqueFor(20*time.Millisecond))
		for _, job := range e.requireClaim(q, 2, "a b") {
			e.requireNoError(job.Complete(e.ctx))
		}
		testutil.WaitUntil(e, "the short one is free", func() bool { return testutil.ErrorOf(q.Enqueue(e.ctx, "c", queue.ID("short"))) == nil })
		e.requireErrorIs(testutil.ErrorOf(q.Enqueue(e.ctx, "d", queue.ID("long"))), bollard.ErrConflict)
	}},
	{"of callers that race for one id, one wins", func(e *env) {
		q := e.newQueue(queue.Options{})
		requireEqual(e, "wins", testutil.CountSuccesses(e, 40, bollard.ErrConflict, func() error { return testutil.ErrorOf(q.Enqueue(e.ctx, "x", queue.ID("one"))) }), 1)
		e.requireQueueStats(q, queue.Stats{Ready: 1})
	}},
	{"a caller's ids and generated ones do not collide", func(e *env) {
		q := e.newQueue(queue.Options{})
		for _, n := range newJobNumbers(10) {
			e.enqueue(q, n, queue.ID(n))
			e.enqueue(q, n)
		}
		e.requireQueueStats(q, queue.Stats{Ready: 20})
	}},
	{"a retried enqueue succeeds and adds nothing, even after its job is gone", func(e *env) {
		q := e.newQueue(queue.Options{KeepCompleted: queue.KeepNone})
		r := bollard.JobAddRequest{
			Queue: bollard.Key{Kind: bollard.KindQueue, Name: e.name},
			Job:   bollard.NewJob{Nonce: bollard.Nonce{Source: 7, Serial: 47}, ID: "a", Body: "\x00\x00data", Priority: 1},
		}
		testutil.RunConcurrently(e, 5, func(int) error { return e.store.JobAdd(e.ctx, r) })
		e.requireNoError(e.requireClaim(q, 9, "data")[0].Complete(e.ctx))
		e.requireNoError(e.store.JobAdd(e.ctx, r))
		e.requireQueueStats(q, queue.Stats{})
	}},
	{"EnqueueMany keeps the order, and List finds each job once", func(e *env) {
		q, values := e.newQueue(queue.Options{}), newJobNumbers(250)
		ids, err := q.EnqueueMany(e.ctx, values)
		e.requireNoError(err)
		requireEqual(e, "data", e.requireJobState(q, ids[249], queue.Ready, 0).Data, values[249])
		e.enqueue(q, "high", queue.High)
		e.enqueue(q, "2h", queue.Delay(2*time.Hour))
		e.enqueue(q, "1h", queue.Delay(time.Hour))
		requireEqual(e, "ready", e.listPayloads(q, queue.Ready, 200), "high "+strings.Join(values, " "))
		requireEqual(e, "delayed", e.listPayloads(q, queue.Delayed, 1), "1h 2h")

		first, err := q.List(e.ctx, queue.Ready, queue.ListOptions{Limit: 5})
		e.requireNoError(err)
		jobs := e.requireClaim(q, 4, "high 1 2 3")
		second, err := q.List(e.ctx, queue.Ready, queue.ListOptions{Limit: 2, Cursor: first.Next})
		e.requireNoError(err)
		requireEqual(e, "the page after a claim", joinPayloads(second.Jobs), "5 6")
		e.requireNoError(errors.Join(jobs[2].Complete(e.ctx), jobs[1].Complete(e.ctx), jobs[0].Fail(e.ctx, queue.Permanent(errJobFailed))))
		requireEqual(e, "running", e.listPayloads(q, queue.Running, 1), "3")
		requireEqual(e, "completed", e.listPayloads(q, queue.Completed, 1), "2 1")
		requireEqual(e, "dead", e.listPayloads(q, queue.Dead, 1), "high")
	}},
	{"a payload that does not decode blocks nothing and is not lost", func(e *env) {
		text, numbers := e.newQueue(queue.Options{}), newTypedQueue[int](e, "", queue.Options{MaxAttempts: 2})
		bad := e.enqueue(text, "not a number")
		e.enqueue(text, "7")
		page, err := numbers.List(e.ctx, queue.Ready, queue.ListOptions{})
		e.requireErrorIs(err, bollard.ErrCorrupt)
		requireEqual(e, "listed", len(page.Jobs), 2)
		jobs, err := numbers.Claim(e.ctx, 1)
		e.requireNoError(err)
		requireEqual(e, "data", jobs[0].Data, 7)
		e.requireNoError(testutil.ErrorOf(numbers.Claim(e.ctx, 1)))
		e.requireErrorIs(testutil.ErrorOf(numbers.Get(e.ctx, bad)), bollard.ErrCorrupt)
		if job := e.requireJobState(text, bad, queue.Dead, 2); job.Data != "not a number" || !strings.Contains(job.LastError, "cannot decode") {
			e.Fatalf("actual %+v", job)
		}
	}},
}

// newJobNumbers returns "1" to n.
func newJobNumbers(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprint(i + 1)
	}
	return values
}
