package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var queueOrderCases = []testCase{
	{"only the first job of an order key is eligible", func(e *env) {
		q := e.newQueue(queue.Options{})
		ids := e.enqueueEach(q, "a1 a2 a3", queue.OrderKey("a"))
		e.enqueueEach(q, "b1 b2", queue.OrderKey("b"))
		e.enqueue(q, "plain")
		e.requireQueueStats(q, queue.Stats{Ready: 3, Blocked: 3})
		requireEqual(e, "the order key", e.requireJobState(q, ids[1], queue.Blocked, 0).OrderKey, "a")
		requireEqual(e, "blocked jobs", e.listPayloads(q, queue.Blocked, 2), "a2 a3 b2")
		jobs := e.requireClaim(q, 9, "a1 b1 plain")
		requireEqual(e, "the claimed order key", jobs[1].OrderKey, "b")
		e.requireClaim(q, 9, "")
		e.completeJobs(jobs)
		e.completeNext(q, "a2 b2")
		e.completeNext(q, "a3")
		e.requireQueueStats(q, queue.Stats{Completed: 6})
		requireEqual(e, "order keys", e.describeGroups(q.ListOrderKeys, 9), "")
	}},
	{"order holds through a failure, a snooze, a shutdown and a lost lease", func(e *env) {
		q := e.newQueue(queue.Options{})
		e.enqueueEach(q, "1 2", queue.OrderKey("k"))
		e.requireNoError(e.requireClaim(q, 9, "1")[0].Fail(e.ctx, errJobFailed))
		e.requireNoError(e.requireClaim(q, 9, "1")[0].Fail(e.ctx, queue.Snooze(0)))
		started := make(chan string, 2)
		stop := e.startWorker(q, queue.WorkOptions{Grace: time.Millisecond}, func(ctx context.Context, job *textJob) error {
			started <- job.Data
			<-ctx.Done()
			return ctx.Err()
		})
		requireEqual(e, "started", receiveWithTimeout(e, "a job starts", started), "1")
		stop()
		lost := e.requireClaim(e.newQueue(queue.Options{Lease: time.Millisecond}), 1, "1")[0]
		current := e.waitForClaim(q)
		requireEqual(e, "reclaimed", current.Data, "1")
		e.requireErrorIs(lost.Complete(e.ctx), queue.ErrLeaseLost)
		e.requireClaim(q, 9, "")
		e.requireNoError(current.Complete(e.ctx))
		e.completeNext(q, "2")
	}},
	{"a job that dies or is canceled unblocks the next", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 1})
		ids := e.enqueueEach(q, "1 2 3 4 5 6 7", queue.OrderKey("k"))
		e.requireNoError(e.requireClaim(q, 9, "1")[0].Fail(e.ctx, errJobFailed))
		e.requireClaim(e.newQueue(queue.Options{Lease: time.Millisecond}), 1, "2")
		requireEqual(e, "after a lost last lease", e.waitForClaim(q).Data, "3")
		e.requireNoError(q.Cancel(e.ctx, ids[4])) // blocked
		e.requireClaim(q, 9, "")
		e.requireNoError(q.Cancel(e.ctx, ids[2])) // running
		e.requireNoError(q.Cancel(e.ctx, ids[3])) // ready
		e.requireNoError(q.Delete(e.ctx, ids[0])) // dead
		e.requireErrorIs(q.Delete(e.ctx, ids[6]), bollard.ErrConflict)
		e.requireQueueStats(q, queue.Stats{Ready: 1, Blocked: 1, Dead: 1})
		e.completeNext(q, "6")
		e.completeNext(q, "7")
	}},
	{"a retried dead job goes last in its order key", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 1})
		id := e.enqueueEach(q, "1 2 3", queue.OrderKey("k"))[0]
		e.requireNoError(e.requireClaim(q, 9, "1")[0].Fail(e.ctx, errJobFailed))
		e.requireNoError(q.Retry(e.ctx, id))
		e.requireJobState(q, id, queue.Blocked, 0)
		e.completeNext(q, "2")
		e.completeNext(q, "3")
		e.requireNoError(e.requireClaim(q, 9, "1")[0].Fail(e.ctx, errJobFailed))
		e.requireNoError(q.Retry(e.ctx, id))
		e.enqueue(q, "4", queue.OrderKey("k"))
		e.completeNext(q, "1")
		e.completeNext(q, "4")
	}},
	{"a dead job keeps its order key and group when its ID is reused", func(e *env) {
		q := e.newQueue(queue.Options{MaxAttempts: 1})
		e.enqueue(q, "old", queue.ID("x"), queue.OrderKey("k"), queue.Group("g"), queue.Retain(time.Hour))
		e.requireNoError(e.requireClaim(q, 9, "old")[0].Fail(e.ctx, errJobFailed))
		e.enqueue(q, "new", queue.ID("x"), queue.OrderKey("k"))
		page, err := q.List(e.ctx, queue.Dead, queue.ListOptions{})
		e.requireNoError(err)
		e.requireNoError(q.Retry(e.ctx, page.Jobs[0].ID))
		e.requireErrorIs(testutil.ErrorOf(q.Enqueue(e.ctx, "", queue.ID(page.Jobs[0].ID))), bollard.ErrConflict)
		requireEqual(e, "groups", e.describeGroups(q.ListGroups, 9), "g:1/0")
		e.completeNext(q, "new")
		e.completeNext(q, "old")
	}},
	{"order overrides priority and delay", func(e *env) {
		q, key := e.newQueue(queue.Options{}), queue.OrderKey("k")
		first := e.enqueue(q, "1", key, queue.Low, queue.Delay(time.Hour))
		second, third := e.enqueue(q, "2", key, queue.Critical), e.enqueue(q, "3", key, queue.Delay(time.Hour))
		e.requireClaim(q, 9, "")
		e.requireErrorIs(q.RunNow(e.ctx, second), bollard.ErrConflict)
		e.requireNoError(q.RunNow(e.ctx, first))
		e.completeNext(q, "1")
		e.completeNext(q, "2")
		job := e.requireJobState(q, third, queue.Delayed, 0)
		requireEqual(e, "the delay", job.ReadyAt.Sub(job.EnqueuedAt), time.Hour)
	}},
	{"Clear leaves no key blocked and no group at a limit", func(e *env) {
		q := e.newQueue(queue.Options{GroupMaxRunning: 1, GroupRate: queue.Rate{Limit: 1, Per: time.Hour}})
		e.enqueueEach(q, "1 2", queue.OrderKey("k"), queue.Group("g"))
		stale := e.requireClaim(q, 9, "1")[0]
		e.requireNoError(q.Clear(e.ctx))
		requireEqual(e, "groups and keys", e.describeGroups(q.ListGroups, 9)+e.describeGroups(q.ListOrderKeys, 9), "")
		e.enqueueEach(q, "3 4", queue.OrderKey("k"), queue.Group("g"))
		e.requireClaim(q, 9, "3")
		e.requireErrorIs(stale.Complete(e.ctx), queue.ErrLeaseLost)
		e.requireQueueStats(q, queue.Stats{Running: 1, Blocked: 1})
	}},
	{"order keys and group names are plain text", func(e *env) {
		q, names := e.newQueue(queue.Options{GroupMaxRunning: 1}), append(slices.Clone(specialStrings), strings.Repeat("\xff", 1024))
		for _, name := range names {
			e.enqueueEach(q, "1 2", queue.OrderKey(name), queue.Group(name))
		}
		for i, job := range e.requireClaim(q, 100, strings.TrimSpace(strings.Repeat("1 ", len(names)))) {
			requireEqual(e, "the order key and group", [2]string{job.OrderKey, job.Group}, [2]string{names[i], names[i]})
		}
		slices.Sort(names)
		expected := strings.Join(names, ":1/1 ") + ":1/1"
		requireEqual(e, "order keys", e.describeGroups(q.ListOrderKeys, 1), expected)
		requireEqual(e, "groups", e.describeGroups(q.ListGroups, 1), expected)
	}},
	{"concurrent workers run each order key in order", func(e *env) {
		const keyCount, jobsPerKey = 10, 20
		q := e.newQueue(queue.Options{GroupMaxRunning: 2})
		var mu sync.Mutex
		completed := map[string][]string{}
		for range 2 {
			e.startWorker(q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error {
				if job.Attempt == 1 && strings.HasSuffix(job.Data, "3") {
					return errJobFailed
				}
				mu.Lock()
				defer mu.Unlock()
				completed[job.OrderKey] = append(completed[job.OrderKey], job.Data)
				return nil
			})
		}
		testutil.RunConcurrently(e, keyCount, func(i int) error {
			return testutil.ErrorOf(q.EnqueueMany(e.ctx, newJobNumbers(jobsPerKey), queue.OrderKey(fmt.Sprint(i)), queue.Group(fmt.Sprint(i%3))))
		})
		e.waitForQueueStats(q, queue.Stats{Completed: keyCount * jobsPerKey})
		mu.Lock()
		defer mu.Unlock()
		for i := range keyCount {
			requireEqual(e, "completed", strings.Join(completed[fmt.Sprint(i)], " "), strings.Join(newJobNumbers(jobsPerKey), " "))
		}
	}},
}

var queueDebounceCases = []testCase{
	{"Debounce keeps the last payload, and postpones the job up to its maximum delay", func(e *env) {
		q := e.newQueue(queue.Options{})
		id := e.enqueue(q, "1", queue.Debounce("k", time.Hour, 3*time.Hour), queue.High)
		requireDelay := func(maximum time.Duration) *textJob {
			e.Helper()
			job := e.requireJobState(q, id, queue.Delayed, 0)
			e.requireJustUnder("the delay", job.ReadyAt.Sub(job.EnqueuedAt), maximum)
			return job
		}
		requireDelay(time.Hour)
		requireEqual(e, "the ID", e.enqueue(q, "2", queue.Debounce("k", 2*time.Hour, 3*time.Hour)), id)
		requireDelay(2*time.Hour + time.Minute/2)
		ids := e.enqueueEach(q, "3 4", queue.Debounce("k", 3*time.Hour, 3*time.Hour), queue.Metadata(map[string]string{"n": "4"}))
		requireEqual(e, "the IDs", [2]string(ids), [2]string{id, id})
		if job := requireDelay(3 * time.Hour); job.Data != "4" || job.Metadata["n"] != "4" || job.Priority != queue.High || job.OrderKey != "" {
			e.Fatalf("actual %+v", job)
		}
		e.enqueue(q, "other", queue.Debounce("other", time.Hour, time.Hour))
		e.enqueue(q, "ordered", queue.OrderKey("k"))
		requireEqual(e, "order keys", e.describeGroups(q.ListOrderKeys, 9), "k:1/0")
		e.requireNoError(q.RunNow(e.ctx, id))
		requireEqual(e, "the ID of a ready job", e.enqueue(q, "5", queue.Debounce("k", time.Hour, 3*time.Hour)), id)
		e.requireClaim(q, 9, "5 ordered")
	}},
	{"enqueues during a debounced run give exactly one more run, after it finishes", func(e *env) {
		q, debounce := e.newQueue(queue.Options{}), queue.Debounce("k", 0, time.Hour)
		firstID := e.enqueue(q, "1", debounce)
		first := e.requireClaim(q, 9, "1")[0]
		secondID := e.enqueue(q, "2", debounce)
		e.requireNoError(first.Fail(e.ctx, queue.Snooze(0)))
		requireEqual(e, "the pending ID", e.enqueue(q, "3", debounce), secondID)
		requireEqual(e, "the IDs differ", firstID != secondID, true)
		e.requireQueueStats(q, queue.Stats{Ready: 1, Blocked: 1})
		e.completeNext(q, "1")
		e.completeNext(q, "3")
		e.requireNoError(q.Cancel(e.ctx, e.enqueue(q, "4", debounce)))
		e.enqueue(q, "5", debounce)
		e.completeNext(q, "5")
		e.requireQueueStats(q, queue.Stats{Completed: 3})
	}},
	{"concurrent debounced enqueues create one job", func(e *env) {
		q, ids := e.newQueue(queue.Options{}), make([]string, 40)
		testutil.RunConcurrently(e, len(ids), func(i int) (err error) {
			ids[i], err = q.Enqueue(e.ctx, "a", queue.Debounce("k", time.Hour, time.Hour), queue.Group("g"))
			return err
		})
		requireEqual(e, "distinct IDs", len(slices.Compact(ids)), 1)
		e.requireQueueStats(q, queue.Stats{Delayed: 1})
	}},
	{"a resent debounced enqueue does not replace a later payload", func(e *env) {
		q := e.newQueue(queue.Options{})
		id := e.enqueue(q, "1", queue.Debounce("k", time.Hour, time.Hour))
		request := bollard.JobDebounceRequest{
			Queue: bollard.Key{Kind: bollard.KindQueue, Name: e.name}, Key: "k", MaxDelay: time.Hour,
			Job: bollard.NewJob{Nonce: bollard.Nonce{Source: 1, Serial: 1}, Body: "\x00\x002", Priority: 1, Delay: time.Hour},
		}
		for _, expected := range []string{"2", "3"} {
			pendingID, err := e.store.JobDebounce(e.ctx, request)
			e.requireNoError(err)
			requireEqual(e, "the ID", pendingID, id)
			requireEqual(e, "the payload", e.requireJobState(q, id, queue.Delayed, 0).Data, expected)
			e.enqueue(q, "3", queue.Debounce("k", time.Hour, time.Hour))
		}
	}},
}
