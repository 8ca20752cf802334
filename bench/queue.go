package main

import (
	"context"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// A jobWorkload describes the jobs of a row.
type jobWorkload struct {
	payload      []byte
	hasCustomIDs bool // the caller supplies each ID, which prevents bundling
	backlog      int  // jobs in Bollard's queue before the first round
	// getOption, if it is not nil, returns the option of Bollard's nth job.
	getOption func(n int) queue.Option
}

var smallJobs = jobWorkload{payload: []byte(strings.Repeat("0123456789", 10))}

// A queueAdapter is the interface that the rows use for both Bollard and asynq.
type queueAdapter struct {
	enqueue func()
	// startWorker starts a worker that calls handled for each job. stop waits for it to exit.
	startWorker func(concurrency int, handled func()) (stop func())
	countJobs   func() int
	// reset deletes the jobs that remain after a round.
	reset func()
	// drainBatchSize is the number of jobs that it drains in about one round. pollInterval is zero
	// if an enqueue notifies the worker.
	drainBatchSize int
	pollInterval   time.Duration
}

// enqueueConcurrently enqueues n jobs from 256 goroutines, one job per call.
func (jobs queueAdapter) enqueueConcurrently(n int) {
	var remaining atomic.Int64
	remaining.Store(int64(n))
	var producers sync.WaitGroup
	for range 256 {
		producers.Go(func() {
			for remaining.Add(-1) >= 0 {
				jobs.enqueue()
			}
		})
	}
	producers.Wait()
}

func generateJobID() string { return "order-" + strconv.FormatUint(rand.Uint64(), 36) }

func init() { registerRows(queueSection, listQueueRows) }

func listQueueRows() []row {
	customIDs, large := jobWorkload{payload: smallJobs.payload, hasCustomIDs: true}, jobWorkload{payload: generateRandomBytes(100_000)}
	backlog := jobWorkload{payload: smallJobs.payload, backlog: 1_000_000}
	return []row{
		newQueueRow("Queue, enqueue 100 B, 256 goroutines", 5, smallJobs, newEnqueueRoundFactory(256)),
		newQueueRow("Queue, drain, concurrency 100 (server CPU includes the enqueue)", 10, smallJobs, newDrainRound),
		newQueueRow("Queue, enqueue to handler on an idle worker", 500, smallJobs, newWakeupRound),
		newQueueRow("Queue, server memory for a waiting 100 B job", 1.6, smallJobs, newJobSizeRound),
		newQueueRow("Queue, enqueue with a million waiting (the peer has none)", 5, backlog, newEnqueueRoundFactory(256)),
		newQueueRow("Queue, drain with a million waiting (the peer has none)", 10, backlog, newDrainRound),
		newQueueRow("Queue, enqueue with the caller's ids", 2, customIDs, newEnqueueRoundFactory(256)),
		newQueueRow("Queue, drain with the caller's ids", 2, customIDs, newDrainRound),
		newQueueRow("Queue, server memory with the caller's ids", 1.6, customIDs, newJobSizeRound),
		newQueueRow("Queue, enqueue 100 B, one caller", 1, smallJobs, newEnqueueRoundFactory(1)),
		newQueueRow("Queue, enqueue 100 B, 12 callers", 1.2, smallJobs, newEnqueueRoundFactory(12)),
		newQueueRow("Queue, enqueue 100 KB, 16 goroutines", 1, large, newLargeEnqueueRound),
	}
}

// newQueueRow compares a Bollard queue with an asynq queue.
func newQueueRow(name string, targetRatio float64, workload jobWorkload, measure func(*fixture, queueAdapter) round) row {
	return row{name, targetRatio, func(f *fixture) (bollardContenders, peers []contender) {
		s, queueCount := f.startLoopback(), 0
		nextQueueName := func() string { queueCount++; return "jobs" + strconv.Itoa(queueCount) }
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round {
			if workload.backlog == 0 {
				return measure(f, f.newBollardQueue(store, nextQueueName(), workload))
			}
			jobs := f.newBollardQueue(store, "backlog", workload)
			jobs.enqueueConcurrently(workload.backlog - jobs.countJobs())
			jobs.reset = func() {}
			return measure(f, jobs)
		})
		return bollardContenders, s.newPeerContenders("asynq", func(c goredis.UniversalClient) round {
			return measure(f, f.newAsynqQueue(c, nextQueueName(), workload))
		})
	}}
}

func (workload jobWorkload) requirePayload(payload []byte) {
	if !slices.Equal(payload, workload.payload) {
		log.Panicf("a job has the payload %.100q", payload)
	}
}

// startWorker starts a worker. stop cancels it and waits for it to exit.
func (f *fixture) startWorker(q *queue.Queue[[]byte], concurrency int, handle func(payload []byte)) (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var worker sync.WaitGroup
	worker.Go(func() {
		panicOnError(q.Work(ctx, func(_ context.Context, job *queue.Job[[]byte]) error {
			handle(job.Data)
			return nil
		}, queue.WorkOptions{Concurrency: concurrency}))
	})
	return func() { cancel(); worker.Wait() }
}

func (f *fixture) newBollardQueue(store bollard.Store, name string, workload jobWorkload) queueAdapter {
	q := testutil.Must(queue.New[[]byte](store, name, queue.Options{}))
	enqueue := func() { testutil.Must(q.Enqueue(f.ctx, workload.payload)) }
	if workload.hasCustomIDs {
		enqueue = func() { testutil.Must(q.Enqueue(f.ctx, workload.payload, queue.ID(generateJobID()))) }
	}
	drainBatchSize := 20_000
	if workload.getOption != nil {
		var jobCount atomic.Int64
		drainBatchSize = 4000
		enqueue = func() { testutil.Must(q.Enqueue(f.ctx, workload.payload, workload.getOption(int(jobCount.Add(1))))) }
	}
	return queueAdapter{
		enqueue: enqueue,
		startWorker: func(concurrency int, handled func()) func() {
			return f.startWorker(q, concurrency, func(payload []byte) { workload.requirePayload(payload); handled() })
		},
		countJobs: func() int {
			stats := testutil.Must(q.Stats(f.ctx))
			return int(stats.Ready + stats.Delayed + stats.Blocked + stats.Running)
		},
		reset:          func() { panicOnError(q.Clear(f.ctx)) },
		drainBatchSize: drainBatchSize,
	}
}

func (f *fixture) newAsynqQueue(c goredis.UniversalClient, name string, workload jobWorkload) queueAdapter {
	client, task, keyPrefix := asynq.NewClientFromRedisClient(c), asynq.NewTask("job", workload.payload), "asynq:{"+name+"}:"
	enqueue := func() { testutil.Must(client.EnqueueContext(f.ctx, task, asynq.Queue(name))) }
	if workload.hasCustomIDs {
		enqueue = func() {
			testutil.Must(client.EnqueueContext(f.ctx, task, asynq.Queue(name), asynq.TaskID(generateJobID())))
		}
	}
	return queueAdapter{
		enqueue: enqueue,
		startWorker: func(concurrency int, handled func()) func() {
			server := asynq.NewServerFromRedisClient(c, asynq.Config{
				Concurrency: concurrency, Queues: map[string]int{name: 1}, LogLevel: asynq.ErrorLevel,
			})
			panicOnError(server.Start(asynq.HandlerFunc(func(_ context.Context, t *asynq.Task) error {
				workload.requirePayload(t.Payload())
				handled()
				return nil
			})))
			return server.Shutdown
		},
		countJobs: func() int {
			return int(testutil.Must(c.LLen(f.ctx, keyPrefix+"pending").Result()) + testutil.Must(c.LLen(f.ctx, keyPrefix+"active").Result()))
		},
		reset:          func() { testutil.Must(asynq.NewInspectorFromRedisClient(c).DeleteAllPendingTasks(name)) },
		drainBatchSize: 1500,
		pollInterval:   time.Second,
	}
}

// newEnqueueRoundFactory times Enqueue. It leaves the jobs in the queue, so that deleting them does
// not count as server CPU.
func newEnqueueRoundFactory(goroutineCount int) func(*fixture, queueAdapter) round {
	return func(_ *fixture, jobs queueAdapter) round {
		timedRound := newThroughputRound(goroutineCount, func(_, _ int) { jobs.enqueue() })
		return func() sample {
			before := jobs.countJobs()
			s := timedRound()
			if added := jobs.countJobs() - before; int64(added) != s.callCount {
				log.Panicf("%d calls added %d jobs", s.callCount, added)
			}
			return s
		}
	}
}

// newLargeEnqueueRound deletes its jobs after each round, since they would fill the server.
func newLargeEnqueueRound(f *fixture, jobs queueAdapter) round {
	timedRound := newEnqueueRoundFactory(16)(f, jobs)
	return func() sample {
		defer jobs.reset()
		return timedRound()
	}
}

// newDrainRound times a batch of jobs from the first handler call to the last.
func newDrainRound(_ *fixture, jobs queueAdapter) round {
	return func() sample {
		jobs.enqueueConcurrently(jobs.drainBatchSize)
		var handled atomic.Int64
		before, times := jobs.countJobs(), make(chan time.Time, 2)
		stop := jobs.startWorker(100, func() {
			if n := handled.Add(1); n == 1 || n == int64(jobs.drainBatchSize) {
				times <- time.Now()
			}
		})
		first, last := <-times, <-times
		stop()
		if removedCount := before - jobs.countJobs(); int64(removedCount) != handled.Load() {
			log.Panicf("%d handlers returned, but %d jobs left the queue", handled.Load(), removedCount)
		}
		return sample{float64(jobs.drainBatchSize-1) / last.Sub(first).Seconds(), perSecond, handled.Load(), 0}
	}
}

func newWakeupRound(f *fixture, jobs queueAdapter) round {
	started := make(chan time.Time)
	f.Cleanup(jobs.startWorker(10, func() { started <- time.Now() }))
	return func() sample {
		var latencies []float64
		for begin := time.Now(); latencies == nil || time.Since(begin) < *roundDuration; {
			// Let the worker become idle. The jitter samples a polling worker's whole cycle.
			time.Sleep(2*time.Millisecond + rand.N(1+jobs.pollInterval))
			sentAt := time.Now()
			jobs.enqueue()
			latencies = append(latencies, (<-started).Sub(sentAt).Seconds())
		}
		slices.Sort(latencies)
		return sample{value: latencies[len(latencies)/2], unit: seconds}
	}
}

func newJobSizeRound(f *fixture, jobs queueAdapter) round {
	// used_memory includes the server's buffers, which vary by more than these jobs use.
	const n, sizeOfAllKeys = 12_000, `
local sum = 0
for _, key in ipairs(redis.call('KEYS', '*')) do sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '0') end
return sum`
	getMemoryUsage := func() float64 {
		return float64(testutil.Must(f.servers[0].Client.Eval(f.ctx, sizeOfAllKeys, nil).Int64()))
	}
	return func() sample {
		before := getMemoryUsage()
		jobs.enqueueConcurrently(n)
		defer jobs.reset()
		return sample{value: (getMemoryUsage() - before) / n, unit: bytes}
	}
}
