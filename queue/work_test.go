package queue_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/queue"
)

// newPartitionableStore returns a view of a store, and a flag that makes its job and worker
// operations fail with ErrUnavailable.
func newPartitionableStore(s bollard.Store) (bollard.Store, *atomic.Bool) {
	c := &partitionableStore{Store: s}
	return c, &c.isPartitioned
}

type partitionableStore struct {
	bollard.Store
	isPartitioned atomic.Bool
}

func callUnlessPartitioned[Q, R any](ctx context.Context, c *partitionableStore, q Q, do func(context.Context, Q) (R, error)) (none R, _ error) {
	if c.isPartitioned.Load() {
		return none, bollard.ErrUnavailable
	}
	return do(ctx, q)
}

func (c *partitionableStore) JobClaim(ctx context.Context, r bollard.JobClaimRequest) (bollard.JobClaimReply, error) {
	return callUnlessPartitioned(ctx, c, r, c.Store.JobClaim)
}

func (c *partitionableStore) JobExtend(ctx context.Context, r bollard.JobExtendRequest) ([]bool, error) {
	return callUnlessPartitioned(ctx, c, r, c.Store.JobExtend)
}

func (c *partitionableStore) JobSettle(ctx context.Context, r bollard.JobSettleRequest) ([]bool, error) {
	return callUnlessPartitioned(ctx, c, r, c.Store.JobSettle)
}

func (c *partitionableStore) WorkerPut(ctx context.Context, r bollard.WorkerPutRequest) (bollard.WorkerPutReply, error) {
	return callUnlessPartitioned(ctx, c, r, c.Store.WorkerPut)
}

func TestWork_InFakeTime(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){
		"a job starts the moment it is enqueued, or due": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(0))
			synctest.Sleep(time.Minute + 300*time.Millisecond)
			now, later := testutil.Must(q.Enqueue(b.ctx, "a")), testutil.Must(q.Enqueue(b.ctx, "b", queue.Delay(time.Hour+time.Millisecond)))
			synctest.Sleep(2 * time.Hour)
			for _, id := range []string{now, later} {
				job := testutil.Must(q.Get(b.ctx, id))
				testutil.RequireEqual(b, job.StartedAt, job.ReadyAt)
			}
		},
		"an idle worker makes a call every two seconds, and a busy one none for each job": func(b memoryFixture) {
			var calls atomic.Int64
			counted := testutil.Must(policy.Wrap(b.store, policy.Config{Observer: policy.Observer{Done: func(_ context.Context, e policy.Event) {
				if e.Name != "JobSettle" {
					calls.Add(1)
				}
			}}}))
			startWorker(b.T, openQueue(counted, queue.Options{}), queue.WorkOptions{Concurrency: 500}, newSleepHandler(time.Second))
			synctest.Sleep(time.Minute - 1)
			testutil.RequireEqual(b, calls.Swap(0), 30+12) // claims and heartbeats
			q := openQueue(b.store, queue.Options{})
			testutil.RequireNoError(b, q.Pause(b.ctx))
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 400)))
			synctest.Sleep(0)
			calls.Store(0)
			testutil.RequireNoError(b, q.Resume(b.ctx))
			b.requireStats(q, queue.Stats{Running: 400})
			testutil.RequireEqual(b, calls.Load(), 4)
		},
		"a job far longer than its lease runs once": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(time.Hour))
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(time.Hour))
			id := testutil.Must(q.Enqueue(b.ctx, "a"))
			synctest.Sleep(time.Hour)
			b.requireStats(q, queue.Stats{Completed: 1})
			testutil.RequireEqual(b, testutil.Must(q.Get(b.ctx, id)).Attempt, 1)
		},
		"a worker that is partitioned stops its handlers before another starts their jobs": func(b memoryFixture) {
			view, isPartitioned := newPartitionableStore(b.store)
			q := openQueue(b.store, queue.Options{})
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 10)))
			var running, overlaps atomic.Int64
			startWorker(b.T, openQueue(view, queue.Options{}), queue.WorkOptions{}, func(ctx context.Context, job *textJob) error {
				running.Add(1)
				defer running.Add(-1)
				return newSleepHandler(time.Hour)(ctx, job)
			})
			b.requireStats(q, queue.Stats{Running: 10})
			isPartitioned.Store(true)
			startWorker(b.T, q, queue.WorkOptions{}, func(context.Context, *textJob) error {
				overlaps.Add(running.Load())
				return nil
			})
			synctest.Sleep(30*time.Second - 1)
			b.requireStats(q, queue.Stats{Running: 10})
			testutil.RequireEqual(b, running.Load(), 0)
			synctest.Sleep(1)
			b.requireStats(q, queue.Stats{Completed: 10})
			testutil.RequireEqual(b, overlaps.Load(), 0)
		},
		"jobs that were abandoned together repeatedly do not start together": func(b memoryFixture) {
			q, starts := openQueue(b.store, queue.Options{}), make(chan time.Time, 10)
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 10)))
			for range 2 {
				testutil.Must(q.Claim(b.ctx, 10))
				synctest.Sleep(30 * time.Second)
			}
			startWorker(b.T, q, queue.WorkOptions{}, func(context.Context, *textJob) error {
				starts <- time.Now()
				return nil
			})
			first, last := <-starts, time.Time{}
			for range 9 {
				last = <-starts
			}
			testutil.RequireEqual(b, last.After(first) && last.Sub(first) < time.Second, true)
		},
		"a worker survives an outage, and logs it once": func(b memoryFixture) {
			var log bytes.Buffer
			q := openQueue(b.store, queue.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			stop := startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(time.Second))
			id := testutil.Must(q.Enqueue(b.ctx, "a"))
			synctest.Sleep(0)
			b.store.SetError(errInjected)
			synctest.Sleep(20 * time.Second)
			b.store.SetError(nil)
			testutil.Must(q.Enqueue(b.ctx, "b"))
			synctest.Sleep(3 * time.Second)
			b.requireStats(q, queue.Stats{Completed: 2})
			testutil.RequireEqual(b, testutil.Must(q.Get(b.ctx, id)).Attempt, 1)
			stop()
			testutil.RequireEqual(b, fmt.Sprint(strings.Count(log.String(), "boom"), strings.Count(log.String(), "has recovered")), "1 1")
		},
		"by default attempts are 25, and the delays between them double up to an hour": func(b memoryFixture) {
			q, starts := openQueue(b.store, queue.Options{}), make(chan time.Time, 99)
			startWorker(b.T, q, queue.WorkOptions{Heartbeat: time.Hour}, func(context.Context, *textJob) error {
				starts <- time.Now()
				return errInjected
			})
			testutil.Must(q.Enqueue(b.ctx, "a"))
			for i, last := 0, <-starts; i < 24; i++ {
				next, maximum := <-starts, min(time.Second<<i, time.Hour)
				if delay := next.Sub(last); delay < maximum/2 || delay > maximum {
					b.Fatalf("delay %d is %v", i+1, delay)
				}
				last = next
			}
			b.requireStats(q, queue.Stats{Dead: 1})
		},
		"at shutdown handlers get Grace, and the others' jobs are requeued without consuming an attempt": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{MaxAttempts: 1})
			ids := testutil.Must(q.EnqueueMany(b.ctx, []string{"4s", "1h", "ignores-context", "unclaimed"}))
			stop := startWorker(b.T, q, queue.WorkOptions{Concurrency: 3, Grace: 5 * time.Second}, func(ctx context.Context, job *textJob) error {
				if job.Data == "ignores-context" {
					time.Sleep(time.Minute)
					return errInjected
				}
				return newSleepHandler(testutil.Must(time.ParseDuration(job.Data)))(ctx, job)
			})
			b.requireStats(q, queue.Stats{Ready: 1, Running: 3})
			startedAt := time.Now()
			stop()
			testutil.RequireEqual(b, time.Since(startedAt), 6*time.Second)
			synctest.Sleep(time.Minute)
			b.requireStats(q, queue.Stats{Ready: 3, Completed: 1})
			for _, id := range ids[1:] {
				testutil.RequireEqual(b, testutil.Must(q.Get(b.ctx, id)).Attempt, 0)
			}
		},
		"Work returns even if the store is down": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 50)))
			stop := startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(time.Second))
			synctest.Sleep(0)
			b.store.SetError(errInjected)
			startedAt := time.Now()
			stop()
			testutil.RequireEqual(b, time.Since(startedAt), 6*time.Second)
		},
		"Work and Schedule return when the store is closed": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			time.AfterFunc(time.Minute, func() { _ = b.store.Close() })
			testutil.RequireErrorIs(b, q.Work(b.ctx, newSleepHandler(0), queue.WorkOptions{}), bollard.ErrClosed)
			testutil.RequireErrorIs(b, q.Schedule(b.ctx, "s", "@daily", ""), bollard.ErrClosed)
		},
		"a handler that ignores its timeout loses its job with the lease": func(b memoryFixture) {
			q := openQueue(b.store, queue.Options{})
			startWorker(b.T, q, queue.WorkOptions{Timeout: time.Second}, func(_ context.Context, job *textJob) error {
				if job.Attempt == 1 {
					time.Sleep(time.Minute)
				}
				return nil
			})
			id := testutil.Must(q.Enqueue(b.ctx, "a"))
			synctest.Sleep(time.Minute)
			job := testutil.Must(q.Get(b.ctx, id))
			testutil.RequireEqual(b, job.FinishedAt.Sub(job.EnqueuedAt), 30*time.Second)
		},
		"Goexit, a nil pointer for an error and a payload of another type each fail one job": func(b memoryFixture) {
			text, numbers := openQueue(b.store, queue.Options{}), testutil.Must(queue.New[int](b.store, "q", queue.Options{MaxAttempts: 1, Logger: slog.New(slog.DiscardHandler)}))
			testutil.Must(text.EnqueueMany(b.ctx, []string{"1", "2", "x", "4"}))
			runInBackground(b.T, func(ctx context.Context) error {
				return numbers.Work(ctx, func(_ context.Context, job *queue.Job[int]) error {
					switch job.Data {
					case 1:
						runtime.Goexit()
					case 2:
						return (*bollard.Error)(nil)
					}
					return nil
				}, queue.WorkOptions{Concurrency: 1})
			})
			b.requireStats(text, queue.Stats{Completed: 1, Dead: 3})
		},
		"a handler may complete its job, and continue": func(b memoryFixture) {
			q, result := openQueue(b.store, queue.Options{}), make(chan error, 1)
			testutil.Must(q.Enqueue(b.ctx, "a"))
			startWorker(b.T, q, queue.WorkOptions{}, func(ctx context.Context, job *textJob) error {
				_ = job.Complete(ctx)
				result <- newSleepHandler(time.Hour)(ctx, job)
				return errInjected
			})
			testutil.RequireNoError(b, <-result)
			b.requireStats(q, queue.Stats{Completed: 1})
		},
		"queues of different types share a pool, and none is starved": func(b memoryFixture) {
			busy, quiet := openQueue(b.store, queue.Options{}), testutil.Must(queue.New[int](b.store, "quiet", queue.Options{}))
			testutil.Must(busy.EnqueueMany(b.ctx, make([]string, 1000), queue.Critical))
			var running, maximum atomic.Int64
			run := func() error {
				if n := running.Add(1); n > maximum.Load() {
					maximum.Store(n)
				}
				time.Sleep(time.Second)
				running.Add(-1)
				return nil
			}
			runInBackground(b.T, func(ctx context.Context) error {
				return queue.Work(ctx, queue.WorkOptions{Concurrency: 4},
					queue.Handle(busy, func(context.Context, *textJob) error { return run() }),
					queue.Handle(quiet, func(context.Context, *queue.Job[int]) error { return run() }))
			})
			synctest.Sleep(10*time.Second + 1)
			testutil.RequireEqual(b, running.Load(), 4)
			testutil.Must(quiet.EnqueueMany(b.ctx, make([]int, 5), queue.Low))
			synctest.Sleep(11 * time.Second)
			testutil.RequireEqual(b, testutil.Must(quiet.Stats(b.ctx)), queue.Stats{Completed: 5})
			testutil.RequireEqual(b, maximum.Load(), 4)
		},
		"limits hold across workers, which use their full allowance": func(b memoryFixture) {
			concurrencyLimited := openQueue(b.store, queue.Options{MaxRunning: 3})
			rateLimited := testutil.Must(queue.New[string](b.store, "paced", queue.Options{Rate: queue.Rate{Limit: 5, Per: 700 * time.Millisecond}}))
			for _, q := range []*queue.Queue[string]{concurrencyLimited, rateLimited, concurrencyLimited, rateLimited} {
				testutil.Must(q.EnqueueMany(b.ctx, make([]string, 50)))
				startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(300*time.Millisecond))
			}
			synctest.Sleep(2100 * time.Millisecond)
			b.requireStats(concurrencyLimited, queue.Stats{Ready: 76, Running: 3, Completed: 21})
			b.requireStats(rateLimited, queue.Stats{Ready: 80, Running: 5, Completed: 15})
		},
		"the hooks carry a value from Enqueue to the handler, and see its result": func(b memoryFixture) {
			type key struct{}
			seen := make(chan string, 2)
			q := openQueue(b.store, queue.Options{
				OnEnqueue: func(ctx context.Context, name string, m map[string]string) {
					m["trace"] = fmt.Sprint(name, ctx.Value(key{}))
				},
				AroundRun: func(ctx context.Context, run queue.Run, next func(context.Context) error) error {
					err := next(context.WithValue(ctx, key{}, run.Metadata["trace"]))
					seen <- fmt.Sprintf("%s %s %d %.9v", run.Queue, run.ID, run.Attempt, err)
					return queue.Permanent(err)
				},
			})
			callerValues := map[string]string{"a": "b"}
			testutil.Must(q.Enqueue(context.WithValue(b.ctx, key{}, 7), "", queue.ID("id"), queue.Metadata(callerValues)))
			startWorker(b.T, q, queue.WorkOptions{}, func(ctx context.Context, _ *textJob) error { panic(ctx.Value(key{})) })
			testutil.RequireEqual(b, <-seen, "q id 1 panic: q7")
			testutil.RequireEqual(b, len(callerValues), 1)
			b.requireStats(q, queue.Stats{Dead: 1})
		},
		"health follows failures and missed heartbeats": func(b memoryFixture) {
			view, isPartitioned := newPartitionableStore(b.store)
			q := openQueue(b.store, queue.Options{MaxAttempts: 1})
			startWorker(b.T, openQueue(view, queue.Options{}), queue.WorkOptions{}, func(ctx context.Context, job *textJob) error {
				if job.Data == "bad" {
					return errInjected
				}
				return newSleepHandler(time.Hour)(ctx, job)
			})
			getHealthAfter := func(d time.Duration) (health string) {
				synctest.Sleep(d)
				for _, w := range testutil.Must(q.Workers(b.ctx)) {
					health += fmt.Sprint(w.Health, " ", w.Running)
				}
				return health
			}
			testutil.RequireEqual(b, getHealthAfter(0), "healthy 0")
			testutil.Must(q.EnqueueMany(b.ctx, []string{"bad", "long"}))
			testutil.RequireEqual(b, getHealthAfter(5*time.Second), "degraded 1")
			testutil.RequireEqual(b, getHealthAfter(5*time.Second), "healthy 1")
			isPartitioned.Store(true)
			testutil.RequireEqual(b, getHealthAfter(10*time.Second), "degraded 1")
			testutil.RequireEqual(b, getHealthAfter(10*time.Second), "unhealthy 1")
			testutil.RequireEqual(b, getHealthAfter(40*time.Second), "")
		},
		"metrics are by hour and by day, survive an outage, and expire": func(b memoryFixture) {
			view, isPartitioned := newPartitionableStore(b.store)
			q := openQueue(b.store, queue.Options{})
			stop := startWorker(b.T, openQueue(view, queue.Options{}), queue.WorkOptions{}, newSleepHandler(time.Second))
			testutil.Must(q.EnqueueMany(b.ctx, make([]string, 3)))
			synctest.Sleep(2 * time.Second)
			isPartitioned.Store(true)
			synctest.Sleep(time.Minute)
			isPartitioned.Store(false)
			synctest.Sleep(time.Hour)
			testutil.Must(q.Enqueue(b.ctx, ""))
			synctest.Sleep(time.Second)
			stop()
			formatMetrics := func(p queue.Period, n int) (s string) {
				for _, m := range testutil.Must(q.Metrics(b.ctx, p, n)) {
					s += fmt.Sprintf("%s %d %v;", m.Start.Format("2T15"), m.Processed, m.Duration)
				}
				return s
			}
			testutil.RequireEqual(b, formatMetrics(queue.Hourly, 24), "1T00 3 3s;1T01 1 1s;")
			testutil.RequireEqual(b, formatMetrics(queue.Hourly, 1), "1T01 1 1s;")
			synctest.Sleep(89 * 24 * time.Hour)
			testutil.RequireEqual(b, formatMetrics(queue.Daily, 90)+formatMetrics(queue.Hourly, 168), "1T00 4 4s;")
		},
		"at MaxBytes Enqueue is rejected, workers drain, and all capacity is freed": func(b memoryFixture) {
			s := memory.New(memory.Options{MaxBytes: 100_000})
			defer s.Close()
			q := openQueue(s, queue.Options{KeepCompleted: queue.KeepNone})
			fillQueue := func() (n int64) {
				ids, err := q.EnqueueMany(b.ctx, strings.Split(strings.Repeat(strings.Repeat("x", 1000)+" ", 200), " "))
				testutil.RequireErrorIs(b, err, bollard.ErrFull)
				for _, id := range ids {
					n += int64(min(len(id), 1))
				}
				b.requireStats(q, queue.Stats{Ready: n})
				return n
			}
			first := fillQueue()
			testutil.RequireEqual(b, first > 60 && first < 100, true)
			stop := startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(0))
			b.requireStats(q, queue.Stats{})
			stop()
			synctest.Sleep(91 * 24 * time.Hour)
			testutil.RequireEqual(b, fillQueue(), first)
			testutil.RequireNoError(b, q.Clear(b.ctx))
			testutil.RequireEqual(b, fillQueue(), first)
		},
	})
}
