package conformance

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// diamond is a started workflow in which b and c depend on a, and d on c and b. The steps a and d
// are in outer, and b and c in inner.
type diamond struct {
	*env
	id           string
	outer, inner *textQueue
	a, b, c, d   queue.Step
}

func (e *env) startDiamond(o queue.Options, lastStepOptions ...queue.Option) *diamond {
	e.Helper()
	w, d := queue.NewWorkflow(), &diamond{env: e, outer: e.newQueue(o), inner: newTypedQueue[string](e, "-inner", o)}
	d.a = w.Add(d.outer, "a")
	d.b, d.c = w.Add(d.inner, "b", queue.DependsOn(d.a)), w.Add(d.inner, "c", queue.DependsOn(d.a))
	d.d = w.Add(d.outer, "d", append(lastStepOptions, queue.DependsOn(d.c, d.b))...)
	d.id = e.startWorkflow(w)
	return d
}

func (e *env) startWorkflow(w *queue.Workflow) string {
	e.Helper()
	id, err := w.Start(e.ctx)
	e.requireNoError(err)
	return id
}

func (e *env) getWorkflow(id string) queue.WorkflowStatus {
	e.Helper()
	status, err := queue.GetWorkflow(e.ctx, e.store, id)
	e.requireNoError(err)
	return status
}

// requireStates requires the space-separated states of the steps to equal expected.
func (d *diamond) requireStates(expected string) {
	d.Helper()
	var states []string
	for _, step := range d.getWorkflow(d.id).Steps {
		if states = append(states, step.State.String()); step.Canceled {
			states[len(states)-1] += "(canceled)"
		}
	}
	requireEqual(d.env, "states", strings.Join(states, " "), expected)
}

// completeSteps claims the jobs whose payloads are expected, and completes each with its payload
// in upper case as the result.
func (e *env) completeSteps(q *textQueue, expected string) {
	e.Helper()
	for _, job := range e.requireClaim(q, 10, expected) {
		e.requireNoError(job.SetResult(strings.ToUpper(job.Data)))
		e.requireNoError(job.Complete(e.ctx))
	}
}

func (e *env) failStep(q *textQueue, expected string) {
	e.Helper()
	e.requireNoError(e.requireClaim(q, 1, expected)[0].Fail(e.ctx, queue.Permanent(errJobFailed)))
}

func (e *env) requireDependencyResults(job *textJob, expected ...string) {
	e.Helper()
	results, err := job.GetDependencyResults[string](e.ctx)
	e.requireNoError(err)
	requireEqual(e, "results", fmt.Sprintf("%q", results), fmt.Sprintf("%q", expected))
}

func (e *env) requireDeadStep(q *textQueue, step queue.Step, dependencyQueue *textQueue, dependency queue.Step, cause string) {
	e.Helper()
	expected := fmt.Sprintf("dependency %s in queue %q %s", dependency.ID(), dependencyQueue.Name(), cause)
	requireEqual(e, "last error", e.requireJobState(q, step.ID(), queue.Dead, 0).LastError, expected)
}

var workflowCases = slices.Concat(workflowStoreCases, []testCase{
	{"a step is blocked until its dependencies complete, and reads their results", func(e *env) {
		d := e.startDiamond(queue.Options{KeepCompleted: queue.KeepNone})
		d.requireStates("ready blocked blocked blocked")
		e.requireQueueStats(d.outer, queue.Stats{Ready: 1, Blocked: 1})
		requireEqual(e, "blocked jobs", e.listPayloads(d.inner, queue.Blocked, 1), "b c")
		e.requireErrorIs(d.inner.RunNow(e.ctx, d.b.ID()), bollard.ErrConflict)
		e.requireErrorIs(testutil.ErrorOf(e.requireJobState(d.outer, d.d.ID(), queue.Blocked, 0).GetDependencyResults[string](e.ctx)), bollard.ErrConflict)
		e.requireClaim(d.inner, 1, "")
		e.completeSteps(d.outer, "a")
		e.requireNoError(e.requireClaim(d.inner, 1, "b")[0].Complete(e.ctx))
		d.requireStates("completed completed ready blocked")
		e.completeSteps(d.inner, "c")
		job := e.requireClaim(d.outer, 2, "d")[0]
		requireEqual(e, "workflow ID", job.WorkflowID, d.id)
		e.requireDependencyResults(job, "C", "")
		d.requireStates("completed completed completed running")
		requireEqual(e, "unfinished", e.getWorkflow(d.id).FinishedAt.IsZero(), true)
		e.requireNoError(job.Complete(e.ctx))
		status := e.getWorkflow(" " + strings.ToUpper(d.id))
		requireEqual(e, "finished", status.FinishedAt.Before(status.StartedAt), false)
		requireEqual(e, "last step", fmt.Sprint(status.Steps[3]), fmt.Sprint(queue.StepStatus{Queue: e.name, ID: job.ID, State: queue.Completed, DependsOn: []int{2, 1}}))
		e.requireErrorIs(testutil.ErrorOf(queue.GetWorkflow(e.ctx, e.store, e.name)), bollard.ErrNotFound)
	}},
	{"the dependents of a dead step die, and retrying it revives them", func(e *env) {
		d := e.startDiamond(queue.Options{KeepDead: queue.KeepNone})
		e.failStep(d.outer, "a")
		d.requireStates("dead dead dead dead")
		e.requireDeadStep(d.inner, d.b, d.outer, d.a, "is dead")
		e.requireDeadStep(d.outer, d.d, d.inner, d.c, "is dead")
		e.requireNoError(d.outer.Retry(e.ctx, d.a.ID()))
		d.requireStates("ready blocked blocked blocked")
		requireEqual(e, "last error", e.requireJobState(d.inner, d.b.ID(), queue.Blocked, 0).LastError, "")
		e.completeSteps(d.outer, "a")
		e.completeSteps(d.inner, "b c")
		e.completeSteps(d.outer, "d")
		d.requireStates("completed completed completed completed")
	}},
	{"retrying a step whose dependency is dead does not run it", func(e *env) {
		d := e.startDiamond(queue.Options{})
		e.failStep(d.outer, "a")
		e.requireNoError(d.inner.Retry(e.ctx, d.b.ID()))
		e.requireClaim(d.inner, 1, "")
		e.requireDeadStep(d.inner, d.b, d.outer, d.a, "is dead")
	}},
	{"a step stays dead until each of its dead dependencies is retried", func(e *env) {
		d := e.startDiamond(queue.Options{})
		e.completeSteps(d.outer, "a")
		e.failStep(d.inner, "b")
		e.failStep(d.inner, "c")
		e.requireNoError(d.inner.Retry(e.ctx, d.c.ID()))
		e.completeSteps(d.inner, "c")
		e.requireDeadStep(d.outer, d.d, d.inner, d.b, "is dead")
		e.requireNoError(d.inner.Retry(e.ctx, d.b.ID()))
		e.completeSteps(d.inner, "b")
		e.requireDependencyResults(e.requireClaim(d.outer, 1, "d")[0], "C", "B")
	}},
	{"canceling or deleting a step kills its dependents", func(e *env) {
		d := e.startDiamond(queue.Options{})
		e.requireNoError(d.inner.Cancel(e.ctx, d.b.ID()))
		d.requireStates("ready dead(canceled) blocked dead")
		e.requireDeadStep(d.outer, d.d, d.inner, d.b, "was canceled")
		e.failStep(d.outer, "a")
		e.requireNoError(d.outer.Delete(e.ctx, d.a.ID()))
		e.requireDeadStep(d.inner, d.c, d.outer, d.a, "was canceled")
		e.requireNoError(d.inner.Delete(e.ctx, d.c.ID()))
		e.requireNoError(d.outer.Delete(e.ctx, d.d.ID()))
		requireEqual(e, "unfinished", e.getWorkflow(d.id).FinishedAt.IsZero(), false)
	}},
	{"a cleared step counts as canceled, unless it had completed", func(e *env) {
		d := e.startDiamond(queue.Options{})
		e.completeSteps(d.outer, "a")
		e.requireNoError(e.requireClaim(d.inner, 1, "b")[0].Complete(e.ctx))
		e.requireNoError(d.inner.Clear(e.ctx))
		d.requireStates("completed completed dead(canceled) dead")
		e.requireDeadStep(d.outer, d.d, d.inner, d.c, "was canceled")
		e.requireNoError(d.outer.Clear(e.ctx))
		requireEqual(e, "unfinished", e.getWorkflow(d.id).FinishedAt.IsZero(), false)
	}},
	{"a step that ignores failures runs once every dependency has finished", func(e *env) {
		d := e.startDiamond(queue.Options{}, queue.IgnoreDependencyFailures())
		e.completeSteps(d.outer, "a")
		e.failStep(d.inner, "b")
		d.requireStates("completed dead ready blocked")
		e.completeSteps(d.inner, "c")
		e.requireDependencyResults(e.requireClaim(d.outer, 1, "d")[0], "C", "")
	}},
	{"a deleted result is an error, and not a zero value", func(e *env) {
		d := e.startDiamond(queue.Options{})
		e.completeSteps(d.outer, "a")
		e.requireNoError(d.outer.Delete(e.ctx, d.a.ID()))
		e.requireErrorIs(testutil.ErrorOf(e.requireClaim(d.inner, 1, "b")[0].GetDependencyResults[string](e.ctx)), bollard.ErrNotFound)
	}},
	{"a step keeps its options and its payload", func(e *env) {
		q, w := e.newQueue(queue.Options{}), queue.NewWorkflow()
		payload := strings.Repeat(strings.Join(specialStrings, ""), 4000)
		first := w.Add(q, "first")
		large := w.Add(q, payload, queue.DependsOn(first), queue.High, queue.Group("\xff{g}"), queue.MaxAttempts(7), queue.Metadata(map[string]string{"k": "v"}))
		w.Add(q, payload, queue.DependsOn(first), queue.Low)
		delayed := w.Add(q, payload, queue.DependsOn(first), queue.Delay(time.Hour))
		e.startWorkflow(w)
		e.completeSteps(q, "first")
		e.requireQueueStats(q, queue.Stats{Ready: 2, Delayed: 1, Completed: 1})
		job := e.requireJobState(q, delayed.ID(), queue.Delayed, 0)
		e.requireJustUnder("delay", job.ReadyAt.Sub(job.EnqueuedAt)-time.Microsecond, time.Hour)
		job = e.requireClaim(q, 1, payload)[0]
		requireEqual(e, "options", fmt.Sprintln(job.ID, job.Priority, job.Group, job.MaxAttempts, job.Metadata), large.ID()+" high \xff{g} 7 map[k:v]\n")
	}},
	{"workers run a fan-out and a fan-in that span several batches", func(e *env) {
		const width = 300
		o := queue.Options{KeepCompleted: queue.KeepNone}
		outer, inner, w := e.newQueue(o), newTypedQueue[string](e, "-inner", o), queue.NewWorkflow()
		root := w.Add(outer, "root")
		var steps []queue.Step
		for _, number := range newJobNumbers(width) {
			steps = append(steps, w.Add(inner, number, queue.DependsOn(root)))
		}
		last := w.Add(outer, "last", queue.DependsOn(steps...))
		for _, q := range []*textQueue{outer, inner, inner} {
			e.startWorker(q, queue.WorkOptions{}, func(ctx context.Context, job *textJob) error {
				results, err := job.GetDependencyResults[string](ctx)
				if err != nil {
					return queue.Permanent(err)
				}
				return job.SetResult(job.Data + strconv.Itoa(len(strings.Join(results, ""))))
			})
		}
		e.startWorkflow(w)
		job, err := outer.WaitForJob(e.ctx, last.ID())
		e.requireNoError(err)
		result, err := job.GetResult[string]()
		e.requireNoError(err)
		// The root's result is "root0", so each inner step appends "5" to its number.
		requireEqual(e, "result", result, "last"+strconv.Itoa(len(strings.Join(newJobNumbers(width), ""))+width))
	}},
})
