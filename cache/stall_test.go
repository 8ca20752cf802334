package cache_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
)

const (
	callerTimeout = 200 * time.Millisecond
	loadLease     = 5 * time.Second
)

// runInFakeTime runs test on a memory store, and then waits for the remaining loads to be canceled.
func runInFakeTime(t *testing.T, test func(*testing.T, *memory.Store)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := memory.New(memory.Options{})
		defer s.Close()
		test(t, s)
		synctest.Sleep(time.Minute)
	})
}

// loadWithTimeout calls GetOrLoad for the key "k" with a deadline of callerTimeout.
func loadWithTimeout(c *cache.Cache[string], loader func(context.Context) (string, error), opts ...cache.Option) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callerTimeout)
	defer cancel()
	return c.GetOrLoad(ctx, "k", loader, opts...)
}

func TestGetOrLoad_ReplacesHungLoaderAfterLoadLease(t *testing.T) {
	t.Parallel()
	for _, isSameProcess := range []bool{true, false} {
		runInFakeTime(t, func(t *testing.T, s *memory.Store) {
			c, start := newStringCache(s), time.Now()
			_, err := loadWithTimeout(c, newDelayedLoader(time.Hour, "first"))
			testutil.RequireErrorContains(t, err, context.DeadlineExceeded, "while waiting for the loader, which may still store its result")
			if !isSameProcess {
				c = newStringCache(s)
			}
			var loadCount atomic.Int32
			testutil.RunConcurrently(t, 10, func(int) error {
				value, err := c.GetOrLoad(t.Context(), "k", func(context.Context) (string, error) {
					loadCount.Add(1)
					time.Sleep(time.Millisecond)
					return "second", nil
				})
				testutil.AssertEqual(t, value, "second")
				return err
			})
			testutil.AssertEqual(t, loadCount.Load(), 1, "load count")
			testutil.AssertEqual(t, time.Since(start), callerTimeout+loadLease+time.Millisecond)
		})
	}
}

func TestGetOrLoad_SlowLoaderFillsCache(t *testing.T) {
	t.Parallel()
	for _, duration := range []time.Duration{10 * time.Second, 25 * time.Second} {
		runInFakeTime(t, func(t *testing.T, s *memory.Store) {
			start := time.Now()
			var loadCount atomic.Int32
			for time.Since(start) < time.Minute {
				if _, err := loadWithTimeout(newStringCache(s), func(ctx context.Context) (string, error) {
					loadCount.Add(1)
					return newDelayedLoader(duration, "v")(ctx)
				}); err == nil {
					break
				}
			}
			testutil.AssertEqual(t, time.Since(start), duration)
			testutil.AssertEqual(t, loadCount.Load(), int32(duration/loadLease), "load count")
		})
	}
}

func TestGetOrLoad_StalledLoad(t *testing.T) {
	t.Parallel()
	ctx, tagged := context.Background(), cache.Tags("t")
	startSecond := func(c *cache.Cache[string], opts ...cache.Option) error {
		_, _ = loadWithTimeout(c, newDelayedLoader(time.Hour, "second"), opts...)
		return nil
	}
	for name, testCase := range map[string]struct {
		run      func(*cache.Cache[string]) error
		expected string
	}{
		"is stored without a takeover": {func(*cache.Cache[string]) error { return nil }, "first"},
		"is stored after a takeover":   {func(c *cache.Cache[string]) error { return startSecond(c, tagged) }, "first"},
		"is stored after a takeover that fails": {func(c *cache.Cache[string]) error {
			_, _ = loadWithTimeout(c, func(context.Context) (string, error) { return "", errors.New("failed") }, tagged)
			return nil
		}, "first"},
		"does not replace an earlier result": {func(c *cache.Cache[string]) error {
			return testutil.ErrorOf(loadWithTimeout(c, newDelayedLoader(0, "second"), tagged))
		}, "second"},
		"is superseded by Set": {func(c *cache.Cache[string]) error {
			return errors.Join(startSecond(c, tagged), c.Set(ctx, "k", "set"))
		}, "set"},
		"is superseded by Delete, even if another load starts": {func(c *cache.Cache[string]) error {
			return errors.Join(startSecond(c, tagged), c.Delete(ctx, "k"), startSecond(c, tagged))
		}, "miss"},
		"is superseded by Invalidate": {func(c *cache.Cache[string]) error {
			return errors.Join(startSecond(c, tagged), c.Invalidate(ctx, "t"))
		}, "miss"},
		"is superseded by Invalidate after a takeover with other tags": {func(c *cache.Cache[string]) error {
			return errors.Join(startSecond(c), c.Invalidate(ctx, "t"))
		}, "miss"},
	} {
		t.Run(name, func(t *testing.T) {
			runInFakeTime(t, func(t *testing.T, s *memory.Store) {
				_, _ = loadWithTimeout(newStringCache(s), newDelayedLoader(20*time.Second, "first"), tagged)
				synctest.Sleep(loadLease)
				c := newStringCache(s)
				testutil.RequireNoError(t, testCase.run(c))
				synctest.Sleep(15 * time.Second)
				testutil.AssertEqual(t, describeEntry(c, "k"), testCase.expected)
			})
		})
	}
}

func TestGetOrLoad_FollowerOfTakeoverGetsFirstResult(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c, start := newStringCache(s), time.Now()
		_, _ = loadWithTimeout(c, newDelayedLoader(6*time.Second, "first"))
		synctest.Sleep(loadLease)
		_, _ = loadWithTimeout(c, newDelayedLoader(time.Hour, "second"))
		testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(t.Context(), "k", newDelayedLoader(0, "third"))), "first")
		testutil.AssertEqual(t, time.Since(start) < 8*time.Second, true, "returned at the next renewal")
	})
}

// fullStore rejects every write.
type fullStore struct{ bollard.Store }

func (fullStore) ValuePut(context.Context, bollard.ValuePutRequest) (bool, error) {
	return false, bollard.ErrFull
}

func TestGetOrLoad_ReplacesHungLoaderWithoutReservation(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c, start := newStringCache(fullStore{s}), time.Now()
		_, _ = loadWithTimeout(c, newDelayedLoader(time.Hour, "first"))
		testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(t.Context(), "k", newDelayedLoader(0, "second"))), "second")
		testutil.AssertEqual(t, time.Since(start), callerTimeout+loadLease)
	})
}
