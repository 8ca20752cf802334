package robustness

import (
	"context"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func init() { registerSmokeSteps(smokeTest.runWorkerSteps) }

func (smoke smokeTest) runWorkerSteps(ctx context.Context) {
	q := testutil.Must(queue.New[string](smoke.store, smoke.key, queue.Options{}))
	ran := make(chan string, 1)
	stop := startWorker(smoke.t, q, func(job *queue.Job[string]) { ran <- job.Data })
	defer stop()
	requireStepResult(smoke, "Work", "job", func() (string, error) {
		if _, err := q.Enqueue(ctx, "job"); err != nil {
			return "", err
		}
		return receiveWithTimeout(ran)
	})
	smoke.runStep("Workers", func() error { return testutil.ErrorOf(q.Workers(ctx)) })
	smoke.runStep("stop working", func() error { stop(); return nil })
	smoke.runStep("Metrics", func() error { return testutil.ErrorOf(q.Metrics(ctx, queue.Hourly, 2)) })
	smoke.runStep("start a schedule", func() error {
		return testutil.ErrorOf(smoke.store.QueueSchedule(ctx, bollard.QueueScheduleRequest{Queue: bollard.Key{Kind: bollard.KindQueue, Name: smoke.key}, Schedule: "any"}))
	})
	smoke.runStep("Unschedule", func() error { return q.Unschedule(ctx, "any") })
	smoke.runStep("Clear after work", func() error { return q.Clear(ctx) })
}
