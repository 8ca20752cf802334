package lock_test

import (
	"context"
	"flag"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
)

var semaphoreHoldTime = flag.Duration("semaphore-hold", 0, "how long 10,000 holders keep a semaphore; 0 skips that test")

func TestRecord_UsesFormat2OnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Start(t, testserver.Any), t.Context()
	s := openStore(t, server.URL("redis"))
	hash := bollard.Keys{}.PartitionPart(bollard.KindLock, "n", bollard.Key{Kind: bollard.KindLock, ID: "k"}.Partition(), "leases")
	requireFormat := func(expected byte) {
		t.Helper()
		testutil.RequireEqual(t, server.Do("HGET", hash, "kk")[0], expected, "the format")
	}

	mutex := newLocker(s, longTTLOptions)
	writer := testutil.Must(mutex.Acquire(ctx, "k", lock.Label("writer")))
	requireFormat(1)
	reader := bollard.LeaseRequest{
		Key: bollard.Key{Kind: bollard.KindLock, Name: "n", ID: "k"}, Token: bollard.LeaseToken{1}, Shared: true, TTL: time.Hour, HeartbeatInterval: time.Hour,
	}
	testutil.Must(s.LeaseAcquire(ctx, reader))
	requireFormat(2)
	testutil.Must(s.LeaseRelease(ctx, reader))
	requireFormat(1)
	testutil.RequireNoError(t, writer.Release(ctx))

	semaphore, locks := newLocker(s, lock.Options{TTL: time.Hour, Permits: 1000}), make([]*lock.Lock, 256)
	runInParallel(t, len(locks), func(i int) (err error) {
		locks[i], err = semaphore.TryAcquire(ctx, "k")
		return err
	})
	requireFormat(1)
	locks = append(locks, testutil.Must(semaphore.TryAcquire(ctx, "k")))
	requireFormat(2)
	runInParallel(t, len(locks), func(i int) error { return locks[i].Release(ctx) })
	testutil.RequireEqual(t, server.Do("HLEN", hash), "1", "the field count")
}

func TestListKeys_ReadsEveryPage(t *testing.T) {
	t.Parallel()
	const heldCount = 4000
	l := newLocker(openStore(t, testserver.Start(t, testserver.Any).URL("valkey")), longTTLOptions)
	runInParallel(t, heldCount, func(i int) error { return testutil.ErrorOf(l.TryAcquire(t.Context(), strconv.Itoa(i))) })
	testutil.RequireEqual(t, len(testutil.Must(l.ListKeys(t.Context()))), heldCount)
}

func TestSemaphore_KeepsTenThousandLeases(t *testing.T) {
	if *semaphoreHoldTime == 0 {
		t.Skip("set -semaphore-hold, for example to 22s")
	}
	const permits = 10_000
	l := newLocker(openStore(t, testserver.Start(t, testserver.Any).URL("redis")), lock.Options{Permits: permits})
	var pendingGrants sync.WaitGroup
	pendingGrants.Add(permits)
	testutil.RunConcurrently(t, permits, func(int) error {
		markGranted := sync.OnceFunc(pendingGrants.Done)
		defer markGranted()
		return l.Do(t.Context(), "k", func(ctx context.Context, k *lock.Lock) error {
			markGranted()
			pendingGrants.Wait()
			return newSleepFunc(*semaphoreHoldTime)(ctx, k)
		})
	})
}

// lostReplyStore loses the reply of every LeaseForceRelease.
type lostReplyStore struct {
	bollard.Store
	callCount int
}

func (s *lostReplyStore) LeaseForceRelease(context.Context, bollard.LeaseForceReleaseRequest) (int, error) {
	s.callCount++
	return 0, bollard.ErrOutcomeUnknown
}

func TestForceRelease_IsNeverResent(t *testing.T) {
	t.Parallel()
	s := &lostReplyStore{Store: memory.New(memory.Options{})}
	defer s.Close()
	l := newLocker(testutil.Must(policy.WithRetry(s, policy.Retry{})), lock.Options{})
	testutil.RequireErrorIs(t, testutil.ErrorOf(l.ForceRelease(t.Context(), "k")), bollard.ErrOutcomeUnknown)
	testutil.RequireEqual(t, s.callCount, 1, "the call count")
}
