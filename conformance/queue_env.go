package conformance

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

type (
	textQueue = queue.Queue[string]
	textJob   = queue.Job[string]
)

var errJobFailed = errors.New("the job failed")

// newTypedQueue opens the test case's queue, or another if suffix is not empty. Unless o
// says otherwise, no lease expires during a test case and a failed job is ready at once.
func newTypedQueue[T any](e *env, suffix string, o queue.Options) *queue.Queue[T] {
	e.Helper()
	if o.Lease == 0 {
		o.Lease = time.Hour
	}
	if o.Backoff == nil {
		o.Backoff = func(int) time.Duration { return 0 }
	}
	o.Logger = slog.New(slog.DiscardHandler)
	q, err := queue.New[T](e.store, e.name+suffix, o)
	e.requireNoError(err)
	// No key of a queue expires, and the server may be persistent.
	e.Cleanup(func() { _ = q.Clear(context.WithoutCancel(e.ctx)) })
	return q
}

func (e *env) newQueue(o queue.Options) *textQueue {
	e.Helper()
	return newTypedQueue[string](e, "", o)
}

func (e *env) enqueue(q *textQueue, data string, opts ...queue.Option) string {
	e.Helper()
	id, err := q.Enqueue(e.ctx, data, opts...)
	e.requireNoError(err)
	return id
}

func joinPayloads(jobs []*textJob) string {
	data := make([]string, len(jobs))
	for i, job := range jobs {
		data[i] = job.Data
	}
	return strings.Join(data, " ")
}

// requireClaim claims up to n jobs, and requires their space-separated payloads to equal expected.
func (e *env) requireClaim(q *textQueue, n int, expected string) []*textJob {
	e.Helper()
	jobs, err := q.Claim(e.ctx, n)
	e.requireNoError(err)
	requireEqual(e, "claimed", joinPayloads(jobs), expected)
	return jobs
}

// completeNext claims all the ready jobs, requires their payloads to equal expected, and completes them.
func (e *env) completeNext(q *textQueue, expected string) {
	e.Helper()
	e.completeJobs(e.requireClaim(q, 100, expected))
}

func (e *env) completeJobs(jobs []*textJob) {
	e.Helper()
	for _, job := range jobs {
		e.requireNoError(job.Complete(e.ctx))
	}
}

// enqueueEach enqueues a job for each of the space-separated payloads, and returns their IDs.
func (e *env) enqueueEach(q *textQueue, payloads string, opts ...queue.Option) []string {
	e.Helper()
	ids, err := q.EnqueueMany(e.ctx, strings.Fields(payloads), opts...)
	e.requireNoError(err)
	return ids
}

// waitForClaim claims until it gets a job.
func (e *env) waitForClaim(q *textQueue) (job *textJob) {
	e.Helper()
	testutil.WaitUntil(e, "a job is claimed", func() bool {
		jobs, err := q.Claim(e.ctx, 1)
		if e.requireNoError(err); len(jobs) > 0 {
			job = jobs[0]
		}
		return job != nil
	})
	return job
}

// requireJobState expects a job to be in a state, with the given attempt count.
func (e *env) requireJobState(q *textQueue, id string, state queue.State, attempt int) *textJob {
	e.Helper()
	job, err := q.Get(e.ctx, id)
	e.requireNoError(err)
	if job.State != state || job.Attempt != attempt {
		e.Fatalf("job %.40q is %v on attempt %d, expected %v on attempt %d", id, job.State, job.Attempt, state, attempt)
	}
	return job
}

func (e *env) getQueueStats(q *textQueue) queue.Stats {
	e.Helper()
	stats, err := q.Stats(e.ctx)
	e.requireNoError(err)
	return stats
}

func (e *env) requireQueueStats(q *textQueue, expected queue.Stats) {
	e.Helper()
	requireEqual(e, "stats", e.getQueueStats(q), expected)
}

func (e *env) waitForQueueStats(q *textQueue, expected queue.Stats) {
	e.Helper()
	testutil.WaitUntil(e, "the stats are as expected", func() bool { return e.getQueueStats(q) == expected })
}

// listPayloads returns the data of the jobs in a state, read in pages of a given size.
func (e *env) listPayloads(q *textQueue, state queue.State, size int) string {
	e.Helper()
	var jobs []*textJob
	for o := (queue.ListOptions{Limit: size}); ; {
		page, err := q.List(e.ctx, state, o)
		if e.requireNoError(err); len(page.Jobs) > size {
			e.Fatalf("a page has %d jobs, expected at most %d", len(page.Jobs), size)
		}
		if jobs, o.Cursor = append(jobs, page.Jobs...), page.Next; page.Next == "" {
			return joinPayloads(jobs)
		}
	}
}

// runUntilStopped runs f until stop is called or the test case ends.
func (e *env) runUntilStopped(f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(e.ctx)
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			e.Errorf("unexpected error: %v", err)
		}
	})
	e.Cleanup(stop)
	return stop
}

func (e *env) startWorker(q *textQueue, o queue.WorkOptions, handle func(context.Context, *textJob) error) (stop func()) {
	return e.runUntilStopped(func(ctx context.Context) error { return q.Work(ctx, handle, o) })
}

// receiveWithTimeout waits for a value.
func receiveWithTimeout[T any](e *env, description string, c <-chan T) (v T) {
	e.Helper()
	select {
	case v = <-c:
	case <-time.After(20 * time.Second):
		e.Fatalf("timed out waiting until %s", description)
	}
	return v
}
