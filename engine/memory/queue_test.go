package memory

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestQueue_DrainsAndFreesMemoryAfterRandomOperations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx, rng := New(Options{MaxBytes: 1 << 30}), t.Context(), rand.New(rand.NewPCG(1, 2))
		defer s.Close()
		o := queue.Options{GroupMaxRunning: 2, GroupRate: queue.Rate{Limit: 3, Per: time.Second}, MaxAttempts: 2, Lease: 5 * time.Second, KeepCompleted: 5}
		q := testutil.Must(queue.New[string](s, "q", o))
		newName := func() string { return fmt.Sprint(rng.IntN(4)) }
		ids := []string{"missing"}
		for range 3000 {
			opts := []queue.Option{queue.Priority(rng.IntN(2))}
			for _, option := range []queue.Option{queue.Group(newName()), queue.Retain(time.Second), []queue.Option{
				queue.OrderKey(newName()), queue.Debounce(newName(), time.Second, 3*time.Second), queue.Delay(time.Second),
			}[rng.IntN(3)]} {
				if rng.IntN(3) > 0 {
					opts = append(opts, option)
				}
			}
			ids = append(ids, testutil.Must(q.Enqueue(ctx, newName()+newName()[:rng.IntN(2)], opts...)))
			for _, job := range testutil.Must(q.Claim(ctx, 1+rng.IntN(2))) {
				testutil.RequireNoError(t, job.SetResult("result"))
				if outcome := rng.IntN(8); outcome < 5 {
					testutil.RequireNoError(t, job.Complete(ctx))
				} else if outcome < 7 { // otherwise the lease expires
					testutil.RequireNoError(t, job.Fail(ctx, queue.RetryAfter(0, nil)))
				}
			}
			// The job's state may not allow the action.
			_ = []func(context.Context, string) error{q.Cancel, q.Retry, q.Delete, q.RunNow}[rng.IntN(4)](ctx, ids[max(len(ids)-1-rng.IntN(40), 0)])
			time.Sleep(200 * time.Millisecond)
		}
		for range 3000 {
			for _, job := range testutil.Must(q.Claim(ctx, 100)) {
				testutil.RequireNoError(t, job.Complete(ctx))
			}
			time.Sleep(time.Second)
		}
		for _, state := range []queue.State{queue.Completed, queue.Dead} {
			for _, job := range testutil.Must(q.List(ctx, state, queue.ListOptions{Limit: len(ids)})).Jobs {
				testutil.RequireNoError(t, q.Delete(ctx, job.ID))
			}
		}
		testutil.RequireEqual(t, testutil.Must(q.Stats(ctx)), queue.Stats{})
		stored := s.queues.queues["q"]
		testutil.RequireEqual(t, [4]int{stored.groups.Len(), stored.chains.Len(), stored.byRetainedUntil.Len(), int(stored.unnamedGroup.runningCount)}, [4]int{})
		testutil.RequireEqual(t, s.budget.usedBytes.Load(), queueSize)
	})
}
