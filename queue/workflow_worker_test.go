package queue_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// claimFirstStep claims the first step of a pipeline through s.
func (b memoryFixture) claimFirstStep(s bollard.Store) *textJob {
	return testutil.Must(openQueue(s, queue.Options{}).Claim(b.ctx, 1))[0]
}

// recordLossStore acknowledges each commit and stores no record.
type recordLossStore struct{ bollard.Store }

func (recordLossStore) WorkflowCreate(_ context.Context, r bollard.WorkflowCreateRequest) (bollard.Workflow, error) {
	return bollard.Workflow{Outcomes: make([]bollard.StepOutcome, r.StepCount)}, nil
}

func TestWorkflow_Recovery(t *testing.T) {
	testCases := map[string]func(memoryFixture){
		"the dependents' workers find a completion that nobody delivers": func(b memoryFixture) {
			p := newPipeline(b.store, queue.Options{})
			id := testutil.Must(p.Start(b.ctx))
			testutil.RequireNoError(b, b.claimFirstStep(newCrashingStore(b.store, -1)).Complete(b.ctx))
			b.requireStepStates(id, "completed blocked blocked")
			startWorker(b.T, p.inner, queue.WorkOptions{}, newSleepHandler(0))
			synctest.Sleep(5 * time.Second)
			b.requireStepStates(id, "completed completed ready")
		},
		"the dependents' workers find a dependency that was cleared": func(b memoryFixture) {
			p := newPipeline(b.store, queue.Options{})
			id := testutil.Must(p.Start(b.ctx))
			startWorker(b.T, p.inner, queue.WorkOptions{}, newSleepHandler(0))
			synctest.Sleep(time.Hour)
			r := bollard.QueueControlRequest{Queue: bollard.Key{Kind: bollard.KindQueue, Name: "q"}, Action: bollard.QueueClear}
			testutil.RequireNoError(b, b.store.QueueControl(b.ctx, r))
			synctest.Sleep(time.Minute + 2*time.Second)
			b.requireStepStates(id, "dead dead dead")
		},
		"Claim polls like a worker": func(b memoryFixture) {
			p := newPipeline(b.store, queue.Options{})
			testutil.Must(p.Start(b.ctx))
			testutil.RequireNoError(b, b.claimFirstStep(newCrashingStore(b.store, -1)).Complete(b.ctx))
			synctest.Sleep(2 * time.Second)
			testutil.Must(p.inner.Claim(b.ctx, 1))
			b.requireStats(p.inner, queue.Stats{Ready: 1})
		},
		"a step that dies of a lost lease kills its dependents, and OnDead runs for each": func(b memoryFixture) {
			p := newPipeline(b.store, queue.Options{MaxAttempts: 1})
			id := testutil.Must(p.Start(b.ctx))
			b.claimFirstStep(b.store)
			var deathCount atomic.Int64
			listRuns := b.startPipelineWorkers(queue.Options{OnDead: func(context.Context, string, *queue.Job[[]byte]) { deathCount.Add(1) }})
			synctest.Sleep(5 * time.Minute)
			b.requireStepStates(id, "dead dead dead")
			testutil.RequireEqual(b, listRuns(), "")
			testutil.RequireEqual(b, deathCount.Load(), 3)
		},
		"a late message does not undo a retry": func(b memoryFixture) {
			for _, delayedOperation := range []string{"WorkflowUpdate", "StepControl"} {
				p := newPipeline(b.store, queue.Options{})
				id := testutil.Must(p.Start(b.ctx))
				job := b.claimFirstStep(&interceptedStore{b.store, func(operation string, send func() error) error {
					if operation == delayedOperation {
						time.Sleep(time.Second)
					}
					return send()
				}})
				go func() { _ = job.Fail(b.ctx, queue.Permanent(errInjected)) }()
				synctest.Wait()
				testutil.RequireNoError(b, p.outer.Retry(b.ctx, job.ID))
				synctest.Sleep(10 * time.Second)
				b.requireStepStates(id, "ready blocked blocked")
				testutil.RequireNoError(b, p.outer.Clear(b.ctx))
			}
		},
		"the steps of a workflow whose record is lost die": func(b memoryFixture) {
			p := newPipeline(recordLossStore{b.store}, queue.Options{})
			testutil.Must(p.Start(b.ctx))
			listRuns := b.startPipelineWorkers(queue.Options{})
			synctest.Sleep(time.Minute)
			testutil.RequireEqual(b, listRuns(), "first")
			job := testutil.Must(p.inner.Get(b.ctx, p.second.ID()))
			testutil.RequireEqual(b, fmt.Sprint(job.State, ": ", job.LastError), "dead: the record of workflow "+job.WorkflowID+" is missing")
			b.requireNoMessages()
		},
		"a step that an interrupted Start left staged can be read and canceled": func(b memoryFixture) {
			p := newPipeline(newCrashingStore(b.store, 3), queue.Options{})
			healthy := newPipeline(b.store, queue.Options{})
			id := testutil.Must(p.Start(b.ctx))
			testutil.RequireEqual(b, testutil.Must(healthy.outer.Get(b.ctx, p.first.ID())).State, queue.Ready)
			testutil.RequireNoError(b, healthy.inner.Cancel(b.ctx, p.second.ID()))
			b.requireStepStates(id, "ready dead dead")
		},
		"GetWorkflow finishes a workflow whose Clear was interrupted": func(b memoryFixture) {
			w := queue.NewWorkflow()
			w.Add(openQueue(b.store, queue.Options{}), "only")
			id := testutil.Must(w.Start(b.ctx))
			r := bollard.QueueControlRequest{Queue: bollard.Key{Kind: bollard.KindQueue, Name: "q"}, Action: bollard.QueueClear}
			testutil.RequireNoError(b, b.store.QueueControl(b.ctx, r))
			testutil.RequireEqual(b, testutil.Must(queue.GetWorkflow(b.ctx, b.store, id)).FinishedAt.IsZero(), false)
		},
		"Work waits for the OnDead of a step that dies during its shutdown": func(b memoryFixture) {
			var deathCount atomic.Int64
			q, w := openQueue(b.store, queue.Options{MaxAttempts: 1, OnDead: func(ctx context.Context, _ string, _ *queue.Job[[]byte]) {
				if time.Sleep(time.Second); ctx.Err() == nil {
					deathCount.Add(1)
				}
			}}), queue.NewWorkflow()
			w.Add(q, "second", queue.DependsOn(w.Add(q, "first", queue.Timeout(time.Second))))
			testutil.Must(w.Start(b.ctx))
			stop := startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(time.Hour))
			synctest.Wait()
			stop()
			testutil.RequireEqual(b, deathCount.Load(), 2)
		},
		"a worker that stops delivers its last result": func(b memoryFixture) {
			p := newPipeline(b.store, queue.Options{})
			id := testutil.Must(p.Start(b.ctx))
			stop := startWorker(b.T, p.outer, queue.WorkOptions{}, newSleepHandler(time.Second))
			synctest.Wait()
			stop()
			b.requireStepStates(id, "completed ready blocked")
		},
	}
	// A delivery claims, updates the record, releases and acknowledges.
	for n := range 4 {
		testCases[fmt.Sprint("a delivery crashes during operation ", n)] = func(b memoryFixture) {
			testutil.Must(newPipeline(b.store, queue.Options{}).Start(b.ctx))
			testutil.RequireNoError(b, b.claimFirstStep(newCrashingStore(b.store, n)).Complete(b.ctx))
			listRuns := b.startPipelineWorkers(queue.Options{})
			synctest.Sleep(20 * time.Second)
			testutil.RequireEqual(b, listRuns(), "second third")
			b.requireNoMessages()
		}
	}
	runInFakeTime(t, testCases)
}

func TestWorkflow_Retention(t *testing.T) {
	const day = 24 * time.Hour
	keepNone := queue.Options{KeepCompleted: queue.KeepNone, KeepDead: queue.KeepNone}
	// pollAfter runs workers for long enough to process each message, once d has elapsed.
	pollAfter := func(b memoryFixture, d time.Duration) {
		synctest.Sleep(d)
		p := newPipeline(b.store, keepNone)
		for _, q := range []*queue.Queue[string]{p.outer, p.inner} {
			defer startWorker(b.T, q, queue.WorkOptions{}, func(_ context.Context, job *textJob) error { return job.SetResult(job.Data) })()
		}
		synctest.Sleep(10 * time.Second)
	}
	runInFakeTime(t, map[string]func(memoryFixture){
		"a finished workflow and its results last a day, or the step's Retain": func(b memoryFixture) {
			p := newPipeline(b.store, keepNone)
			p.Add(p.inner, "retained", queue.Retain(3*day))
			id := testutil.Must(p.Start(b.ctx))
			pollAfter(b, 0)
			b.requireNoMessages()
			pollAfter(b, day-time.Minute)
			b.requireStepStates(id, "completed completed completed completed")
			b.requireStats(p.outer, queue.Stats{Completed: 2})
			pollAfter(b, time.Minute)
			testutil.RequireErrorIs(b, testutil.ErrorOf(queue.GetWorkflow(b.ctx, b.store, id)), bollard.ErrNotFound)
			b.requireStats(p.outer, queue.Stats{})
			b.requireStats(p.inner, queue.Stats{Completed: 1})
			pollAfter(b, 2*day)
			b.requireStats(p.inner, queue.Stats{})
		},
		"a last step without a result is retained for WaitForJob": func(b memoryFixture) {
			q, w := openQueue(b.store, keepNone), queue.NewWorkflow()
			last := w.Add(q, "last", queue.DependsOn(w.Add(q, "first")))
			testutil.Must(w.Start(b.ctx))
			startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(0))
			synctest.Sleep(30 * time.Second)
			b.requireStats(q, queue.Stats{Completed: 1})
			testutil.RequireEqual(b, testutil.Must(q.WaitForJob(b.ctx, last.ID())).State, queue.Completed)
		},
		"a workflow with a dead step stays, with its results": func(b memoryFixture) {
			p := newPipeline(b.store, keepNone)
			id := testutil.Must(p.Start(b.ctx))
			job := testutil.Must(p.outer.Claim(b.ctx, 1))[0]
			testutil.RequireNoError(b, job.SetResult("result"))
			testutil.RequireNoError(b, job.Complete(b.ctx))
			testutil.RequireNoError(b, testutil.Must(p.inner.Claim(b.ctx, 1))[0].Fail(b.ctx, queue.Permanent(errInjected)))
			pollAfter(b, 400*day)
			pollAfter(b, 400*day)
			b.requireStepStates(id, "completed dead dead")
			testutil.RequireNoError(b, p.inner.Retry(b.ctx, p.second.ID()))
			job = testutil.Must(p.inner.Claim(b.ctx, 1))[0]
			testutil.RequireEqual(b, testutil.Must(job.GetDependencyResults[string](b.ctx))[0], "result")
			testutil.RequireNoError(b, job.Complete(b.ctx))
			b.requireStats(p.inner, queue.Stats{})
		},
	})
}

func TestWork_MakesNoWorkflowCallWithoutSteps(t *testing.T) {
	runInFakeTime(t, map[string]func(memoryFixture){"enqueue, work and cancel": func(b memoryFixture) {
		q := openQueue(&interceptedStore{b.store, func(operation string, send func() error) error {
			b.Errorf("unexpected call of %s", operation)
			return send()
		}}, queue.Options{})
		testutil.Must(q.EnqueueMany(b.ctx, []string{"a", "b"}))
		testutil.RequireNoError(b, testutil.Must(q.Claim(b.ctx, 1))[0].Complete(b.ctx))
		testutil.RequireNoError(b, q.Cancel(b.ctx, testutil.Must(q.Enqueue(b.ctx, "c"))))
		startWorker(b.T, q, queue.WorkOptions{}, newSleepHandler(0))
		synctest.Sleep(time.Minute)
		b.requireStats(q, queue.Stats{Completed: 2})
	}})
}
