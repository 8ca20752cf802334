package robustness

import (
	"context"
	"errors"
	"strings"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func init() {
	registerSmokeSteps(smokeTest.runQueueSteps)
	registerSmokeSteps(smokeTest.runOrderedQueueSteps)
	registerSmokeSteps(smokeTest.runWorkflowSteps)
}

func (smoke smokeTest) runQueueSteps(ctx context.Context) {
	q := testutil.Must(queue.New[string](smoke.store, smoke.key, queue.Options{
		Lease: day, KeepCompleted: 1, MaxRunning: 10, Rate: queue.Rate{Limit: 100, Per: day},
	}))
	var jobs []*queue.Job[string]
	smoke.runStep("Enqueue", func() error {
		return testutil.ErrorOf(q.Enqueue(ctx, "first", queue.ID("a"), queue.UniqueFor(day), queue.High))
	})
	requireStepResult(smoke, "EnqueueMany", 3, func() (int, error) { return getLength(q.EnqueueMany(ctx, []string{"b", "c", "d"})) })
	smoke.runStep("Enqueue for later", func() error { return testutil.ErrorOf(q.Enqueue(ctx, "later", queue.ID("e"), queue.Delay(day))) })
	smoke.runStep("Pause", func() error { return q.Pause(ctx) })
	requireStepResult(smoke, "Claim when paused", 0, func() (int, error) { return getLength(q.Claim(ctx, 1)) })
	smoke.runStep("Resume", func() error { return q.Resume(ctx) })
	requireStepResult(smoke, "Claim", 4, func() (n int, err error) { jobs, err = q.Claim(ctx, 5); return len(jobs), err })
	smoke.runStep("Extend", func() error { return jobs[0].Extend(ctx, 2*day) })
	smoke.runStep("Fail", func() error { return jobs[0].Fail(ctx, queue.Permanent(errors.New("no"))) })
	smoke.runStep("Snooze", func() error { return jobs[1].Fail(ctx, queue.Snooze(day)) })
	smoke.runStep("Complete", func() error { return errors.Join(jobs[2].Complete(ctx), jobs[3].Complete(ctx)) })
	requireStepResult(smoke, "Stats", queue.Stats{Delayed: 2, Completed: 1, Dead: 1}, func() (queue.Stats, error) { return q.Stats(ctx) })
	smoke.runStep("Retry", func() error { return q.Retry(ctx, "a") })
	smoke.runStep("Get", func() error { return testutil.ErrorOf(q.Get(ctx, "a")) })
	requireStepResult(smoke, "List", 1, func() (int, error) { p, err := q.List(ctx, queue.Ready, queue.ListOptions{}); return len(p.Jobs), err })
	smoke.runStep("Cancel", func() error { return errors.Join(q.Cancel(ctx, "a"), q.Cancel(ctx, "e")) })
	smoke.runStep("Delete", func() error { return q.Delete(ctx, jobs[3].ID) })
	smoke.runStep("Names", func() error { return testutil.ErrorOf(queue.Names(ctx, smoke.store)) })
	requireStepResult(smoke, "Stats at the end", queue.Stats{Delayed: 1}, func() (queue.Stats, error) { return q.Stats(ctx) })
	smoke.runStep("Clear", func() error { return q.Clear(ctx) })
}

// runOrderedQueueSteps covers the features that need format 2.
func (smoke smokeTest) runOrderedQueueSteps(ctx context.Context) {
	q := testutil.Must(queue.New[string](smoke.store, smoke.key+" ordered", queue.Options{
		Lease: day, GroupMaxRunning: 2, GroupRate: queue.Rate{Limit: 100, Per: day},
	}))
	var jobs []*queue.Job[string]
	var debouncedID string
	requireStepResult(smoke, "EnqueueMany in order", 2, func() (int, error) {
		return getLength(q.EnqueueMany(ctx, []string{"a", "b"}, queue.OrderKey("k"), queue.Group("g"), queue.Retain(day)))
	})
	smoke.runStep("Enqueue with Debounce", func() (err error) { debouncedID, err = q.Enqueue(ctx, "c", queue.Debounce("d", day, day)); return err })
	requireStepResult(smoke, "Claim in order", 1, func() (n int, err error) { jobs, err = q.Claim(ctx, 5); return len(jobs), err })
	smoke.runStep("SetProgress", func() error { return jobs[0].SetProgress(ctx, 1, 2) })
	smoke.runStep("Complete with a result", func() error { return errors.Join(jobs[0].SetResult("result"), jobs[0].Complete(ctx)) })
	requireStepResult(smoke, "WaitForJob", "result", func() (string, error) {
		job, err := q.WaitForJob(ctx, jobs[0].ID)
		if err != nil {
			return "", err
		}
		return job.GetResult[string]()
	})
	smoke.runStep("RunNow", func() error { return q.RunNow(ctx, debouncedID) })
	requireStepResult(smoke, "ListOrderKeys", 1, func() (int, error) { p, err := q.ListOrderKeys(ctx, queue.ListOptions{}); return len(p.Groups), err })
	smoke.runStep("ListGroups", func() error { return testutil.ErrorOf(q.ListGroups(ctx, queue.ListOptions{})) })
	smoke.runStep("ListSchedules", func() error { return testutil.ErrorOf(q.ListSchedules(ctx)) })
	requireStepResult(smoke, "Stats in order", queue.Stats{Ready: 2, Completed: 1}, func() (queue.Stats, error) { return q.Stats(ctx) })
	smoke.runStep("Clear in order", func() error { return q.Clear(ctx) })
}

func (smoke smokeTest) runWorkflowSteps(ctx context.Context) {
	q, workflow := testutil.Must(queue.New[string](smoke.store, smoke.key+" steps", queue.Options{Lease: day})), queue.NewWorkflow()
	workflow.Add(q, "second", queue.DependsOn(workflow.Add(q, "first")))
	var id string
	smoke.runStep("Start", func() (err error) { id, err = workflow.Start(ctx); return err })
	for _, payload := range []string{"first", "second"} {
		requireStepResult(smoke, "run the "+payload+" step", payload, func() (string, error) {
			payloads, err := completeJobs(ctx, q, func(job *queue.Job[string]) (string, error) { return job.Data, nil })
			return strings.Join(payloads, " "), err
		})
	}
	requireStepResult(smoke, "GetWorkflow", 2, func() (int, error) { w, err := queue.GetWorkflow(ctx, smoke.store, id); return len(w.Steps), err })
	smoke.runStep("Clear the steps", func() error { return q.Clear(ctx) })
}
