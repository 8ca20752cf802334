package conformance

import (
	"context"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

// lockWaitQueueCases are about waiters.
var lockWaitQueueCases = []testCase{
	{"releases notify waiters in FIFO order", func(e *env) {
		k := e.acquireLock(e.newLocker(1), "k")
		var waiters []func() (*lock.Lock, error)
		for range 6 {
			waiters = append(waiters, e.enqueueWaiter(e.ctx, 1))
		}
		for _, waitForGrant := range waiters {
			e.requireNoError(k.Release(e.ctx))
			var err error
			k, err = waitForGrant()
			e.requireNoError(err)
		}
	}},

	{"TryAcquire never overtakes a waiter", func(e *env) {
		l, waiter := e.newLocker(1), e.newLeaseRequest(1, time.Hour, time.Hour)
		k := e.acquireLock(l, "k")
		e.requireJustUnder("RetryAfter", e.acquireLease(waiter, false).RetryAfter, time.Hour)
		e.requireNoError(k.Release(e.ctx))
		e.requireErrorIs(testutil.ErrorOf(l.TryAcquire(e.ctx, "k")), lock.ErrLocked)
		e.requireLocked(l, "k", true)
		e.acquireLease(waiter, true)
	}},

	{"an interrupted wait matches both ErrLocked and the context's error, and leaves the wait queue", func(e *env) {
		l := e.newLocker(1)
		k := e.acquireLock(l, "k")
		e.requireErrorIs(testutil.ErrorOf(l.Acquire(e.ctx, "k", lock.MaxWait(time.Millisecond))), lock.ErrLocked, context.DeadlineExceeded)
		ctx, cancel := context.WithCancel(e.ctx)
		first, canceled, last := e.enqueueWaiter(e.ctx, 1), e.enqueueWaiter(ctx, 1), e.enqueueWaiter(e.ctx, 1)
		cancel()
		e.requireErrorIs(testutil.ErrorOf(canceled()), lock.ErrLocked, context.Canceled)
		for _, waitForGrant := range []func() (*lock.Lock, error){first, last} {
			e.requireNoError(k.Release(e.ctx))
			var err error
			k, err = waitForGrant()
			e.requireNoError(err)
		}
	}},

	{"a crashed waiter delays the next only until its entry expires", func(e *env) {
		k := e.acquireLock(e.newLocker(1), "k")
		e.acquireLease(e.newLeaseRequest(1, time.Hour, 10*time.Millisecond), false)
		waitForGrant := e.enqueueWaiter(e.ctx, 1)
		e.requireNoError(k.Release(e.ctx))
		e.requireNoError(testutil.ErrorOf(waitForGrant()))
	}},

	{"a waiter wakes at the expiry of a lease granted after its last request", func(e *env) {
		k, shortLease := e.acquireLock(e.newLocker(1), "k"), e.newLeaseRequest(1, 10*time.Millisecond, time.Hour)
		e.acquireLease(shortLease, false)
		waitForGrant := e.enqueueWaiter(e.ctx, 1)
		e.requireNoError(k.Release(e.ctx))
		e.acquireLease(shortLease, true)
		e.requireNoError(testutil.ErrorOf(waitForGrant()))
	}},

	{"each free permit goes to a waiter, even if the one before is slow to claim its own", func(e *env) {
		l, slow := e.newLocker(2), e.newLeaseRequest(1, time.Hour, time.Hour)
		a, b := e.acquireLock(l, "k"), e.acquireLock(l, "k")
		slow.Permits = 2
		e.acquireLease(slow, false)
		waitForGrant := e.enqueueWaiter(e.ctx, 2)
		e.requireNoError(a.Release(e.ctx))
		e.requireNoError(b.Release(e.ctx))
		e.requireNoError(testutil.ErrorOf(waitForGrant()))
		e.requireErrorIs(testutil.ErrorOf(l.TryAcquire(e.ctx, "k")), lock.ErrLocked)
		e.acquireLease(slow, true)
	}},
}
