package queue_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// claimCounter counts the claims on a store.
type claimCounter struct {
	bollard.Store
	claimCount atomic.Int64
}

func (s *claimCounter) JobClaim(ctx context.Context, r bollard.JobClaimRequest) (bollard.JobClaimReply, error) {
	s.claimCount.Add(1)
	return s.Store.JobClaim(ctx, r)
}

func TestWork_EnqueueWakesOneWorkerPerJob(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := &claimCounter{Store: memory.New(memory.Options{})}
		t.Cleanup(func() { _ = store.Close() })
		q := openQueue(store, queue.Options{})
		for range 100 {
			startWorker(t, q, queue.WorkOptions{Concurrency: 1}, newSleepHandler(time.Hour))
		}
		runningCount := int64(0)
		for _, jobCount := range []int64{1, 5} {
			synctest.Wait()
			store.claimCount.Store(0)
			testutil.Must(q.EnqueueMany(t.Context(), make([]string, jobCount)))
			synctest.Wait()
			runningCount += jobCount
			testutil.AssertEqual(t, testutil.Must(q.Stats(t.Context())), queue.Stats{Running: runningCount})
			testutil.AssertEqual(t, store.claimCount.Load(), jobCount, "claims")
		}
	})
}

func TestWork_StoppedWorkerDelaysJobByAtMostOnePoll(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New(memory.Options{})
		t.Cleanup(func() { _ = store.Close() })
		q := openQueue(store, queue.Options{})
		startWorker(t, q, queue.WorkOptions{}, newSleepHandler(0))
		synctest.Wait()
		stop := startWorker(t, q, queue.WorkOptions{}, newSleepHandler(0))
		synctest.Wait()
		stop() // it is the newest on the idle list, so the job wakes it
		testutil.Must(q.Enqueue(t.Context(), ""))
		synctest.Sleep(2 * time.Second)
		testutil.AssertEqual(t, testutil.Must(q.Stats(t.Context())), queue.Stats{Completed: 1})
	})
}
