package robustness

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

// features holds one instance of each feature, under one name. Nothing expires for decades.
type features struct {
	limiter  *limiter.Limiter
	locker   *lock.Locker
	counter  *counter.Counter
	sequence *counter.Sequence
	cache    *cache.Cache[string]
	sessions *session.Manager[string]
	queue    *queue.Queue[string]
}

func newFeatures(s bollard.Store, name string) features {
	return features{
		testutil.Must(limiter.New(s, name, allRules...)), testutil.Must(lock.New(s, name, lock.Options{TTL: century})),
		testutil.Must(counter.New(s, name, counter.Options{})), testutil.Must(counter.NewSequence(s, name)),
		testutil.Must(cache.New[string](s, name, cache.Options{TTL: century})),
		testutil.Must(session.New[string](s, name, session.Options{IdleTimeout: century})),
		testutil.Must(queue.New[string](s, name, queue.Options{Lease: century})),
	}
}

func TestMaxMemory_RejectsWritesAndAllowsDraining(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, ctx := testserver.Start(t, testserver.Any, "--maxmemory-policy", "noeviction"), t.Context()
		smoke := smokeTest{t: t, store: openClient(t, server.URL(scheme), longTimeoutOption).Store}
		f := newFeatures(smoke.store, "full")
		held, lockErr := f.locker.TryAcquire(ctx, "k")
		token, sessionErr := f.sessions.Create(ctx, "ann", "data")
		const jobCount = 300
		testutil.RequireNoError(t, errors.Join(lockErr, sessionErr, testutil.ErrorOf(f.sessions.Create(ctx, "bob", "data")), testutil.ErrorOf(f.limiter.Allow(ctx, "k")),
			testutil.ErrorOf(f.counter.Add(ctx, "k", 1)), f.cache.Set(ctx, "a", "v", cache.Tags("tag")), f.cache.Set(ctx, "b", "v"),
			f.cache.Set(ctx, "c", "v"), testutil.ErrorOf(f.queue.EnqueueMany(ctx, make([]string, jobCount)))))

		server.Do("CONFIG", "SET", "maxmemory", "1")
		before := dumpKeys(t, server)
		for name, err := range map[string]error{
			"Allow": testutil.ErrorOf(f.limiter.Allow(ctx, "k")), "TryAcquire": testutil.ErrorOf(f.locker.TryAcquire(ctx, "new")),
			"Add": testutil.ErrorOf(f.counter.Add(ctx, "k", 1)), "Next": testutil.ErrorOf(f.sequence.Next(ctx, "k")),
			"Set": f.cache.Set(ctx, "new", "v"), "Create": testutil.ErrorOf(f.sessions.Create(ctx, "ann", "data")),
			"Enqueue": testutil.ErrorOf(f.queue.Enqueue(ctx, "new")), "EnqueueMany": testutil.ErrorOf(f.queue.EnqueueMany(ctx, []string{"a", "b"})),
		} {
			if !errors.Is(err, bollard.ErrFull) || !isOutageError(err) || !strings.Contains(err.Error(), "out of memory") {
				t.Errorf("%s: actual %v, expected ErrFull", name, err)
			}
		}
		before.assertEqual(t, dumpKeys(t, server))

		smoke.runStep("Reset", func() error { return f.limiter.Reset(ctx, "k") })
		smoke.runStep("Extend", func() error { return held.Extend(ctx, day) })
		smoke.runStep("Release", func() error { return held.Release(ctx) })
		requireStepResult(smoke, "GetAndReset", 1, func() (int64, error) { return f.counter.GetAndReset(ctx, "k") })
		requireStepResult(smoke, "Get", "v", func() (string, error) { v, _, err := f.cache.Get(ctx, "a"); return v, err })
		smoke.runStep("Invalidate", func() error { return f.cache.Invalidate(ctx, "tag") })
		smoke.runStep("Delete", func() error { return f.cache.Delete(ctx, "b") })
		requireStepResult(smoke, "DeleteMatching", 1, func() (int, error) { return f.cache.DeleteMatching(ctx, "*") })
		smoke.runStep("Get a session", func() error { return testutil.ErrorOf(f.sessions.Get(ctx, token)) })
		smoke.runStep("log out", func() error { return errors.Join(f.sessions.Delete(ctx, token), f.sessions.RevokeAll(ctx, "bob")) })
		stop := startWorker(t, f.queue, func(*queue.Job[string]) {})
		defer stop()
		waitUntilRecovered(t, "the queue is drained", func() bool {
			stats, err := f.queue.Stats(ctx)
			testutil.RequireNoError(t, err)
			return stats == queue.Stats{Completed: jobCount}
		})
		stop()
		smoke.runStep("Clear", func() error { return f.queue.Clear(ctx) })
		remainingKeys := slices.DeleteFunc(server.ListKeys(), func(key string) bool { // these expire
			return strings.HasPrefix(key, "bollard:worker-metrics:") || strings.Contains(key, "/receipt=")
		})
		if len(remainingKeys) != 1 || !strings.HasPrefix(remainingKeys[0], "bollard:lock:") {
			t.Errorf("actual %q, expected only the hash that keeps the last fence", remainingKeys)
		}
	})
}

func TestEviction_KeepsDurableStateAndRevocations(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server, ctx := testserver.Start(t, testserver.Any, "--maxmemory-policy", "volatile-lru"), t.Context()
		smoke := smokeTest{t: t, store: openClient(t, server.URL(scheme), longTimeoutOption).Store}
		f := newFeatures(smoke.store, "evicting")
		const keyCount = 50
		var locks []*lock.Lock
		var revoked []string
		for i := range keyCount {
			key := strconv.Itoa(i)
			held, lockErr := f.locker.TryAcquire(ctx, key)
			token, sessionErr := f.sessions.Create(ctx, key, "data")
			testutil.RequireNoError(t, errors.Join(lockErr, sessionErr, testutil.ErrorOf(f.queue.Enqueue(ctx, key)), testutil.ErrorOf(f.sequence.Next(ctx, "k")),
				f.sessions.RevokeAll(ctx, key), f.cache.Set(ctx, key, "stale", cache.Tags("tag"))))
			locks, revoked = append(locks, held), append(revoked, token)
		}
		running, err := f.queue.Claim(ctx, 10)
		testutil.RequireNoError(t, errors.Join(err, f.cache.Invalidate(ctx, "tag")))

		server.Do("CONFIG", "SET", "maxmemory", strconv.Itoa(testutil.Must(strconv.Atoi(server.GetInfoField("used_memory")))+1<<20))
		for i := range 500 {
			if err := f.cache.Set(ctx, "filler"+strconv.Itoa(i), largeValue, cache.Tags("tag")); !errors.Is(err, bollard.ErrFull) {
				testutil.RequireNoError(t, err)
			}
			requireStepResult(smoke, "an invalidated entry", "", func() (string, error) { v, _, err := f.cache.Get(ctx, strconv.Itoa(i/10)); return v, err })
		}
		if evicted := testutil.Must(strconv.Atoi(server.GetInfoField("evicted_keys"))); evicted < 100 {
			t.Fatalf("only %d keys were evicted", evicted)
		}
		for i, held := range locks {
			testutil.RequireNoError(t, held.Release(ctx))
			requireStepResult(smoke, "a revoked session", true, func() (bool, error) {
				return matchError(testutil.ErrorOf(f.sessions.Get(ctx, revoked[i])), bollard.ErrNotFound)
			})
		}
		for _, job := range running {
			testutil.RequireNoError(t, job.Complete(ctx))
		}
		requireStepResult(smoke, "Current", keyCount, func() (int64, error) { return f.sequence.Current(ctx, "k") })
		requireStepResult(smoke, "Claim", keyCount-10, func() (int, error) { return getLength(f.queue.Claim(ctx, keyCount)) })
	})
}
