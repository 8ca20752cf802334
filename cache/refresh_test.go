package cache_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
)

func newRefreshingCache(s bollard.Store) *cache.Cache[string] {
	return testutil.Must(cache.New[string](s, "c", cache.Options{TTL: 5 * time.Minute, RefreshAfter: time.Minute}))
}

func TestRefresh_ReloadsOnceInBackground(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		caches := []*cache.Cache[string]{newRefreshingCache(s), newRefreshingCache(s), newRefreshingCache(s)}
		testutil.RequireNoError(t, caches[0].Set(t.Context(), "k", "old"))
		var loadCount atomic.Int32
		requireReads := func(duration time.Duration, expected string, expectedLoadCount int32) {
			t.Helper()
			for range duration / time.Second {
				start := time.Now()
				for _, c := range caches {
					testutil.RequireEqual(t, testutil.Must(loadWithTimeout(c, func(ctx context.Context) (string, error) {
						loadCount.Add(1)
						return newDelayedLoader(20*time.Second, "new")(ctx)
					})), expected)
				}
				testutil.RequireEqual(t, time.Since(start), 0, "latency")
				synctest.Sleep(time.Second)
			}
			testutil.RequireEqual(t, loadCount.Load(), expectedLoadCount, "load count")
		}
		requireReads(time.Minute, "old", 0)
		requireReads(20*time.Second, "old", 1)
		requireReads(time.Minute, "new", 1)
	})
}

func TestRefresh_KeepsValueAndBacksOffOnFailure(t *testing.T) {
	t.Parallel()
	failure := errors.New("the database is down")
	for name, loader := range map[string]func(context.Context) (string, error){
		"error": func(context.Context) (string, error) { return "", failure },
		"panic": func(context.Context) (string, error) { panic(failure) },
	} {
		t.Run(name, func(t *testing.T) {
			runInFakeTime(t, func(t *testing.T, s *memory.Store) {
				caches := []*cache.Cache[string]{newRefreshingCache(s), newRefreshingCache(s)}
				testutil.RequireNoError(t, caches[0].Set(t.Context(), "k", "old"))
				time.Sleep(time.Minute)
				start, attempts := time.Now(), make(chan time.Duration, 100)
				for time.Since(start) < 100*time.Second {
					for _, c := range caches {
						testutil.RequireEqual(t, testutil.Must(loadWithTimeout(c, func(ctx context.Context) (string, error) {
							attempts <- time.Since(start)
							return loader(ctx)
						})), "old")
					}
					synctest.Sleep(500 * time.Millisecond)
				}
				var attemptTimes []time.Duration
				for len(attempts) > 0 {
					attemptTimes = append(attemptTimes, <-attempts)
				}
				testutil.AssertEqual(t, fmt.Sprint(attemptTimes), "[0s 1s 2s 4s 8s 16s 32s 1m2s 1m32s]")
				time.Sleep(140 * time.Second)
				testutil.AssertErrorIs(t, testutil.ErrorOf(loadWithTimeout(caches[0], loader)), failure)
			})
		})
	}
}

func TestRefresh_CancelsHungLoaderAfterLoadGrace(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c := newRefreshingCache(s)
		testutil.RequireNoError(t, c.Set(t.Context(), "k", "old"))
		time.Sleep(time.Minute)
		testutil.Must(c.GetOrLoad(context.Background(), "k", newDelayedLoader(time.Hour, "hung")))
		synctest.Sleep(time.Minute)
		testutil.AssertEqual(t, testutil.Must(loadWithTimeout(c, newDelayedLoader(0, "new"))), "old")
		synctest.Wait()
		testutil.AssertEqual(t, describeEntry(c, "k"), "new")
	})
}

func TestRefresh_IsSuperseded(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	for name, testCase := range map[string]struct {
		run      func(*cache.Cache[string]) error
		expected string
	}{
		"not by another tag":       {func(c *cache.Cache[string]) error { return c.Invalidate(ctx, "other") }, "new"},
		"by Set":                   {func(c *cache.Cache[string]) error { return c.Set(ctx, "k", "set") }, "set"},
		"by Delete":                {func(c *cache.Cache[string]) error { return c.Delete(ctx, "k") }, "miss"},
		"by the tag of the entry":  {func(c *cache.Cache[string]) error { return c.Invalidate(ctx, "old") }, "miss"},
		"by the tag of the result": {func(c *cache.Cache[string]) error { return c.Invalidate(ctx, "new") }, "miss"},
	} {
		t.Run(name, func(t *testing.T) {
			runInFakeTime(t, func(t *testing.T, s *memory.Store) {
				c := newRefreshingCache(s)
				testutil.RequireNoError(t, c.Set(ctx, "k", "old", cache.Tags("old")))
				time.Sleep(time.Minute)
				testutil.Must(loadWithTimeout(c, newDelayedLoader(10*time.Second, "new"), cache.Tags("new")))
				synctest.Wait()
				testutil.RequireNoError(t, testCase.run(c))
				synctest.Sleep(10 * time.Second)
				testutil.AssertEqual(t, describeEntry(c, "k"), testCase.expected)
			})
		})
	}
}

// skewedStore reports times as a store would whose clock is ahead by skew.
type skewedStore struct {
	bollard.Store
	skew time.Duration
}

func (s skewedStore) ValueGet(ctx context.Context, r bollard.ValueGetRequest) (bollard.Value, error) {
	v, err := s.Store.ValueGet(ctx, r)
	if v.Found() {
		v.Created, v.Deadline = v.Created+s.skew.Milliseconds(), v.Deadline+s.skew.Milliseconds()
	}
	return v, err
}

func TestRefresh_UsesStoreClock(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		runInFakeTime(t, func(t *testing.T, s *memory.Store) {
			c := newRefreshingCache(skewedStore{s, skew})
			testutil.RequireNoError(t, c.Set(t.Context(), "k", "old"))
			for range 61 {
				testutil.RequireEqual(t, testutil.Must(loadWithTimeout(c, newDelayedLoader(0, "new"))), "old")
				synctest.Sleep(time.Second)
			}
			testutil.AssertEqual(t, describeEntry(c, "k"), "new")
		})
	}
}

func TestNew_RejectsInvalidExpiryOptions(t *testing.T) {
	t.Parallel()
	s := memory.New(memory.Options{})
	defer s.Close()
	for _, o := range []cache.Options{{RefreshAfter: -1}, {RefreshAfter: 5 * time.Minute}, {TTL: time.Second, RefreshAfter: time.Minute}} {
		testutil.RequireErrorContains(t, testutil.ErrorOf(cache.New[int](s, "c", o)), bollard.ErrInvalid, "RefreshAfter")
	}
	for _, jitter := range []float64{-0.1, 10, math.NaN()} {
		testutil.RequireErrorContains(t, testutil.ErrorOf(cache.New[int](s, "c", cache.Options{TTLJitter: jitter})), bollard.ErrInvalid, "TTLJitter")
	}
	testutil.Must(cache.New[int](s, "c", cache.Options{TTL: cache.NoExpiry, RefreshAfter: time.Hour, TTLJitter: 1}))
}

func TestTTLJitter_SpreadsExpiry(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		ctx, keys := t.Context(), make([]string, 1000)
		c := testutil.Must(cache.New[string](s, "c", cache.Options{TTL: 100 * time.Second, TTLJitter: 0.2}))
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		setKeys, loadedKeys := keys[:500], keys[500:]
		for _, key := range setKeys {
			testutil.RequireNoError(t, c.Set(ctx, key, "v"))
		}
		testutil.Must(c.GetOrLoadMany(ctx, loadedKeys, loadKeysAsValues))
		testutil.RequireNoError(t, c.Set(ctx, "persistent", "v", cache.TTL(cache.NoExpiry)))
		time.Sleep(80*time.Second - time.Millisecond)
		testutil.AssertEqual(t, len(testutil.Must(c.GetMany(ctx, keys))), len(keys), "entries at 80% of the TTL")
		time.Sleep(10 * time.Second)
		for _, subset := range [][]string{setKeys, loadedKeys} {
			if count := len(testutil.Must(c.GetMany(ctx, subset))); count < 150 || count > 350 {
				t.Errorf("%d of 500 entries remain at 90%% of the TTL, expected about half", count)
			}
		}
		time.Sleep(10*time.Second + time.Millisecond)
		testutil.AssertEqual(t, len(testutil.Must(c.GetMany(ctx, keys))), 0, "entries at the TTL")
		testutil.AssertEqual(t, describeEntry(c, "persistent"), "v")
	})
}
