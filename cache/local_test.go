package cache_test

import (
	"context"
	"errors"
	"math/big"
	"runtime"
	"strconv"
	"strings"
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

func newLocalCache[T any](s bollard.Store, local cache.Local) *cache.Cache[T] {
	return testutil.Must(cache.New[T](s, "c", cache.Options{TTL: time.Hour, Local: &local}))
}

func getValue[T any](c *cache.Cache[T], key string) T {
	value, _, err := c.Get(context.Background(), key)
	return testutil.Must(value, err)
}

func requireLookups[T any](t *testing.T, c *cache.Cache[T], hitCount, missCount int64) {
	t.Helper()
	stats := c.GetLocalStats()
	testutil.RequireEqual(t, [2]int64{stats.HitCount, stats.MissCount}, [2]int64{hitCount, missCount}, "hits and misses")
}

// untrackedStore reports no changes.
type untrackedStore struct{ bollard.Store }

func (untrackedStore) TrackValues(bollard.TrackRequest) func() { return func() {} }

// delayedReadStore calls afterRead between a read and its reply.
type delayedReadStore struct {
	bollard.Store
	afterRead func()
}

func (s *delayedReadStore) ValueGet(ctx context.Context, r bollard.ValueGetRequest) (bollard.Value, error) {
	defer s.afterRead()
	return s.Store.ValueGet(ctx, r)
}

func TestLocal_RejectsInvalidOptions(t *testing.T) {
	t.Parallel()
	for name, local := range map[string]cache.Local{"Local.MaxBytes": {MaxBytes: -1}, "Local.MaxStaleness": {MaxStaleness: -1}} {
		_, err := cache.New[string](memory.New(memory.Options{}), "c", cache.Options{Local: &local})
		testutil.RequireErrorContains(t, err, bollard.ErrInvalid, name)
	}
}

func TestLocal_KeepsUnchangedEntryUntilTTL(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c := newLocalCache[string](testutil.Must(policy.WithRetry(s, policy.Retry{})), cache.Local{})
		testutil.RequireNoError(t, c.Set(t.Context(), "k", "v"))
		synctest.Sleep(30 * time.Minute)
		getValue(c, "k")
		synctest.Sleep(30*time.Minute - 2*time.Millisecond)
		testutil.RequireEqual(t, getValue(c, "k"), "v")
		requireLookups(t, c, 1, 1)
		synctest.Sleep(2 * time.Millisecond)
		testutil.RequireEqual(t, getValue(c, "k"), "")
		testutil.RequireEqual(t, c.GetLocalStats(), cache.LocalStats{HitCount: 1, MissCount: 2})
	})
}

func TestLocal_RevalidatesWithoutTracking(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		// The bound counts from when the read was sent, not from its reply.
		slow := &delayedReadStore{untrackedStore{s}, func() { time.Sleep(400 * time.Millisecond) }}
		c, writer := newLocalCache[string](slow, cache.Local{}), newStringCache(s)
		testutil.RequireNoError(t, writer.Set(t.Context(), "k", "old"))
		getValue(c, "k")
		testutil.RequireNoError(t, writer.Set(t.Context(), "k", "new"))
		synctest.Sleep(599 * time.Millisecond)
		testutil.RequireEqual(t, getValue(c, "k"), "old")
		synctest.Sleep(time.Millisecond)
		testutil.RequireEqual(t, getValue(c, "k"), "new")
	})
}

func TestLocal_InvalidationOvertakesFill(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		ctx, writer := t.Context(), newStringCache(s)
		for name, write := range map[string]func() error{
			"Delete":     func() error { return writer.Delete(ctx, "k") },
			"Invalidate": func() error { return writer.Invalidate(ctx, "t") },
			"Reset":      func() error { s.SetError(nil); return nil },
		} {
			testutil.RequireNoError(t, writer.Set(ctx, "k", "old", cache.Tags("t")))
			c := newLocalCache[string](&delayedReadStore{s, func() { testutil.RequireNoError(t, write()) }}, cache.Local{})
			testutil.RequireEqual(t, getValue(c, "k"), "old", name)
			testutil.RequireEqual(t, c.GetLocalStats().EntryCount, 0, name)
		}
	})
}

func TestLocal_ReturnsErrorOfOutageAndCancellation(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c := newLocalCache[string](s, cache.Local{})
		testutil.RequireNoError(t, c.Set(t.Context(), "k", "v"))
		getValue(c, "k")
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err := c.Get(canceled, "k")
		testutil.RequireErrorIs(t, err, context.Canceled)
		s.SetError(errors.New("outage"))
		_, _, err = c.Get(t.Context(), "k")
		testutil.RequireErrorIs(t, err, bollard.ErrUnavailable)
	})
}

func TestLocal_GetManyReturnsHitsIfStoreFails(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		c := newLocalCache[string](untrackedStore{s}, cache.Local{})
		testutil.RequireNoError(t, c.Set(t.Context(), "local", "v"))
		getValue(c, "local")
		s.SetError(errors.New("outage"))
		actual, err := c.GetMany(t.Context(), []string{"local", "remote"})
		_, isBatchError := errors.AsType[*bollard.BatchError](err)
		testutil.RequireEqual(t, isBatchError, true, "the error is a BatchError")
		testutil.RequireEqual(t, actual["local"], "v")
	})
}

func TestLocal_StaysWithinMaxBytes(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		const maxBytes = 100_000
		c := newLocalCache[string](s, cache.Local{MaxBytes: maxBytes})
		for i := range 1000 {
			key, value := strconv.Itoa(i), strings.Repeat("x", 1000)
			if i == 500 {
				value = strings.Repeat("x", 2*maxBytes)
			}
			testutil.RequireNoError(t, c.Set(t.Context(), key, value, cache.Tags("t")))
			testutil.RequireEqual(t, getValue(c, key), value)
		}
		if stats := c.GetLocalStats(); stats.Bytes > maxBytes || stats.EntryCount < 50 || stats.Bytes < 1000*stats.EntryCount {
			t.Fatalf("actual %+v, expected at least 50 entries of over 1,000 bytes within MaxBytes", stats)
		}
		testutil.RequireNoError(t, c.Invalidate(t.Context(), "t"))
		testutil.RequireEqual(t, c.GetLocalStats(), cache.LocalStats{MissCount: 1000})
	})
}

func TestLocal_CopiesUnlessShared(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		private, shared := newLocalCache[*big.Int](s, cache.Local{}), newLocalCache[*big.Int](s, cache.Local{Shared: true})
		testutil.RequireNoError(t, private.Set(t.Context(), "k", big.NewInt(7)))
		for range 3 { // a big.Int has an unexported slice, so each hit decodes it
			actual := getValue(private, "k")
			testutil.RequireEqual(t, actual.Int64(), 7)
			actual.SetInt64(8)
		}
		requireLookups(t, private, 2, 1)
		first := getValue(shared, "k")
		testutil.RequireEqual(t, getValue(shared, "k"), first)
	})
}

func TestLocal_HitStartsRefresh(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(*cache.Cache[string]) string{
		"GetOrLoad": func(c *cache.Cache[string]) string {
			return testutil.Must(loadWithTimeout(c, newDelayedLoader(time.Second, "k")))
		},
		"GetOrLoadMany": func(c *cache.Cache[string]) string {
			return testutil.Must(c.GetOrLoadMany(context.Background(), []string{"k"}, newDelayedBatchLoader(time.Second)))["k"]
		},
	} {
		runInFakeTime(t, func(t *testing.T, s *memory.Store) {
			c := testutil.Must(cache.New[string](s, "c", cache.Options{RefreshAfter: time.Minute, Local: &cache.Local{}}))
			testutil.RequireNoError(t, c.Set(t.Context(), "k", "old"))
			read(c)
			synctest.Sleep(time.Minute)
			testutil.RequireEqual(t, read(c), "old", name)
			requireLookups(t, c, 1, 1)
			synctest.Sleep(2 * time.Second)
			testutil.RequireEqual(t, read(c), "k", name)
		})
	}
}

// trackingCounter counts the subscriptions that have not been stopped.
type trackingCounter struct {
	bollard.Store
	activeCount atomic.Int32
}

func (s *trackingCounter) TrackValues(r bollard.TrackRequest) func() {
	s.activeCount.Add(1)
	stop := s.Store.TrackValues(r)
	return func() {
		stop()
		s.activeCount.Add(-1)
	}
}

func TestLocal_UnreachableCacheStopsTracking(t *testing.T) {
	t.Parallel()
	s := &trackingCounter{Store: memory.New(memory.Options{})}
	c := newLocalCache[string](s, cache.Local{})
	testutil.RequireEqual(t, s.activeCount.Load(), 0, "subscriptions after New")
	getValue(c, "k")
	testutil.RequireEqual(t, s.activeCount.Load(), 1, "subscriptions after Get")
	runtime.KeepAlive(c)
	testutil.WaitUntil(t, "the subscription is stopped", func() bool {
		runtime.GC()
		return s.activeCount.Load() == 0
	})
}

func TestLocal_DeleteMatchingDropsEntriesThatStoreNoLongerHas(t *testing.T) {
	t.Parallel()
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		ctx, writer := t.Context(), newStringCache(s)
		reader := &delayedReadStore{untrackedStore{s}, func() {}}
		c := newLocalCache[string](reader, cache.Local{})
		for _, key := range []string{"user:1", "user:2", "order:1"} {
			testutil.RequireNoError(t, writer.Set(ctx, key, "old"))
		}
		getValue(c, "user:1")
		getValue(c, "order:1")
		reader.afterRead = func() { // the fill of user:2 is in flight
			testutil.Must(writer.DeleteMatching(ctx, "user:*"))
			testutil.RequireEqual(t, testutil.Must(c.DeleteMatching(ctx, "user:*")), 0)
		}
		getValue(c, "user:2")
		reader.afterRead = func() {}
		testutil.RequireEqual(t, getValue(c, "user:1"), "")
		testutil.RequireEqual(t, getValue(c, "user:2"), "")
		testutil.RequireEqual(t, getValue(c, "order:1"), "old")
		requireLookups(t, c, 1, 5)
	})
}
