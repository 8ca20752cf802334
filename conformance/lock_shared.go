package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

var lockSharedCases = []testCase{
	{"readers hold a key together, each with its own lease, and never with a writer", func(e *env) {
		l := e.newLocker(1)
		first, second := testutil.Must(l.TryAcquire(e.ctx, "k", lock.Shared())), testutil.Must(l.TryAcquire(e.ctx, "k", lock.Shared()))
		requireEqual(e, "the fence increased", second.Fence() > first.Fence(), true)
		requireEqual(e, "Shared", testutil.Must(l.ListHolders(e.ctx, "k"))[1].Shared, true)
		for _, reader := range []*lock.Lock{first, second} {
			e.requireErrorIs(testutil.ErrorOf(e.newLocker(5).TryAcquire(e.ctx, "k")), lock.ErrLocked)
			e.requireNoError(reader.Extend(e.ctx, 2*time.Hour))
			e.requireNoError(reader.Release(e.ctx))
		}
		e.acquireLock(l, "k")
		e.requireErrorIs(testutil.ErrorOf(l.TryAcquire(e.ctx, "k", lock.Shared())), lock.ErrLocked)
	}},

	{"a waiting writer blocks later readers, and adjacent readers enter together", func(e *env) {
		var requests []bollard.LeaseRequest
		for i, isShared := range []bool{true, false, true, true, false, true} {
			r := e.newLeaseRequest(byte(i+1), time.Hour, time.Hour)
			r.Shared = isShared
			e.acquireLease(r, i == 0)
			requests = append(requests, r)
		}
		for _, holderCount := range []int{1, 1, 2, 1, 1} {
			for i, r := range requests {
				e.acquireLease(r, i < holderCount)
			}
			for _, r := range requests[:holderCount] {
				e.requireNoError(testutil.ErrorOf(e.store.LeaseRelease(e.ctx, r)))
			}
			requests = requests[holderCount:]
		}
	}},

	{"a nested reader fails at once instead of waiting behind a writer", func(e *env) {
		l := e.newLocker(1)
		var waitForGrant func() (*lock.Lock, error)
		e.requireNoError(l.Do(e.ctx, "k", func(ctx context.Context, _ *lock.Lock) error {
			waitForGrant = e.enqueueWaiter(e.ctx, 1)
			_, err := l.Acquire(ctx, "k", lock.Shared(), lockMaxWait)
			e.requireErrorIs(err, lock.ErrLocked)
			requireEqual(e, "it waited until MaxWait", errors.Is(err, context.DeadlineExceeded), false)
			return nil
		}, lock.Shared()))
		e.requireNoError(testutil.ErrorOf(waitForGrant()))
	}},

	{"upgrading a read lock, or Shared on a semaphore, is ErrInvalid", func(e *env) {
		l := e.newLocker(1)
		e.requireErrorIs(testutil.ErrorOf(e.newLocker(2).TryAcquire(e.ctx, "k", lock.Shared())), bollard.ErrInvalid)
		e.requireNoError(l.Do(e.ctx, "k", func(ctx context.Context, _ *lock.Lock) error {
			e.requireErrorIs(testutil.ErrorOf(l.Acquire(ctx, "k", lockMaxWait)), bollard.ErrInvalid)
			frameworkCtx := struct{ context.Context }{ctx}
			e.requireErrorIs(testutil.ErrorOf(l.Acquire(frameworkCtx, "k", lockMaxWait)), bollard.ErrInvalid)
			return testutil.ErrorOf(l.Acquire(ctx, "k", lock.Shared(), lockMaxWait))
		}, lock.Shared()))
	}},
}
