package conformance

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

var lockAdminCases = []testCase{
	{"holders are listed in grant order and waiters in FIFO order, with their labels", func(e *env) {
		l := e.newLocker(2)
		first, second := testutil.Must(l.TryAcquire(e.ctx, "k", lock.Label("web-1\x00"))), e.acquireLock(l, "k")
		for i, label := range []string{"b", "", "a"} {
			r := e.newLeaseRequest(byte(i+1), time.Hour, time.Hour)
			r.Label = label
			e.acquireLease(r, false)
		}
		holders := testutil.Must(l.ListHolders(e.ctx, "k"))
		requireEqual(e, "the holder count", len(holders), 2)
		e.requireJustUnder("TTL", holders[0].TTL, time.Hour)
		requireEqual(e, "the first holder", holders[0], lock.Holder{Label: "web-1\x00", Fence: first.Fence(), TTL: holders[0].TTL})
		requireEqual(e, "the second holder", holders[1], lock.Holder{Fence: second.Fence(), TTL: holders[1].TTL})
		requireEqual(e, "the waiters", fmt.Sprint(testutil.Must(l.ListWaiters(e.ctx, "k"))), "[{b false} { false} {a false}]")
		requireEqual(e, "the holder count of a free key", len(testutil.Must(l.ListHolders(e.ctx, "free"))), 0)
		e.requireErrorIs(testutil.ErrorOf(l.TryAcquire(e.ctx, "free", lock.Label(strings.Repeat("x", 257)))), bollard.ErrInvalid)
	}},

	{"ListKeys returns the held keys of its own name, sorted", func(e *env) {
		l := e.newLocker(1)
		for _, key := range []string{"c", "a", "b"} {
			e.acquireLock(l, key)
		}
		e.requireNoError(e.acquireLock(l, "released").Release(e.ctx))
		e.acquireLock(testutil.Must(lock.New(e.store, e.name+"x", lock.Options{})), "other")
		requireEqual(e, "the keys", strings.Join(testutil.Must(l.ListKeys(e.ctx)), ","), "a,b,c")
	}},

	{"ForceRelease grants the key to the next waiter, with a greater fence", func(e *env) {
		l := e.newLocker(1)
		requireEqual(e, "the count on a free key", testutil.Must(l.ForceRelease(e.ctx, "k")), 0)
		e.requireErrorIs(l.Do(e.ctx, "k", func(ctx context.Context, forced *lock.Lock) error {
			waitForGrant := e.enqueueWaiter(e.ctx, 1)
			requireEqual(e, "the count", testutil.Must(l.ForceRelease(ctx, "k")), 1)
			requireEqual(e, "the fence increased", testutil.Must(waitForGrant()).Fence() > forced.Fence(), true)
			return nil
		}), lock.ErrNotHeld)
		e.requireLocked(l, "k", true)
		e.requireErrorIs(testutil.ErrorOf(l.ForceRelease(e.ctx, "")), bollard.ErrInvalid)
	}},

	{"a semaphore of over 256 holders keeps each lease", func(e *env) {
		const permits = 300
		l, locks := e.newLocker(permits), make([]*lock.Lock, permits)
		testutil.RunConcurrently(e, permits, func(i int) (err error) {
			locks[i], err = l.TryAcquire(e.ctx, "k")
			return err
		})
		waitForGrant := e.enqueueWaiter(e.ctx, permits)
		e.requireNoError(locks[0].Release(e.ctx))
		locks[0] = testutil.Must(waitForGrant())
		testutil.RunConcurrently(e, permits, func(i int) error { return locks[i].Extend(e.ctx, 2*time.Hour) })
		requireEqual(e, "the holder count", len(testutil.Must(l.ListHolders(e.ctx, "k"))), permits)
		requireEqual(e, "the released count", testutil.Must(l.ForceRelease(e.ctx, "k")), permits)
		e.requireLocked(e.newLocker(1), "k", false)
	}},
}
