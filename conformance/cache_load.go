package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

var cacheLoadCases = []testCase{
	{"concurrent misses run one loader", func(e *env) {
		caches := []*cache.Cache[string]{e.newCache(), e.newCache(), e.newCache()}
		var loadCount atomic.Int32
		testutil.RunConcurrently(e, 90, func(i int) error {
			actual, err := caches[i%3].GetOrLoad(e.ctx, "k", func(context.Context) (string, error) {
				time.Sleep(20 * time.Millisecond)
				return fmt.Sprint("load ", loadCount.Add(1)), nil
			}, cache.Tags("t"))
			if err == nil && actual != "load 1" {
				err = fmt.Errorf("actual %q", actual)
			}
			return err
		})
		requireEqual(e, "loads", loadCount.Load(), 1)
		e.requireHit(caches[0], "k", "load 1")
	}},

	{"a load that is superseded stores nothing, and no later caller gets it", func(e *env) {
		c := e.newCache()
		for key, supersede := range map[string]func(key string) error{
			"delete":     func(key string) error { return c.Delete(e.ctx, key) },
			"matching":   func(key string) error { return testutil.ErrorOf(c.DeleteMatching(e.ctx, key+"*")) },
			"invalidate": func(key string) error { return c.Invalidate(e.ctx, key) },
			"set":        func(key string) error { return c.Set(e.ctx, key, "fresh") },
		} {
			slow := e.startPausedLoad(e.ctx, c, key, cache.Tags(key))
			e.requireNoError(supersede(key))
			e.requireLoad(c, key, "fresh", "fresh", cache.Tags(key))
			requireEqual(e, "its own caller's value", slow.finish("stale").Value, "stale")
			e.requireHit(c, key, "fresh")

			e.requireNoError(c.Delete(e.ctx, key))
			slow = e.startPausedLoad(e.ctx, c, key, cache.Tags(key))
			e.requireNoError(supersede(key))
			e.requireNoError(slow.finish("stale").Err)
			if key != "set" {
				e.requireMiss(c, key)
			}
		}
	}},

	{"a key that is being loaded is a miss", func(e *env) {
		c := e.newCache()
		slow := e.startPausedLoad(e.ctx, c, "k")
		e.requireMiss(c, "k")
		e.requireNoError(slow.finish("v").Err)
		e.requireHit(c, "k", "v")
	}},

	{"the others get the value when the caller that started the load is canceled", func(e *env) {
		c := e.newCache()
		ctx, cancel := context.WithCancel(e.ctx)
		slow := e.startPausedLoad(ctx, c, "k")
		cancel()
		e.requireErrorIs((<-slow.outcome).Err, context.Canceled)
		time.AfterFunc(20*time.Millisecond, func() { slow.resume <- "first" })
		testutil.RunConcurrently(e, 2, func(i int) error {
			actual, err := []*cache.Cache[string]{c, e.newCache()}[i].GetOrLoad(e.ctx, "k", newConstantLoader("second"))
			if err == nil && actual != "first" {
				err = fmt.Errorf("actual %q", actual)
			}
			return err
		})
	}},

	{"a stalled load lets one more start, and the first result is stored", func(e *env) {
		stalling, err := cache.New[string](e.store, e.name, cache.Options{LoadLease: time.Second, LoadGrace: time.Hour})
		e.requireNoError(err)
		ctx, cancel := context.WithCancel(e.ctx)
		first := e.startPausedLoad(ctx, stalling, "k", cache.Tags("t"))
		cancel()
		c := e.newCache()
		second := e.startPausedLoad(e.ctx, c, "k", cache.Tags("t"))
		first.resume <- "first"
		testutil.WaitUntil(e, "the first result is stored", func() bool {
			_, found, _ := c.Get(e.ctx, "k")
			return found
		})
		requireEqual(e, "the second caller's value", second.finish("second").Value, "second")
		e.requireHit(c, "k", "first")
	}},

	{"a waiter returns when its own context is canceled", func(e *env) {
		c := e.newCache()
		slow := e.startPausedLoad(e.ctx, c, "k")
		for _, waiter := range []*cache.Cache[string]{c, e.newCache()} {
			ctx, cancel := context.WithCancel(e.ctx)
			time.AfterFunc(20*time.Millisecond, cancel)
			e.requireErrorIs(testutil.ErrorOf(waiter.GetOrLoad(ctx, "k", newConstantLoader("second"))), context.Canceled)
		}
		requireEqual(e, "value", slow.finish("first").Value, "first")
	}},

	{"neither an error nor a panic is cached", func(e *env) {
		c, failure := e.newCache(), errors.New("the database is down")
		e.requireErrorIs(testutil.ErrorOf(c.GetOrLoad(e.ctx, "k", func(context.Context) (string, error) { return "", failure })), failure)
		e.requireErrorIs(testutil.ErrorOf(c.GetOrLoad(e.ctx, "k", func(context.Context) (string, error) { panic(failure) })), failure)
		e.requireLoad(c, "k", "v", "v")
	}},

	{"a reservation that is not renewed expires", func(e *env) {
		key := bollard.Key{Kind: bollard.KindCache, Name: e.name, ID: "k"}
		e.requireNoError(testutil.ErrorOf(e.store.ValuePut(e.ctx, bollard.ValuePutRequest{Key: key, Version: 1, Pending: true, Lifetime: 50 * time.Millisecond})))
		e.requireLoad(e.newCache(), "k", "v", "v")
	}},

	{"an entry that no longer decodes is loaded again", func(e *env) {
		e.requireNoError(e.newCache().Set(e.ctx, "k", "text", cache.Tags("old")))
		actual, err := newTypedCache[int](e).GetOrLoad(e.ctx, "k", newConstantLoader(7))
		e.requireNoError(err)
		requireEqual(e, "value", actual, 7)
		e.requireHit(e.newCache(), "k", "7")
	}},
}

func newConstantLoader[T any](v T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return v, nil }
}

// requireLoad stops the test case unless GetOrLoad, with a loader that returns loaded, returns
// expected.
func (e *env) requireLoad(c *cache.Cache[string], key, loaded, expected string, opts ...cache.Option) {
	e.Helper()
	actual, err := c.GetOrLoad(e.ctx, key, newConstantLoader(loaded), opts...)
	e.requireNoError(err)
	requireEqual(e, "GetOrLoad "+key, actual, expected)
}

// pausedLoad is a GetOrLoad whose loader has started, and waits for its value.
type pausedLoad struct {
	resume  chan string
	outcome chan bollard.Outcome[string]
}

func (e *env) startPausedLoad(ctx context.Context, c *cache.Cache[string], key string, opts ...cache.Option) pausedLoad {
	e.Helper()
	p, started := pausedLoad{make(chan string, 1), make(chan bollard.Outcome[string], 1)}, make(chan struct{})
	go func() {
		v, err := c.GetOrLoad(ctx, key, func(ctx context.Context) (string, error) {
			close(started)
			select {
			case v := <-p.resume:
				return v, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}, opts...)
		p.outcome <- bollard.Outcome[string]{Value: v, Err: err}
	}()
	select {
	case <-started:
	case o := <-p.outcome:
		e.Fatalf("GetOrLoad returned %+v without loading", o)
	}
	return p
}

func (p pausedLoad) finish(v string) bollard.Outcome[string] {
	p.resume <- v
	return <-p.outcome
}
