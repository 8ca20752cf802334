package engine_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

func newTimeoutContext(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

// openOverSlowLink returns a store that has measured the round-trip time of its link.
func openOverSlowLink(t *testing.T, scheme, options string, roundTrip time.Duration) (bollard.Store, *testserver.Proxy) {
	proxy := testserver.StartProxy(t, testserver.Start(t, testserver.Any).Addr)
	proxy.SetLatency(roundTrip / 2)
	s := openStore(t, proxy.URL(scheme)+"?"+options)
	for range 2 {
		testutil.RequireNoError(t, s.Ping(t.Context()))
	}
	return s, proxy
}

func TestOverload_ShedsCallWithTooLittleTimeUntilProbeSeesFasterLink(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		s, proxy := openOverSlowLink(t, scheme, "timeout=20s", 400*time.Millisecond)
		counter := newCallCounter(t, s)
		_, err := counter.Allow(newTimeoutContext(t, 300*time.Millisecond), "shed")
		testutil.RequireErrorIs(t, err, bollard.ErrShed, bollard.ErrUnavailable, context.DeadlineExceeded)
		testutil.RequireEqual(t, s.GetPoolStats()[0].ShedCount, 1, "ShedCount")
		proxy.SetLatency(0)
		testutil.WaitUntil(t, "a call with the same timeout succeeds", func() bool {
			return testutil.ErrorOf(counter.Allow(newTimeoutContext(t, 300*time.Millisecond), "k")) == nil
		})
		counter.requireCount("shed", 0)
	})
}

func TestOverload_ShedsExcessCallsAndServesTheRest(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		const callCount = 6000
		s, _ := openOverSlowLink(t, scheme, "timeout=6s&pool_size=2", 250*time.Millisecond)
		counter := newCallCounter(t, s)
		var successCount atomic.Int64
		testutil.RunConcurrently(t, callCount, func(i int) error {
			err := counter.consume(strconv.Itoa(i))
			if err == nil {
				successCount.Add(1)
			} else if !errors.Is(err, bollard.ErrShed) || errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			return nil
		})
		stats := s.GetPoolStats()[0]
		t.Logf("%d calls succeeded; %+v", successCount.Load(), stats)
		if successCount.Load() < 500 || stats.ShedCount == 0 || stats.ShedCount != callCount-successCount.Load() || stats.ConnectionCount > 3 {
			t.Fatalf("%d of %d calls succeeded, with %+v", successCount.Load(), callCount, stats)
		}
		testutil.RequireNoError(t, counter.consume("after the burst"))
	})
}

// Each shed call may start a probe, which must not take the slot that the queued calls need.
func TestOverload_ShedCallsDoNotDelayQueuedCalls(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		s, _ := openOverSlowLink(t, scheme, "timeout=2m&pool_size=2", 100*time.Millisecond) // no call is shed for the queue's length
		counter, results := newCallCounter(t, s), make(chan []error, 1)
		testutil.RequireNoError(t, counter.consume("loads the script"))
		go func() { results <- collectErrors(5000, func(i int) error { return counter.consume(strconv.Itoa(i)) }) }()
		testutil.WaitUntil(t, "calls are waiting", func() bool { return s.GetPoolStats()[0].WaitingCount > 1000 })
		probeCount := 0
		testutil.WaitUntil(t, "few calls are waiting", func() bool {
			_, _ = counter.Allow(newTimeoutContext(t, 50*time.Millisecond), "shed")
			stats := s.GetPoolStats()[0]
			if stats.InUseCount > 1 && stats.WaitingCount > 500 {
				probeCount++
			}
			return stats.WaitingCount <= 500
		})
		testutil.RequireNoError(t, errors.Join(<-results...))
		testutil.RequireEqual(t, probeCount, 0, "samples with a probe in flight")
		testutil.RequireEqual(t, s.GetPoolStats()[0].ShedCount > 0, true, "calls were shed")
	})
}

func TestOverload_BoundsQueueOfHungServer(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		// List has the cost of a full batch, so few calls reach the bound.
		const callCount, maxWaitingCount = 2000, (256 << 20) / dispatch.MaxBatchCost
		s, proxy := openOverSlowLink(t, scheme, "timeout=60s&pool_size=2", 0)
		jobs, results := testutil.Must(queue.New[int](s, "jobs", queue.Options{})), make(chan []error, 1)
		proxy.Hang()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() {
			results <- collectErrors(callCount, func(int) error { return testutil.ErrorOf(jobs.List(ctx, queue.Ready, queue.ListOptions{})) })
		}()
		var stats bollard.PoolStats
		testutil.WaitUntil(t, "every call is sent, waiting or shed", func() bool {
			stats = s.GetPoolStats()[0]
			return stats.InUseCount+stats.WaitingCount+int(stats.ShedCount) == callCount
		})
		if stats.WaitingCount > maxWaitingCount {
			t.Errorf("%d calls are waiting, expected at most %d", stats.WaitingCount, maxWaitingCount)
		}
		cancel()
		testutil.WaitUntil(t, "the canceled calls have left the queue", func() bool { return s.GetPoolStats()[0].WaitingCount == 0 })
		proxy.Restore()
		<-results
	})
}

func TestOverload_QueuedCallGetsItsWholeTimeout(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		const timeout = 4 * time.Second
		s, proxy := openOverSlowLink(t, scheme, "pool_size=1&timeout="+timeout.String(), 0)
		counter := newCallCounter(t, s)
		proxy.Hang()
		var callers sync.WaitGroup
		defer callers.Wait()
		callers.Go(func() { _ = counter.consume("occupies the connection") })
		testutil.WaitUntil(t, "the connection is in use", func() bool { return s.GetPoolStats()[0].InUseCount == 1 })
		time.Sleep(timeout / 20)
		olderResult := make(chan error, 1)
		callers.Go(func() { olderResult <- counter.consume("older") })
		time.Sleep(timeout * 3 / 4)
		callers.Go(func() {
			if err := counter.consume("newer"); err != nil {
				t.Errorf("the newer call of a batch failed: %v", err)
			}
		})
		testutil.RequireErrorIs(t, <-olderResult, context.DeadlineExceeded)
		proxy.Restore()
	})
}

// blockNewWork makes calls wait behind one that occupies the only slot for new work, until the test ends.
// s must have pool_size=2 and one connection.
func blockNewWork(t *testing.T, s bollard.Store, proxy *testserver.Proxy) {
	proxy.SilenceConnections()
	counter := newCallCounter(t, s)
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() { _ = counter.consume("k") })
	}
	testutil.WaitUntil(t, "new work is waiting", func() bool { return s.GetPoolStats()[0].WaitingCount > 0 })
	t.Cleanup(func() {
		proxy.CloseConnections()
		callers.Wait()
	})
}

func TestOverload_SendsJobRenewalsAndResultsBeforeNewWork(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		s, proxy := openOverSlowLink(t, scheme, "timeout=20s&pool_size=2", 0)
		ctx, jobs := t.Context(), testutil.Must(queue.New[int](s, "jobs", queue.Options{}))
		testutil.Must(jobs.EnqueueMany(ctx, []int{1, 2}))
		claimed := testutil.Must(jobs.Claim(ctx, 2))
		blockNewWork(t, s, proxy)
		testutil.RequireNoError(t, claimed[0].Extend(ctx, time.Minute))
		testutil.RequireNoError(t, claimed[0].Complete(ctx))
		testutil.RequireNoError(t, claimed[1].Fail(ctx, errors.New("handler error")))
		testutil.RequireEqual(t, s.GetPoolStats()[0].WaitingCount > 0, true, "new work is still waiting")
	})
}

func TestOverload_SendsLockRenewalsBeforeNewWork(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		s, proxy := openOverSlowLink(t, scheme, "timeout=20s&pool_size=2", 0)
		held := testutil.Must(testutil.Must(lock.New(s, "locks", lock.Options{})).Acquire(t.Context(), "k"))
		blockNewWork(t, s, proxy)
		testutil.RequireNoError(t, held.Extend(t.Context(), time.Minute))
		testutil.RequireNoError(t, held.Release(t.Context()))
		testutil.RequireEqual(t, s.GetPoolStats()[0].WaitingCount > 0, true, "new work is still waiting")
	})
}
