package robustness

import (
	"context"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// The workflow has one root, 10,000 dependents of it, and one dependent of those. The root dies
// first, so every step is staged, held, killed, revived, released and run.
func TestWorkflowScripts_AreBounded(t *testing.T) {
	t.Parallel()
	const width, maxSize = 10_000, 4000
	server, ctx := testserver.Start(t, testserver.Any), t.Context()
	store := openClient(t, server.URL("redis"), longTimeoutOption).Store
	outer, inner := testutil.Must(queue.New[int](store, "outer", queue.Options{Lease: day})), testutil.Must(queue.New[int](store, "inner", queue.Options{Lease: day}))
	w := queue.NewWorkflow()
	root, steps := w.Add(outer, 0), make([]queue.Step, width)
	for i := range steps {
		steps[i] = w.Add(inner, i, queue.DependsOn(root))
	}
	w.Add(outer, 0, queue.DependsOn(steps...))
	claimOuterStep := func() (job *queue.Job[int]) {
		testutil.WaitUntil(t, "a step is ready", func() bool { return testutil.Must(outer.Stats(ctx)).Ready == 1 })
		return testutil.Must(outer.Claim(ctx, 1))[0]
	}
	var id string
	for _, phase := range []struct {
		name   string
		action func()
	}{
		{"start", func() { id = testutil.Must(w.Start(ctx)) }},
		{"kill", func() {
			testutil.RequireNoError(t, claimOuterStep().Fail(ctx, queue.Permanent(context.Canceled)))
			testutil.RequireEqual(t, testutil.Must(inner.Stats(ctx)), queue.Stats{Dead: width})
		}},
		{"revive", func() {
			testutil.RequireNoError(t, outer.Retry(ctx, root.ID()))
			testutil.RequireEqual(t, testutil.Must(queue.GetWorkflow(ctx, store, id)).Steps[width+1].State, queue.Blocked)
		}},
		{"fan out", func() {
			testutil.RequireNoError(t, claimOuterStep().Complete(ctx))
			testutil.RequireEqual(t, testutil.Must(inner.Stats(ctx)), queue.Stats{Ready: width})
		}},
		{"fan in", func() {
			workCtx, stopWorker := context.WithCancel(ctx)
			done := make(chan error)
			defer func() { stopWorker(); testutil.RequireNoError(t, <-done) }()
			go func() {
				done <- inner.Work(workCtx, func(_ context.Context, job *queue.Job[int]) error { return job.SetResult(job.Data) }, queue.WorkOptions{Concurrency: 200})
			}()
			for completedCount := int64(1000); completedCount <= width; completedCount += 1000 {
				testutil.WaitUntil(t, "more steps complete", func() bool { return testutil.Must(inner.Stats(ctx)).Completed >= completedCount })
			}
			results := testutil.Must(claimOuterStep().GetDependencyResults[int](ctx))
			testutil.RequireEqual(t, len(results), width)
			for i, result := range results {
				testutil.RequireEqual(t, result, i)
			}
		}},
	} {
		size := measureMaxScriptSize(t, server, phase.action)
		if t.Logf("%s: the largest script ran commands with %d arguments", phase.name, size); size == 0 || size > maxSize {
			t.Errorf("%s: actual size %d, expected 1 to %d", phase.name, size, maxSize)
		}
	}
}
