package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// listQueueOperations creates one job for each of the fixture's keys.
func listQueueOperations(f *sweepFixture) []operation {
	newQueue := func(name string) *queue.Queue[[]byte] {
		return testutil.Must(queue.New[[]byte](f.store, name, queue.Options{}))
	}
	backlog, incoming, cycling := newQueue("backlog"), newQueue("incoming"), newQueue("turning")
	var ids []string
	for chunk := range slices.Chunk(f.keys, 10_000) {
		ids = append(ids, testutil.Must(backlog.EnqueueMany(f.ctx, slices.Repeat([][]byte{f.value}, len(chunk))))...)
	}
	failing, cleared, permanentError := newQueue("failing"), newQueue("cleared"), queue.Permanent(errors.New("rejected"))
	failNextJob := func() (id string) {
		job := testutil.Must(failing.Claim(f.ctx, 1))[0]
		panicOnError(job.Fail(f.ctx, permanentError))
		return job.ID
	}
	payloads := slices.Repeat([][]byte{f.value}, batchSize)
	return []operation{
		{"queue.Get", 1, carriesPayload, func(i int) { f.requireValue(testutil.Must(backlog.Get(f.ctx, ids[i])).Data, nil) }},
		{"queue.Stats", 1, noTraits, func(int) { testutil.Must(backlog.Stats(f.ctx)) }},
		{"queue.List, a page of 20", 1, carriesPayload | administrative, func(int) {
			f.requireValue(testutil.Must(backlog.List(f.ctx, queue.Ready, queue.ListOptions{Limit: batchSize})).Jobs[0].Data, nil)
		}},
		{"queue.Pause, Resume", 2, administrative, func(int) { panicOnError(errors.Join(backlog.Pause(f.ctx), backlog.Resume(f.ctx))) }},
		{"queue.Names", 1, administrative, func(int) { requireTrue(slices.Contains(testutil.Must(queue.Names(f.ctx, f.store)), "backlog"), nil) }},
		{"queue.EnqueueMany, Clear", 2, carriesPayload | administrative, func(int) {
			testutil.Must(cleared.EnqueueMany(f.ctx, payloads))
			panicOnError(cleared.Clear(f.ctx))
		}},
		{"queue.Enqueue, Claim, Fail, Retry, Claim, Fail, Delete", 7, carriesPayload, func(int) {
			testutil.Must(failing.Enqueue(f.ctx, f.value))
			panicOnError(failing.Retry(f.ctx, failNextJob()))
			panicOnError(failing.Delete(f.ctx, failNextJob()))
		}},
		{"queue.Enqueue with a delay, Cancel", 2, carriesPayload, func(int) {
			panicOnError(backlog.Cancel(f.ctx, testutil.Must(backlog.Enqueue(f.ctx, f.value, queue.Delay(time.Hour)))))
		}},
		{"queue.Enqueue with an ID", 1, carriesPayload, func(i int) {
			if _, err := incoming.Enqueue(f.ctx, f.value, queue.ID(f.keys[i])); !errors.Is(err, bollard.ErrConflict) {
				panicOnError(err)
			}
		}},
		{"queue.Enqueue, Claim, Extend, Complete", 4, carriesPayload, func(int) {
			testutil.Must(cycling.Enqueue(f.ctx, f.value))
			job := testutil.Must(cycling.Claim(f.ctx, 1))[0]
			panicOnError(errors.Join(job.Extend(f.ctx, time.Minute), job.Complete(f.ctx)))
		}},
		{"queue.Enqueue", 1, carriesPayload, func(int) { testutil.Must(incoming.Enqueue(f.ctx, f.value)) }},
		{"queue.EnqueueMany", batchSize, carriesPayload, func(int) { testutil.Must(incoming.EnqueueMany(f.ctx, payloads)) }},
	}
}

// scheduleStopper cancels a Schedule call as soon as its first QueueSchedule operation returns.
type scheduleStopper struct {
	bollard.Store
	stop context.CancelFunc
}

func (s *scheduleStopper) QueueSchedule(ctx context.Context, r bollard.QueueScheduleRequest) (bollard.QueueScheduleReply, error) {
	defer s.stop()
	return testutil.Must(s.Store.QueueSchedule(ctx, r)), nil
}

// listWorkerOperations returns operations that start a worker per run, or inspect an idle one.
func listWorkerOperations(f *sweepFixture) []operation {
	q, watched := testutil.Must(queue.New[[]byte](f.store, "worked", queue.Options{})), testutil.Must(queue.New[[]byte](f.store, "watched", queue.Options{}))
	startWorker := func(q *queue.Queue[[]byte], onHandled func()) (stop func()) {
		return f.startWorker(q, f.goroutineCount, func(payload []byte) { f.requireValue(payload, nil); onHandled() })
	}
	f.Cleanup(startWorker(watched, func() {}))
	for len(testutil.Must(watched.Workers(f.ctx))) == 0 {
		time.Sleep(time.Millisecond)
	}
	payloads := slices.Repeat([][]byte{f.value}, 10*f.goroutineCount)
	stopper := &scheduleStopper{Store: f.store}
	scheduled := testutil.Must(queue.New[[]byte](stopper, "scheduled", queue.Options{}))
	return []operation{
		{"queue.Workers", 1, administrative, func(int) { requireTrue(len(testutil.Must(watched.Workers(f.ctx))) == 1, nil) }},
		{"queue.Metrics of 24 hours", 1, administrative, func(int) { testutil.Must(watched.Metrics(f.ctx, queue.Hourly, 24)) }},
		{"queue.Schedule, until its first wait", 1, administrative, func(int) {
			ctx, cancel := context.WithCancel(f.ctx)
			stopper.stop = cancel
			panicOnError(scheduled.Schedule(ctx, "yearly", "@yearly", f.value))
		}},
		{"queue.Unschedule", 1, administrative, func(int) { panicOnError(q.Unschedule(f.ctx, "nightly")) }},
		{"Jobs through EnqueueMany and a new Work", len(payloads), carriesPayload | administrative, func(int) {
			var remaining sync.WaitGroup
			remaining.Add(len(testutil.Must(q.EnqueueMany(f.ctx, payloads))))
			defer startWorker(q, remaining.Done)()
			remaining.Wait()
		}},
	}
}

// listOrderedQueueOperations returns the operations on queues in format 2. Each of the fixture's
// keys is a group and an order key.
func listOrderedQueueOperations(f *sweepFixture) []operation {
	newQueue := func(name string) *queue.Queue[[]byte] {
		return testutil.Must(queue.New[[]byte](f.store, name, queue.Options{}))
	}
	ordered, grouped, debounced, awaited := newQueue("ordered"), newQueue("grouped"), newQueue("debounced"), newQueue("awaited")
	enqueueOrdered := func(i int) {
		testutil.Must(ordered.Enqueue(f.ctx, f.value, queue.OrderKey(f.keys[i]), queue.Group(f.keys[i])))
	}
	enqueueOrdered(0)
	f.Cleanup(f.startWorker(awaited, f.goroutineCount, func(payload []byte) { f.requireValue(payload, nil) }))
	return []operation{
		{"queue.Enqueue with OrderKey and Group", 1, carriesPayload, enqueueOrdered},
		{"queue.ListGroups, ListOrderKeys", 2, administrative, func(int) {
			options := queue.ListOptions{Limit: batchSize}
			requireTrue(len(testutil.Must(ordered.ListGroups(f.ctx, options)).Groups) == len(testutil.Must(ordered.ListOrderKeys(f.ctx, options)).Groups), nil)
		}},
		{"queue.Enqueue with Debounce", 1, carriesPayload, func(i int) {
			testutil.Must(debounced.Enqueue(f.ctx, f.value, queue.Debounce(f.keys[i], time.Hour, 2*time.Hour)))
		}},
		{"queue.Enqueue with Group and a delay, RunNow, Claim, SetProgress, Complete with a result", 5, carriesPayload, func(i int) {
			panicOnError(grouped.RunNow(f.ctx, testutil.Must(grouped.Enqueue(f.ctx, f.value, queue.Group(f.keys[i]), queue.Delay(time.Hour)))))
			job := testutil.Must(grouped.Claim(f.ctx, 1))[0]
			panicOnError(errors.Join(job.SetProgress(f.ctx, 1, 2), job.SetResult(f.value), job.Complete(f.ctx)))
		}},
		{"queue.EnqueueAndWait", 1, carriesPayload, func(int) {
			requireTrue(testutil.Must(awaited.EnqueueAndWait(f.ctx, f.value)).State == queue.Completed, nil)
		}},
		{"Workflow.Start of two steps, GetWorkflow", 2, carriesPayload, func(int) {
			workflow := queue.NewWorkflow()
			workflow.Add(debounced, f.value, queue.DependsOn(workflow.Add(debounced, f.value)))
			requireTrue(len(testutil.Must(queue.GetWorkflow(f.ctx, f.store, testutil.Must(workflow.Start(f.ctx)))).Steps) == 2, nil)
		}},
	}
}
