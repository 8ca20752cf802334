package queue_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// slowClaimStore adds a round trip to each claim, during which a queue is not waiting for a slot.
type slowClaimStore struct{ bollard.Store }

func (s slowClaimStore) JobClaim(ctx context.Context, r bollard.JobClaimRequest) (bollard.JobClaimReply, error) {
	time.Sleep(3 * time.Millisecond)
	return s.Store.JobClaim(ctx, r)
}

func (f memoryFixture) newBacklog(store bollard.Store, name string, jobCount int) *queue.Queue[string] {
	q := testutil.Must(queue.New[string](store, name, queue.Options{Logger: slog.New(slog.DiscardHandler)}))
	testutil.Must(q.EnqueueMany(f.ctx, make([]string, jobCount)))
	return q
}

func (f memoryFixture) startPool(concurrency int, handlers ...queue.Handler) {
	runInBackground(f.T, func(ctx context.Context) error {
		return queue.Work(ctx, queue.WorkOptions{Concurrency: concurrency}, handlers...)
	})
}

func TestWork_SharesPoolFairly(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"short jobs get half of a pool that long jobs had filled": func(f memoryFixture) {
			store := slowClaimStore{f.store}
			long, short := f.newBacklog(store, "long", 1000), f.newBacklog(store, "short", 0)
			f.startPool(10, queue.Handle(long, newSleepHandler(time.Minute)), queue.Handle(short, newSleepHandler(10*time.Millisecond)))
			synctest.Sleep(time.Second)
			f.requireStats(long, queue.Stats{Ready: 990, Running: 10})
			testutil.Must(short.EnqueueMany(f.ctx, make([]string, 1000)))
			synctest.Sleep(65 * time.Second)
			f.requireStats(short, queue.Stats{Completed: 1000})
			f.requireStats(long, queue.Stats{Ready: 980, Running: 10, Completed: 10})
		},
		"queues alternate on a single slot": func(f memoryFixture) {
			first, second := f.newBacklog(f.store, "first", 100), f.newBacklog(f.store, "second", 100)
			f.startPool(1, queue.Handle(first, newSleepHandler(time.Second)), queue.Handle(second, newSleepHandler(time.Second)))
			synctest.Sleep(10*time.Second + time.Millisecond)
			testutil.RequireEqual(f, testutil.Must(first.Stats(f.ctx)).Completed, 5)
			testutil.RequireEqual(f, testutil.Must(second.Stats(f.ctx)).Completed, 5)
		},
		"WithConcurrency leaves slots for other queues": func(f memoryFixture) {
			long, short := f.newBacklog(f.store, "long", 100), f.newBacklog(f.store, "short", 0)
			f.startPool(10, queue.Handle(long, newSleepHandler(time.Hour)).WithConcurrency(7), queue.Handle(short, newSleepHandler(time.Second)))
			synctest.Sleep(time.Minute)
			f.requireStats(long, queue.Stats{Ready: 93, Running: 7})
			testutil.Must(short.EnqueueMany(f.ctx, make([]string, 5)))
			f.requireStats(short, queue.Stats{Ready: 2, Running: 3})
		},
	})
}

func TestWork_RejectsTwoHandlersForOneName(t *testing.T) {
	type refund struct{ Amount int }
	runInFakeTime(t, map[string]func(memoryFixture){
		"with different payload types, even through another Store value": func(f memoryFixture) {
			emails := f.newBacklog(f.store, "default", 1)
			for _, store := range []bollard.Store{f.store, slowClaimStore{f.store}} {
				refunds := testutil.Must(queue.New[refund](store, "default", queue.Options{}))
				err := queue.Work(f.ctx, queue.WorkOptions{}, queue.Handle(emails, newSleepHandler(0)),
					queue.Handle(refunds, func(context.Context, *queue.Job[refund]) error { return nil }))
				testutil.RequireErrorContains(f, err, bollard.ErrInvalid, `"default"`, "refund", "one queue name per payload type")
			}
			f.requireStats(emails, queue.Stats{Ready: 1})
		},
		"with one payload type, unless the stores differ": func(f memoryFixture) {
			otherStore := memory.New(memory.Options{})
			f.Cleanup(func() { _ = otherStore.Close() })
			first, second := f.newBacklog(f.store, "q", 1), f.newBacklog(otherStore, "q", 1)
			h := queue.Handle(first, newSleepHandler(0))
			testutil.RequireErrorContains(f, queue.Work(f.ctx, queue.WorkOptions{}, h, h), bollard.ErrInvalid, "one handler per queue")
			f.startPool(2, h, queue.Handle(second, newSleepHandler(0)))
			f.requireStats(first, queue.Stats{Completed: 1})
			f.requireStats(second, queue.Stats{Completed: 1})
		},
	})
}

func TestWorkers_ReportsStalledWorker(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"it is degraded only while every slot is stalled and jobs are ready": func(f memoryFixture) {
			q := f.newBacklog(f.store, "q", 2)
			startWorker(f.T, q, queue.WorkOptions{Concurrency: 2, Heartbeat: time.Minute}, newSleepHandler(25*time.Hour))
			requireStatusAfter := func(elapsed time.Duration, health queue.Health, oldestJobAge time.Duration) {
				f.Helper()
				synctest.Sleep(elapsed)
				worker := testutil.Must(q.Workers(f.ctx))[0]
				testutil.RequireEqual(f, worker.Health, health)
				testutil.RequireEqual(f, worker.OldestJobAge, oldestJobAge)
			}
			requireStatusAfter(time.Hour, queue.Healthy, time.Hour)
			testutil.Must(q.Enqueue(f.ctx, "", queue.Timeout(time.Second), queue.MaxAttempts(1)))
			requireStatusAfter(23*time.Hour, queue.Degraded, 24*time.Hour)
			requireStatusAfter(2*time.Hour, queue.Healthy, 0)
		},
	})
}
