package limiter_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// slowStore counts the calls of LimitTake, and delays each by a round trip.
type slowStore struct {
	bollard.Store
	callCount atomic.Int64
}

const roundTrip = time.Millisecond

func (s *slowStore) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	s.callCount.Add(1)
	time.Sleep(roundTrip)
	return s.Store.LimitTake(ctx, c)
}

func newSlowLimiter(t *testing.T, rule limiter.Rule) (*limiter.Limiter, *slowStore) {
	s := &slowStore{Store: memory.New(memory.Options{})}
	t.Cleanup(func() { _ = s.Close() })
	return testutil.Must(limiter.New(s, "n", rule)), s
}

func TestWait_ServesInArrivalOrderWithFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waiterCount = 1000
		l, s := newSlowLimiter(t, limiter.TokenBucket{Capacity: 1, Refill: 1, Per: time.Second})
		var mu sync.Mutex
		var order []int
		var wg sync.WaitGroup
		for i := range waiterCount {
			wg.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if i%10 == 5 {
					time.AfterFunc(2500*time.Millisecond, cancel) // a waiter that leaves holds up no other
				}
				if l.Wait(ctx, "k") == nil {
					mu.Lock()
					defer mu.Unlock()
					order = append(order, i)
				}
			})
			time.Sleep(roundTrip / 7) // several calls are in flight when the first is denied
		}
		wg.Wait()
		testutil.RequireEqual(t, len(order), waiterCount*9/10)
		testutil.RequireEqual(t, slices.IsSorted(order), true, "arrival order")
		if callCount := s.callCount.Load(); callCount > 3*waiterCount {
			t.Errorf("%d store calls for %d waiters", callCount, waiterCount)
		}
	})
}

func TestWait_DrainsBacklogConcurrently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newSlowLimiter(t, limiter.FixedWindow{Limit: 500, Window: time.Minute})
		start := time.Now()
		testutil.RunConcurrently(t, 1000, func(int) error { return l.Wait(t.Context(), "k") })
		if elapsed := time.Since(start); elapsed > time.Minute+5*roundTrip {
			t.Errorf("the second window's waiters took %v", elapsed-time.Minute)
		}
	})
}

func TestWait_QueuedWaiterFailsAtOnceIfDeadlineIsTooClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow{Limit: 1, Window: time.Minute})
		countAdmitted(t, l, 1)
		first := make(chan error)
		go func() { first <- l.Wait(t.Context(), "k") }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		testutil.RequireErrorIs(t, l.Wait(ctx, "k"), context.DeadlineExceeded)
		testutil.RequireNoError(t, ctx.Err())
		testutil.RequireNoError(t, <-first)
	})
}

func TestWait_ShortDeadlineSucceedsAfterUnblock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow{Limit: 100, Window: 24 * time.Hour})
		testutil.RequireNoError(t, l.Block(t.Context(), "k", time.Hour))
		first := make(chan error, 1)
		go func() { first <- l.Wait(t.Context(), "k") }()
		synctest.Wait()
		testutil.RequireNoError(t, l.Unblock(t.Context(), "k"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		testutil.RequireNoError(t, l.Wait(ctx, "k"))
		testutil.RequireNoError(t, <-first)
	})
}
