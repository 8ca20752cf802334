package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

var cacheBatchLoadCases = []testCase{
	{"GetOrLoadMany loads only the missing keys, and an omitted key is a miss", func(e *env) {
		c, calls := e.newCache(), [][]string{}
		e.requireNoError(c.Set(e.ctx, "cached", "v"))
		actual, err := c.GetOrLoadMany(e.ctx, []string{"b", "cached", "omitted", "a", "b"}, func(_ context.Context, keys []string) (map[string]string, error) {
			calls = append(calls, keys)
			return map[string]string{"a": "1", "b": "2", "cached": "unrequested", "extra": "unrequested"}, nil
		}, cache.Tags("t"))
		e.requireNoError(err)
		requireEqual(e, "loader calls and values", fmt.Sprint(calls, actual), "[[b omitted a]] map[a:1 b:2 cached:v]")
		e.requireHit(c, "a", "1")
		e.requireMiss(c, "omitted", "extra")
		e.requireLoad(c, "omitted", "v", "v")
		e.requireNoError(c.Invalidate(e.ctx, "t"))
		e.requireMiss(c, "a", "b")
		e.requireHit(c, "cached", "v")
	}},

	{"GetOrLoadMany returns the hits with the loader's error, and validates its input", func(e *env) {
		c, failure := e.newCache(), errors.New("the database is down")
		loader := func(context.Context, []string) (map[string]string, error) {
			return map[string]string{"a": "partial"}, failure
		}
		e.requireNoError(c.Set(e.ctx, "cached", "v"))
		actual, err := c.GetOrLoadMany(e.ctx, []string{"a", "cached"}, loader)
		e.requireErrorIs(err, failure)
		requireEqual(e, "values", fmt.Sprint(actual), "map[cached:v]")
		e.requireLoad(c, "a", "v", "v")
		e.requireNoError(testutil.ErrorOf(c.GetOrLoadMany(e.ctx, nil, loader)))
		e.requireErrorIs(testutil.ErrorOf(c.GetOrLoadMany(e.ctx, []string{"a", ""}, loader)), bollard.ErrInvalid)
		e.requireErrorIs(testutil.ErrorOf(c.GetOrLoadMany(e.ctx, []string{"a"}, loader, cache.TTL(0))), bollard.ErrInvalid)
		e.requireErrorIs(testutil.ErrorOf(c.GetOrLoadMany(e.ctx, []string{"a"}, nil)), bollard.ErrInvalid)
	}},

	{"overlapping batches load each key once", func(e *env) {
		caches, keys := []*cache.Cache[string]{e.newCache(), e.newCache(), e.newCache()}, newNumberedStrings("k", 60)
		var loadedKeys sync.Map
		testutil.RunConcurrently(e, 12, func(i int) error {
			batch := slices.Concat(keys, keys)[5*i:][:40]
			if i%2 == 1 {
				slices.Reverse(batch)
			}
			actual, err := caches[i%3].GetOrLoadMany(e.ctx, batch, func(_ context.Context, missing []string) (map[string]string, error) {
				time.Sleep(20 * time.Millisecond)
				loaded := map[string]string{}
				for _, key := range missing {
					_, isDuplicate := loadedKeys.LoadOrStore(key, true)
					testutil.AssertEqual(e, isDuplicate, false, key+" was loaded twice")
					loaded[key] = key
				}
				return loaded, nil
			})
			for _, key := range batch {
				testutil.AssertEqual(e, actual[key], key)
			}
			return err
		})
	}},

	{"SetLoadTTL overrides the TTL, and TTLJitter only shortens it", func(e *env) {
		c, err := cache.New[string](e.store, e.name, cache.Options{TTLJitter: 0.25})
		e.requireNoError(err)
		for key, ttl := range map[string]time.Duration{"hours": 4 * time.Hour, "persistent": cache.NoExpiry, "zero": 0, "past": -time.Second} {
			actual, err := c.GetOrLoad(e.ctx, key, func(ctx context.Context) (string, error) {
				cache.SetLoadTTL(ctx, ttl)
				return "v", nil
			}, cache.TTL(time.Minute))
			e.requireNoError(err)
			requireEqual(e, "value", actual, "v")
			stored, err := e.store.ValueGet(e.ctx, bollard.ValueGetRequest{Key: bollard.Key{Kind: bollard.KindCache, Name: e.name, ID: key}})
			e.requireNoError(err)
			requireEqual(e, key+" is stored", stored.Version != 0, ttl > 0 || ttl == cache.NoExpiry)
			if lifetime := time.Duration(stored.Deadline-stored.Created) * time.Millisecond; ttl > 0 {
				requireEqual(e, fmt.Sprint("the lifetime ", lifetime, " is in range"), lifetime >= 3*time.Hour && lifetime <= ttl, true)
			} else {
				requireEqual(e, "deadline of "+key, stored.Deadline, 0)
			}
		}
	}},
}

var cacheRefreshCases = []testCase{
	{"an old entry is returned while one caller refreshes it", func(e *env) {
		caches := []*cache.Cache[string]{e.newRefreshingCache(), e.newRefreshingCache()}
		e.requireNoError(caches[0].Set(e.ctx, "k", "old", cache.Tags("t")))
		refresh := e.startPausedRefresh(caches[0], "k", cache.Tags("t"))
		var loadCount atomic.Int32
		testutil.RunConcurrently(e, 40, func(i int) error {
			actual, err := caches[i%2].GetOrLoad(e.ctx, "k", func(context.Context) (string, error) {
				loadCount.Add(1)
				return "second", nil
			})
			testutil.AssertEqual(e, actual, "old")
			return err
		})
		deletedCount, err := caches[0].DeleteMatching(e.ctx, "*refresh*")
		e.requireNoError(err)
		requireEqual(e, "internal keys that DeleteMatching sees", deletedCount, 0)
		requireEqual(e, "concurrent loads", loadCount.Load(), 0)
		close(refresh)
		e.waitForEntry(caches[1], "k", "new")
	}},

	{"a failed refresh keeps the entry and is retried", func(e *env) {
		c := e.newRefreshingCache()
		e.requireNoError(c.Set(e.ctx, "k", "old"))
		var loadCount atomic.Int32
		testutil.WaitUntil(e, "the second refresh succeeds", func() bool {
			actual, err := c.GetOrLoad(e.ctx, "k", func(context.Context) (string, error) {
				if loadCount.Add(1) == 1 {
					return "", errors.New("the database is down")
				}
				return "new", nil
			})
			e.requireNoError(err)
			return actual == "new"
		})
	}},

	{"Delete and Invalidate supersede a refresh", func(e *env) {
		commits := make(chan struct{}, 1)
		c, err := cache.New[string](commitObserver{e.store, commits}, e.name, refreshOptions)
		e.requireNoError(err)
		for key, supersede := range map[string]func(context.Context, ...string) error{"delete": c.Delete, "invalidate": c.Invalidate} {
			e.requireNoError(c.Set(e.ctx, key, "old", cache.Tags(key)))
			refresh := e.startPausedRefresh(c, key, cache.Tags(key))
			e.requireNoError(supersede(e.ctx, key))
			close(refresh)
			<-commits
			e.requireMiss(c, key)
		}
	}},

	{"GetOrLoadMany refreshes old entries, and deletes those that the loader omits", func(e *env) {
		c := e.newRefreshingCache()
		e.requireNoError(errors.Join(c.Set(e.ctx, "a", "old"), c.Set(e.ctx, "removed", "old")))
		testutil.WaitUntil(e, "both entries are refreshed", func() bool {
			actual, err := c.GetOrLoadMany(e.ctx, []string{"a", "removed"}, func(context.Context, []string) (map[string]string, error) {
				return map[string]string{"a": "new"}, nil
			})
			e.requireNoError(err)
			return fmt.Sprint(actual) == "map[a:new]"
		})
	}},
}

var refreshOptions = cache.Options{RefreshAfter: 20 * time.Millisecond, LoadLease: time.Minute}

func (e *env) newRefreshingCache() *cache.Cache[string] {
	e.Helper()
	c, err := cache.New[string](e.store, e.name, refreshOptions)
	e.requireNoError(err)
	return c
}

// startPausedRefresh reads key, whose value is "old", until a refresh starts. That refresh returns
// "new" once resume is closed.
func (e *env) startPausedRefresh(c *cache.Cache[string], key string, opts ...cache.Option) (resume chan struct{}) {
	e.Helper()
	resume = make(chan struct{})
	var hasStarted atomic.Bool
	testutil.WaitUntil(e, "a refresh starts", func() bool {
		actual, err := c.GetOrLoad(e.ctx, key, func(ctx context.Context) (string, error) {
			hasStarted.Store(true)
			select {
			case <-resume:
				return "new", nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}, opts...)
		e.requireNoError(err)
		requireEqual(e, "value during the refresh", actual, "old")
		return hasStarted.Load()
	})
	return resume
}

func (e *env) waitForEntry(c *cache.Cache[string], key, expected string) {
	e.Helper()
	testutil.WaitUntil(e, fmt.Sprintf("%q has the value %q", key, expected), func() bool {
		actual, _, err := c.Get(e.ctx, key)
		e.requireNoError(err)
		return actual == expected
	})
}

// commitObserver signals commits after each attempt to store the value "new".
type commitObserver struct {
	bollard.Store
	commits chan<- struct{}
}

func (s commitObserver) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	isStored, err := s.Store.ValuePut(ctx, r)
	if r.Data == "new" {
		s.commits <- struct{}{}
	}
	return isStored, err
}
