package main

import (
	"log"
	"strconv"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func init() { registerRows(queueSection, listWorkflowRows) }

func listWorkflowRows() []row {
	const name = "Queue, workflow of 1,000 jobs and one dependent (the peer drains plain jobs)"
	return []row{{name, 2, func(f *fixture) (bollardContenders, peers []contender) {
		s, queueCount := f.startLoopback(), 0
		nextQueueName := func() string { queueCount++; return "steps" + strconv.Itoa(queueCount) }
		bollardContenders = s.newBollardContenders(func(store bollard.Store) round {
			return newWorkflowRound(f, testutil.Must(queue.New[[]byte](store, nextQueueName(), queue.Options{})))
		})
		return bollardContenders, s.newPeerContenders("asynq", func(c goredis.UniversalClient) round {
			return newDrainRound(f, f.newAsynqQueue(c, nextQueueName(), smallJobs))
		})
	}}}
}

// newWorkflowRound times a workflow from the first handler call to that of the dependent. Like
// newDrainRound, it leaves out the time to store the jobs.
func newWorkflowRound(f *fixture, q *queue.Queue[[]byte]) round {
	const width = 1000
	return func() sample {
		w, steps := queue.NewWorkflow(), make([]queue.Step, width)
		for i := range steps {
			steps[i] = w.Add(q, smallJobs.payload)
		}
		w.Add(q, nil, queue.DependsOn(steps...))
		testutil.Must(w.Start(f.ctx))
		var handledCount atomic.Int64
		times := make(chan time.Time, 2)
		defer f.startWorker(q, 100, func(payload []byte) {
			count, isDependent := handledCount.Add(1), len(payload) == 0
			if isDependent != (count == width+1) {
				log.Panicf("handler call %d has the payload %.100q", count, payload)
			}
			if count == 1 || isDependent {
				times <- time.Now()
			}
		})()
		first, last := <-times, <-times
		return sample{width / last.Sub(first).Seconds(), perSecond, width + 1, 0}
	}
}
