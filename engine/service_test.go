package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

func TestShardedEndpoint_PassesConformance(t *testing.T) {
	t.Parallel()
	endpoint := testserver.StartShardedEndpoint(t, testserver.Start(t, testserver.Any), testserver.FirstBraces)
	runConformance(t, func(scheme string) string { return endpoint.URL(scheme) + "?" })
}

// newFeatureCaller returns a function that makes limiter, counter, cache, lock and queue calls on a key.
func newFeatureCaller(t *testing.T, s bollard.Store) func(key string) error {
	ctx, limits := t.Context(), newCallCounter(t, s)
	counters := testutil.Must(counter.New(s, "counters", counter.Options{}))
	values := testutil.Must(cache.New[string](s, "values", cache.Options{TTL: time.Hour}))
	locks := testutil.Must(lock.New(s, "locks", lock.Options{}))
	return func(key string) error {
		jobs := testutil.Must(queue.New[string](s, "jobs"+bollard.HashKey(key), queue.Options{}))
		err := errors.Join(limits.consume(key), testutil.ErrorOf(counters.Add(ctx, key, 1)), values.Set(ctx, key, key),
			locks.Do(ctx, key, func(context.Context, *lock.Lock) error { return nil }), testutil.ErrorOf(jobs.Enqueue(ctx, key)))
		value, _, getErr := values.Get(ctx, key)
		if err = errors.Join(err, getErr); err == nil && value != key {
			return fmt.Errorf("Get(%q) returned %q", key, value)
		}
		return errors.Join(err, values.Delete(ctx, key))
	}
}

func TestShardedEndpoint_ServesConcurrentCallersWithNoOption(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		endpoint := testserver.StartShardedEndpoint(t, testserver.Start(t, testserver.Any), testserver.LastBraces)
		callFeatures := newFeatureCaller(t, connect(t, endpoint.Addr, testTimeout))
		testutil.RunConcurrently(t, 320, func(i int) error { return callFeatures(strconv.Itoa(i)) })
	})
}

func TestShardedEndpoint_KeyWithBracesFailsNoOtherCall(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		endpoint := testserver.StartShardedEndpoint(t, testserver.Start(t, testserver.Any), testserver.LastBraces)
		callFeatures := newFeatureCaller(t, openStore(t, endpoint.URL(scheme)+"?timeout=20s"))
		testutil.RunConcurrently(t, 320, func(i int) error {
			if i%4 != 0 {
				return callFeatures(strconv.Itoa(i))
			}
			if err := callFeatures(fmt.Sprintf("/users/{%d}", i)); !errors.Is(err, bollard.ErrInvalid) {
				return err
			}
			return nil
		})
	})
}

func TestShardedPubSub_NotifiesWorkers(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		const pollInterval = 2 * time.Second
		cluster := testserver.StartShardedPubSub(t, testserver.Any)
		url, started := cluster.URL(scheme)+"&timeout=20s", make(chan error, 1)
		openQueue := func() *queue.Queue[int] {
			return testutil.Must(queue.New[int](openStore(t, url), "jobs", queue.Options{}))
		}
		startWorker(t, openQueue(), func(context.Context, *queue.Job[int]) error { started <- nil; return nil })
		testutil.WaitUntil(t, "the worker has subscribed", func() bool { return cluster.Primaries[0].Do("PUBSUB", "SHARDCHANNELS", "*{*") != "[]" })
		producer := openQueue()
		var delays []time.Duration
		for range 9 {
			time.Sleep(20 * time.Millisecond) // the worker becomes idle
			start := time.Now()
			testutil.Must(producer.Enqueue(t.Context(), 1))
			receiveResult(t, started)
			delays = append(delays, time.Since(start))
		}
		slices.Sort(delays)
		t.Logf("delays from Enqueue to the handler: %v", delays)
		if delays[len(delays)/2] > pollInterval/2 {
			t.Error("the median delay shows that the worker polled")
		}
	})
}

func TestUnsupportedServer_FailsFirstCallWithErrInvalid(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		server := testserver.Start(t, testserver.Any)
		s := connect(t, testserver.StartWithoutScriptFlags(t, server).Addr, testTimeout)
		testutil.RequireErrorContains(t, newCallCounter(t, s).consume("k"), bollard.ErrInvalid, `"#!lua" flags`, "Redis 7.0")
		testutil.RequireErrorIs(t, s.Ping(t.Context()), bollard.ErrInvalid)
		testutil.RequireEqual(t, len(server.ListKeys()), 0, "key count")
	})
}

func TestServerWithoutEval_FailsFirstCallWithErrInvalid(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any, "--rename-command", "EVAL", "DISABLED-EVAL")
		testutil.RequireErrorContains(t, openStore(t, server.URL(scheme)+"?timeout=20s").Ping(t.Context()), bollard.ErrInvalid, "lacks Lua scripts")
	})
}

func TestShardedPubSub_NotifiesLockWaiters(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		cluster := testserver.StartShardedPubSub(t, testserver.Any)
		server, ctx, url := cluster.Primaries[0], t.Context(), cluster.URL(scheme)+"&timeout=20s"
		openLocker := func() *lock.Locker { return testutil.Must(lock.New(openStore(t, url), "locks", lock.Options{})) }
		held, waiter, result := testutil.Must(openLocker().Acquire(ctx, "k")), openLocker(), make(chan error, 1)
		go func() { result <- waiter.Do(ctx, "k", func(context.Context, *lock.Lock) error { return nil }) }()
		testutil.WaitUntil(t, "the waiter has subscribed", func() bool { return server.Do("PUBSUB", "SHARDCHANNELS", "*:lock:*{*") != "[]" })
		publishCount := countCommands(server, "spublish")
		testutil.RequireNoError(t, held.Release(ctx))
		receiveResult(t, result)
		if countCommands(server, "spublish") == publishCount {
			t.Error("Release published no notification, so the waiter polled")
		}
	})
}

func TestShardedPubSub_PassesConformance(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartShardedPubSub(t, testserver.Any)
	runConformance(t, func(scheme string) string { return cluster.URL(scheme) + "&" })
}
