package policy_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

// sharedLimitStore is one process's connection to a shared store. It counts the calls that
// consume, delays each by a round trip, and leaves the store open.
type sharedLimitStore struct {
	bollard.Store
	roundTrip time.Duration
	callCount atomic.Int64
}

func (s *sharedLimitStore) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	s.callCount.Add(1)
	defer time.Sleep(s.roundTrip)
	return s.Store.LimitTake(ctx, c)
}

func (s *sharedLimitStore) LimitReserve(ctx context.Context, r bollard.LimitReserveRequest) (bollard.LimitReserveReply, error) {
	s.callCount.Add(1)
	defer time.Sleep(s.roundTrip)
	return s.Store.LimitReserve(ctx, r)
}

func (*sharedLimitStore) Close() error { return nil }

// prefetchFixture is a limiter with Prefetch, and one that reads the same key directly.
type prefetchFixture struct {
	*testing.T
	engine             *memory.Store
	connection         *sharedLimitStore
	store              bollard.Store
	prefetched, direct *limiter.Limiter
}

func runPrefetchTest(t *testing.T, rule limiter.Rule, c policy.Config, test func(prefetchFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := prefetchFixture{T: t, engine: memory.New(memory.Options{})}
		defer f.engine.Close()
		f.connection, c.Prefetch = &sharedLimitStore{Store: f.engine}, &policy.Prefetch{}
		f.store = testutil.Must(policy.Wrap(f.connection, c))
		defer f.store.Close()
		f.prefetched, f.direct = testutil.Must(limiter.New(f.store, "n", rule)), testutil.Must(limiter.New(f.engine, "n", rule))
		test(f)
	})
}

func (f prefetchFixture) countAllowed(callCount int) (allowedCount int) {
	for range callCount {
		if testutil.Must(f.prefetched.Allow(f.Context(), "k")).Allowed {
			allowedCount++
		}
	}
	return allowedCount
}

func (f prefetchFixture) getCharged() int64 {
	return testutil.Must(f.direct.GetStatus(f.Context(), "k")).Rules[0].Used
}

var largeWindow = limiter.FixedWindow{Limit: 1_000_000, Window: time.Hour}

func TestPrefetch_ChargesFirstAndReturnsUnusedTokens(t *testing.T) {
	var prefetchedCount int
	observer := policy.Observer{Done: func(_ context.Context, e policy.Event) {
		if e.Prefetched {
			prefetchedCount++
		}
	}}
	runPrefetchTest(t, largeWindow, policy.Config{Observer: observer}, func(f prefetchFixture) {
		for i := range int64(5000) {
			testutil.RequireEqual(f, testutil.Must(f.prefetched.Allow(f.Context(), "k")).Remaining, largeWindow.Limit-i-1)
		}
		if callCount, charged := f.connection.callCount.Load(), f.getCharged(); callCount > 15 || charged <= 5000 || prefetchedCount != 5000-int(callCount) {
			f.Fatalf("%d store calls charged %d, and %d events were prefetched", callCount, charged, prefetchedCount)
		}
		synctest.Sleep(100 * time.Millisecond)
		testutil.RequireEqual(f, f.getCharged(), 5000, "after TTL")
		f.countAllowed(10)
		testutil.RequireNoError(f, f.store.Close())
		testutil.RequireEqual(f, f.getCharged(), 5010, "after Close")
	})
}

func TestPrefetch_HitDoesNotAllocate(t *testing.T) {
	runPrefetchTest(t, largeWindow, policy.Config{}, func(f prefetchFixture) {
		f.countAllowed(5000)
		testutil.RequireEqual(f, testing.AllocsPerRun(100, func() { f.countAllowed(1) }), 0)
	})
}

func TestPrefetch_ColdKeysDoNotEvictBusyKey(t *testing.T) {
	runPrefetchTest(t, largeWindow, policy.Config{}, func(f prefetchFixture) {
		f.countAllowed(5000)
		for i := range 30_000 {
			testutil.Must(f.prefetched.Allow(f.Context(), strconv.Itoa(i)))
		}
		f.connection.callCount.Store(0)
		f.countAllowed(10)
		testutil.RequireEqual(f, f.connection.callCount.Load(), 0)
	})
}

func TestPrefetch_ResetTakesEffectWithinTTL(t *testing.T) {
	runPrefetchTest(t, largeWindow, policy.Config{}, func(f prefetchFixture) {
		f.countAllowed(5000)
		testutil.RequireNoError(f, f.direct.Reset(f.Context(), "k"))
		testutil.Must(f.direct.AllowN(f.Context(), "k", 7))
		synctest.Sleep(100 * time.Millisecond)
		testutil.RequireEqual(f, f.getCharged(), 7, "the old batch's surplus must not credit the new usage")
		testutil.RequireEqual(f, testutil.Must(f.prefetched.Allow(f.Context(), "k")).Remaining, largeWindow.Limit-8)
	})
}

func TestPrefetch_ChargesOnlyAdmittedCallsOnServer(t *testing.T) {
	runServerCases(t, map[string]func(*serverFixture){"16 callers": func(f *serverFixture) {
		const limit, callerCount = 4000, 16
		rule := limiter.IndividualFixedWindow{Limit: limit, Window: time.Hour}
		store := testutil.Must(policy.WithPrefetch(&sharedLimitStore{Store: f.store}, policy.Prefetch{}))
		prefetched, direct := testutil.Must(limiter.New(store, "n", rule)), testutil.Must(limiter.New(f.store, "n", rule))
		var allowedCount atomic.Int64
		testutil.RunConcurrently(f, callerCount, func(int) error {
			for {
				if result, err := prefetched.Allow(f.Context(), "k"); !result.Allowed {
					return err
				}
				allowedCount.Add(1)
			}
		})
		testutil.RequireNoError(f, store.Close())
		remaining := testutil.Must(direct.Peek(f.Context(), "k")).Remaining
		testutil.RequireEqual(f, allowedCount.Load()+remaining, limit, "admitted and returned tokens")
	}})
}

func TestPrefetch_AdmitsExactlyTheLimit(t *testing.T) {
	for _, limit := range []int64{5, 20_000} {
		runPrefetchTest(t, limiter.FixedWindow{Limit: limit, Window: time.Hour}, policy.Config{DenyCache: &policy.DenyCache{}}, func(f prefetchFixture) {
			testutil.RequireEqual(f, f.countAllowed(3), 3)
			testutil.RequireEqual(f, f.getCharged(), 3)
			testutil.RequireEqual(f, int64(f.countAllowed(30_000)), limit-3)
		})
	}
}

func TestPrefetch_DeniedBatchIsRetriedAtOwnCost(t *testing.T) {
	runPrefetchTest(t, largeWindow, policy.Config{DenyCache: &policy.DenyCache{}}, func(f prefetchFixture) {
		f.countAllowed(3)
		testutil.Must(f.direct.AllowN(f.Context(), "k", largeWindow.Limit-5))
		testutil.RequireEqual(f, f.countAllowed(10), 2)
	})
}

func TestPrefetch_BlockTakesEffectWithinTTL(t *testing.T) {
	runPrefetchTest(t, largeWindow, policy.Config{}, func(f prefetchFixture) {
		f.countAllowed(5000)
		testutil.RequireNoError(f, f.direct.Block(f.Context(), "k", time.Hour))
		time.Sleep(100 * time.Millisecond)
		testutil.RequireEqual(f, f.countAllowed(10), 0, "after another process's Block")
		testutil.RequireNoError(f, f.direct.Reset(f.Context(), "k"))
		testutil.RequireEqual(f, f.countAllowed(5000), 5000)
		testutil.RequireNoError(f, f.prefetched.Block(f.Context(), "k", time.Hour))
		testutil.RequireEqual(f, f.countAllowed(10), 0, "after its own Block")
	})
}

func TestPrefetch_DegradedReplyGrantsNoBatch(t *testing.T) {
	runPrefetchTest(t, largeWindow, policy.Config{Fallback: policy.FailOpen()}, func(f prefetchFixture) {
		f.countAllowed(3)
		f.engine.SetError(errors.New("down"))
		testutil.RequireEqual(f, testutil.Must(f.prefetched.Allow(f.Context(), "k")).Degraded, true)
		f.engine.SetError(nil)
		testutil.RequireEqual(f, testutil.Must(f.prefetched.Allow(f.Context(), "k")).Degraded, false)
		synctest.Sleep(time.Second)
		testutil.RequireEqual(f, f.getCharged(), 4)
	})
}

func TestPrefetch_EightProcessesStayWithinBounds(t *testing.T) {
	const limit, processCount, secondCount, maxBatchSize = 4000, 8, 4, 4000 / 100
	for _, c := range []struct {
		rule         limiter.Rule
		maxPerSecond int64 // in each aligned second after the first
	}{
		{limiter.FixedWindow{Limit: limit, Window: time.Second}, limit},
		{limiter.SlidingWindow{Limit: limit, Window: time.Second}, limit + processCount*maxBatchSize},
		{limiter.SlidingCounter{Limit: limit, Window: time.Second}, limit},
		{limiter.TokenBucket{Capacity: limit, Refill: limit, Per: time.Second}, limit + processCount*maxBatchSize},
	} {
		synctest.Test(t, func(t *testing.T) {
			engine, start := memory.New(memory.Options{}), time.Now()
			defer engine.Close()
			var allowedCounts [secondCount]atomic.Int64
			testutil.RunConcurrently(t, processCount, func(index int) error {
				s := testutil.Must(policy.WithPrefetch(&sharedLimitStore{Store: engine, roundTrip: 200 * time.Microsecond}, policy.Prefetch{}))
				l := testutil.Must(limiter.New(s, "n", c.rule))
				for time.Since(start) < secondCount*time.Second {
					second := time.Since(start) / time.Second
					if testutil.Must(l.Allow(t.Context(), "k")).Allowed {
						allowedCounts[second].Add(1)
					}
					time.Sleep(time.Duration(100+70*index) * time.Microsecond)
				}
				return s.Close()
			})
			var total int64
			for second := range allowedCounts {
				count := allowedCounts[second].Load()
				if total += count; second > 0 && count > c.maxPerSecond {
					t.Errorf("%+v admitted %d in second %d", c.rule, count, second)
				}
			}
			if float64(total) < 0.97*limit*secondCount {
				t.Errorf("%+v admitted only %d", c.rule, total)
			}
		})
	}
}

func TestWithPrefetch_RejectsInvalidOptions(t *testing.T) {
	s := memory.New(memory.Options{})
	defer s.Close()
	for name, p := range map[string]policy.Prefetch{"MaxFraction is 2": {MaxFraction: 2}, "MaxFraction is NaN": {MaxFraction: math.NaN()}, "TTL": {TTL: -1}, "MaxSize": {MaxSize: -1}} {
		testutil.RequireErrorContains(t, testutil.ErrorOf(policy.WithPrefetch(s, p)), bollard.ErrInvalid, name)
	}
}
