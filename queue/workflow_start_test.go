package queue_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestWorkflow_RejectsInvalidInput(t *testing.T) {
	t.Parallel()
	store, otherStore := memory.New(memory.Options{}), memory.New(memory.Options{})
	defer store.Close()
	defer otherStore.Close()
	q, ctx := openQueue(store, queue.Options{}), t.Context()
	withOption := func(o queue.Option) func(*queue.Workflow) {
		return func(w *queue.Workflow) { w.Add(q, "b", queue.DependsOn(w.Add(q, "a")), o) }
	}
	for _, c := range []struct {
		expected string
		build    func(*queue.Workflow)
	}{
		{"has no steps", func(*queue.Workflow) {}},
		{"step 1: invalid argument: ID, OrderKey and Debounce", withOption(queue.ID("a"))},
		{"ID, OrderKey and Debounce", withOption(queue.OrderKey("a"))},
		{"ID, OrderKey and Debounce", withOption(queue.Debounce("a", time.Second, time.Minute))},
		{"is nil", withOption(nil)},
		{"dependency 1 was not returned by Add", withOption(queue.DependsOn(queue.Step{}))},
		{"dependency 1 was not returned by Add", withOption(queue.DependsOn(queue.NewWorkflow().Add(q, "a")))},
		{"the queue is nil", func(w *queue.Workflow) { w.Add(q, "b", queue.DependsOn(w.Add[string](nil, "a"))) }},
		{"cannot encode", func(w *queue.Workflow) {
			w.Add(testutil.Must(queue.New[any](store, "q", queue.Options{})), any(t.Name))
		}},
		{"different Store values", func(w *queue.Workflow) { w.Add(q, "a"); w.Add(openQueue(otherStore, queue.Options{}), "b") }},
		{"the maximum is 500000", func(w *queue.Workflow) {
			w.Add(q, "b", queue.DependsOn(slices.Repeat([]queue.Step{w.Add(q, "a")}, 500_001)...))
		}},
		{"at most 50000 steps", func(w *queue.Workflow) {
			for range 50_001 {
				w.Add(q, "a")
			}
		}},
	} {
		w := queue.NewWorkflow()
		c.build(w)
		testutil.RequireErrorContains(t, testutil.ErrorOf(w.Start(ctx)), bollard.ErrInvalid, c.expected)
	}
	testutil.RequireEqual(t, len(testutil.Must(queue.Names(ctx, store))), 0, "queues")

	testutil.RequireErrorContains(t, testutil.ErrorOf(q.Enqueue(ctx, "a", queue.DependsOn())), bollard.ErrInvalid, "only in Workflow.Add")
	testutil.RequireErrorIs(t, testutil.ErrorOf(queue.GetWorkflow(ctx, nil, "a")), bollard.ErrNoStore)
	testutil.RequireErrorIs(t, testutil.ErrorOf(queue.GetWorkflow(ctx, store, " ")), bollard.ErrInvalid)
	job := testutil.Must(q.Get(ctx, testutil.Must(q.Enqueue(ctx, "a", queue.ID("wf-a-1")))))
	testutil.RequireEqual(t, job.WorkflowID, "")
	testutil.RequireErrorContains(t, testutil.ErrorOf(job.GetDependencyResults[string](ctx)), bollard.ErrInvalid, "not a step")

	p := newPipeline(store, queue.Options{})
	testutil.RequireEqual(t, p.first.ID(), "")
	id := testutil.Must(p.Start(ctx))
	testutil.RequireErrorContains(t, testutil.ErrorOf(q.Enqueue(ctx, "a", queue.ID(p.first.ID()))), bollard.ErrInvalid, "workflow step")
	secondID, err := p.Start(ctx)
	testutil.RequireErrorIs(t, err, bollard.ErrConflict)
	testutil.RequireEqual(t, secondID, id)
	testutil.RequireEqual(t, p.Add(q, "late"), queue.Step{})
}

func TestWorkflow_StartIsAtomic(t *testing.T) {
	// Start stages in two queues, commits, and makes the steps of two queues visible.
	const commitIndex, operationCount = 2, 5
	testCases := map[string]func(memoryFixture){
		"a lost commit reply is resolved by a resend": func(b memoryFixture) {
			dropCount := 1
			p := newPipeline(&interceptedStore{b.store, func(operation string, send func() error) error {
				err := send()
				if operation == "WorkflowCreate" && dropCount > 0 {
					dropCount--
					return bollard.ErrOutcomeUnknown
				}
				return err
			}}, queue.Options{})
			b.requireStepStates(testutil.Must(p.Start(b.ctx)), "ready blocked blocked")
		},
		"a second Start after an unknown outcome runs the workflow once": func(b memoryFixture) {
			store, listRuns := newCrashingStore(b.store, commitIndex), b.startPipelineWorkers(queue.Options{})
			p := newPipeline(store, queue.Options{})
			id, err := p.Start(b.ctx)
			testutil.RequireErrorIs(b, err, bollard.ErrOutcomeUnknown)
			synctest.Sleep(time.Minute)
			store.intercept = func(_ string, send func() error) error { return send() }
			testutil.RequireEqual(b, testutil.Must(p.Start(b.ctx)), id)
			synctest.Sleep(time.Minute)
			testutil.RequireEqual(b, listRuns(), "first second third")
		},
		"a commit after the abort fails, and a second Start succeeds": func(b memoryFixture) {
			listRuns, commitDelay := b.startPipelineWorkers(queue.Options{}), time.Minute
			p := newPipeline(&interceptedStore{b.store, func(operation string, send func() error) error {
				if operation == "WorkflowCreate" {
					time.Sleep(commitDelay)
				}
				return send()
			}}, queue.Options{})
			id, err := p.Start(b.ctx)
			testutil.RequireErrorContains(b, err, bollard.ErrUnavailable, "aborted")
			testutil.RequireEqual(b, id+listRuns(), "")
			commitDelay = 20 * time.Second
			testutil.Must(p.Start(b.ctx))
			testutil.RequireEqual(b, listRuns(), "first second third")
		},
		"a full store keeps no step": func(b memoryFixture) {
			store := memory.New(memory.Options{MaxBytes: 1 << 20})
			defer store.Close()
			q, w, payload := openQueue(store, queue.Options{}), queue.NewWorkflow(), strings.Repeat("x", 400_000)
			for range 3 {
				w.Add(q, payload)
			}
			testutil.RequireErrorIs(b, testutil.ErrorOf(w.Start(b.ctx)), bollard.ErrFull)
			testutil.Must(q.EnqueueMany(b.ctx, []string{payload, payload}))
			b.requireStats(q, queue.Stats{Ready: 2})
		},
	}
	for n := range operationCount {
		testCases[fmt.Sprint("the caller crashes during operation ", n)] = func(b memoryFixture) {
			p, listRuns := newPipeline(newCrashingStore(b.store, n), queue.Options{}), b.startPipelineWorkers(queue.Options{})
			_, err := p.Start(b.ctx)
			testutil.RequireEqual(b, errors.Is(err, bollard.ErrUnavailable), n < commitIndex, "ErrUnavailable")
			testutil.RequireEqual(b, errors.Is(err, bollard.ErrOutcomeUnknown), n == commitIndex, "ErrOutcomeUnknown")
			expectedRuns := "first second third"
			if n < commitIndex {
				expectedRuns = ""
				b.requireStats(p.outer, queue.Stats{})
				b.requireStats(p.inner, queue.Stats{})
			}
			synctest.Sleep(time.Minute)
			testutil.RequireEqual(b, listRuns(), expectedRuns)
			b.requireNoMessages()
		}
	}
	runInFakeTime(t, testCases)
}
