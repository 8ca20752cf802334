package cache_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

func loadKeysAsValues(_ context.Context, keys []string) (map[string]string, error) {
	loaded := make(map[string]string, len(keys))
	for _, key := range keys {
		loaded[key] = key
	}
	return loaded, nil
}

func newDelayedBatchLoader(delay time.Duration) func(context.Context, []string) (map[string]string, error) {
	return func(ctx context.Context, keys []string) (map[string]string, error) {
		if _, err := newDelayedLoader(delay, "")(ctx); err != nil {
			return nil, err
		}
		return loadKeysAsValues(ctx, keys)
	}
}

func TestGetOrLoadMany_KeepsKeysDuringSlowLoad(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		keys, start := make([]string, 600), time.Now()
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		go func() {
			testutil.Must(newStringCache(s).GetOrLoadMany(t.Context(), keys, newDelayedBatchLoader(time.Minute)))
		}()
		synctest.Wait()
		testutil.RequireNoError(t, newStringCache(s).Delete(t.Context(), keys[0]))
		testutil.AssertEqual(t, testutil.Must(newStringCache(s).GetOrLoad(t.Context(), "599", newDelayedLoader(0, "second"))), "599")
		testutil.AssertEqual(t, time.Since(start), time.Minute)
		synctest.Wait()
		testutil.AssertEqual(t, len(testutil.Must(newStringCache(s).GetMany(t.Context(), keys))), len(keys)-1, "stored entries")
	})
}

func TestGetOrLoadMany_ReplacesHungLoader(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c, keys, start := newStringCache(s), []string{"a", "b"}, time.Now()
		testutil.RequireNoError(t, c.Set(t.Context(), "a", "cached"))
		ctx, cancel := context.WithTimeout(t.Context(), callerTimeout)
		defer cancel()
		actual, err := c.GetOrLoadMany(ctx, keys, newDelayedBatchLoader(time.Hour))
		testutil.AssertErrorIs(t, err, context.DeadlineExceeded)
		testutil.AssertEqual(t, fmt.Sprint(actual), "map[a:cached]")
		testutil.AssertEqual(t, fmt.Sprint(testutil.Must(c.GetOrLoadMany(t.Context(), keys, loadKeysAsValues))), "map[a:cached b:b]")
		testutil.AssertEqual(t, time.Since(start), callerTimeout+loadLease)
	})
}

func TestGetOrLoadMany_SharesOmissionOnlyWithBatchCallers(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c := newStringCache(s)
		var loadCount atomic.Int32
		for range 5 {
			go func() {
				testutil.AssertEqual(t, len(testutil.Must(c.GetOrLoadMany(t.Context(), []string{"k"}, func(context.Context, []string) (map[string]string, error) {
					loadCount.Add(1)
					time.Sleep(time.Second)
					return nil, nil
				}))), 0)
			}()
		}
		synctest.Wait()
		testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(t.Context(), "k", newDelayedLoader(0, "single"))), "single")
		testutil.AssertEqual(t, loadCount.Load(), 1, "batch load count")
	})
}

func TestGetOrLoadMany_DuringOutage(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		failOpen := testutil.Must(policy.Wrap(s, policy.Config{Fallback: policy.FailOpen()}))
		s.SetError(errors.New("down"))
		testutil.AssertErrorIs(t, testutil.ErrorOf(newStringCache(s).GetOrLoadMany(t.Context(), []string{"a", "b"}, loadKeysAsValues)), bollard.ErrUnavailable)
		s.SetError(nil)
		for _, store := range []bollard.Store{fullStore{s}, failOpen} {
			c, batches := newStringCache(store), [][]string{{"a", "b"}, {"b", "c"}, {"c", "a"}}
			testutil.RunConcurrently(t, 30, func(i int) error {
				keys := batches[i%3]
				actual, err := c.GetOrLoadMany(t.Context(), keys, newDelayedBatchLoader(time.Second))
				testutil.AssertEqual(t, fmt.Sprint(actual), fmt.Sprint(testutil.Must(loadKeysAsValues(t.Context(), keys))))
				return err
			})
			s.SetError(errors.New("down"))
		}
	})
}

func TestSetLoadTTL_AppliesToInnermostLoader(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c := newStringCache(s)
		cache.SetLoadTTL(t.Context(), time.Hour) // outside a loader, so it has no effect
		testutil.Must(c.GetOrLoad(t.Context(), "outer", func(ctx context.Context) (string, error) {
			return c.GetOrLoad(ctx, "inner", func(ctx context.Context) (string, error) {
				cache.SetLoadTTL(ctx, time.Second)
				return "v", nil
			})
		}))
		time.Sleep(time.Second - time.Millisecond)
		testutil.AssertEqual(t, describeEntry(c, "inner"), "v")
		time.Sleep(time.Millisecond)
		testutil.AssertEqual(t, describeEntry(c, "inner")+" "+describeEntry(c, "outer"), "miss v")
	})
}
