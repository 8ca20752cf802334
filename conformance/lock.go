package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

var lockCases = slices.Concat(lockLeaseCases, lockWaitQueueCases, lockDoAllCases, lockAdminCases, lockSharedCases)

var lockLeaseCases = []testCase{
	{"a key has one holder until it is released", func(e *env) {
		l := e.newLocker(1)
		e.requireLocked(l, "k", false)
		k := e.acquireLock(l, "k")
		e.requireLocked(l, "k", true)
		e.requireErrorIs(testutil.ErrorOf(l.TryAcquire(e.ctx, "k")), lock.ErrLocked)
		e.requireNoError(k.Context().Err())
		e.requireNoError(k.Release(e.ctx))
		requireEqual(e, "the context's cause is ErrNotHeld", errors.Is(context.Cause(k.Context()), lock.ErrNotHeld), true)
		e.requireLocked(l, "k", false)
		e.requireErrorIs(k.Release(e.ctx), lock.ErrNotHeld)
		e.requireErrorIs(k.Extend(e.ctx, time.Hour), lock.ErrNotHeld)
	}},

	{"a holder whose lease expired cannot affect the next", func(e *env) {
		l, stale := e.newLocker(1), e.newLeaseRequest(1, 5*time.Millisecond, 0)
		fence := e.acquireLease(stale, true).Fence
		k, err := l.Acquire(e.ctx, "k", lockMaxWait)
		e.requireNoError(err)
		requireEqual(e, "the fence increased", k.Fence() > fence, true)
		for _, call := range []func(context.Context, bollard.LeaseRequest) (bollard.LeaseReply, error){
			e.store.LeaseExtend, e.store.LeaseRelease,
		} {
			reply, err := call(e.ctx, stale)
			e.requireNoError(err)
			requireEqual(e, "Held", reply.Held, false)
		}
		e.requireNoError(k.Release(e.ctx))
	}},

	{"Extend lengthens a lease, and never shortens one", func(e *env) {
		r := e.newLeaseRequest(1, time.Hour, 0)
		e.acquireLease(r, true)
		for _, r.TTL = range []time.Duration{2 * time.Hour, time.Millisecond} {
			reply, err := e.store.LeaseExtend(e.ctx, r)
			e.requireNoError(err)
			e.requireJustUnder("TTL", reply.TTL, 2*time.Hour)
		}
	}},

	{"a token works in another locker, and only for its key", func(e *env) {
		k, l := e.acquireLock(e.newLocker(1), "k"), e.newLocker(1)
		e.requireErrorIs(testutil.ErrorOf(l.Resume(e.ctx, "other", k.Token())), lock.ErrNotHeld)
		resumed, err := l.Resume(e.ctx, "k", k.Token())
		e.requireNoError(err)
		requireEqual(e, "Fence", resumed.Fence(), k.Fence())
		e.requireNoError(resumed.Extend(e.ctx, 2*time.Hour))
		e.requireNoError(resumed.Release(e.ctx))
		e.requireErrorIs(k.Extend(e.ctx, time.Hour), lock.ErrNotHeld)
		requireEqual(e, "the context's error", k.Context().Err(), context.Canceled)
		e.requireErrorIs(testutil.ErrorOf(l.Resume(e.ctx, "k", k.Token())), lock.ErrNotHeld)
	}},

	{"a retried acquire finds its own lease, and one after its cleanup is ignored", func(e *env) {
		r := e.newLeaseRequest(1, time.Hour, time.Hour)
		requireEqual(e, "Fence", e.acquireLease(r, true).Fence, e.acquireLease(r, true).Fence)
		r.RevokeToken = true
		e.requireNoError(testutil.ErrorOf(e.store.LeaseRelease(e.ctx, r)))
		e.acquireLease(r, false)
		e.requireLocked(e.newLocker(1), "k", false)
	}},

	{"an extension can revoke a token, and keeps its lease", func(e *env) {
		r := e.newLeaseRequest(1, time.Hour, time.Hour)
		fence, revoking := e.acquireLease(r, true).Fence, r
		revoking.RevokeToken = true
		e.requireNoError(testutil.ErrorOf(e.store.LeaseExtend(e.ctx, revoking)))
		requireEqual(e, "Fence", e.acquireLease(r, true).Fence, fence)
		e.requireNoError(testutil.ErrorOf(e.store.LeaseRelease(e.ctx, r)))
		e.acquireLease(r, false)
		e.requireLocked(e.newLocker(1), "k", false)
	}},

	{"a semaphore has as many holders as permits", func(e *env) {
		l := e.newLocker(3)
		first := e.acquireLock(l, "k")
		e.requireLocked(l, "k", false)
		requireEqual(e, "further grants", testutil.CountSuccesses(e, 20, lock.ErrLocked, func() error { return testutil.ErrorOf(l.TryAcquire(e.ctx, "k")) }), 2)
		e.requireLocked(l, "k", true)
		e.requireNoError(first.Release(e.ctx))
		e.acquireLock(l, "k")
		e.requireLocked(l, "k", true)
	}},

	{"contenders never exceed the permits, and fences increase", func(e *env) {
		for _, permits := range []int{1, 3} {
			l := e.newLocker(permits)
			var holderCount, fence atomic.Int64
			testutil.RunConcurrently(e, 30, func(int) error {
				return l.Do(e.ctx, "k", func(ctx context.Context, k *lock.Lock) error {
					defer holderCount.Add(-1)
					if n, last := holderCount.Add(1), fence.Swap(k.Fence()); n > int64(permits) || permits == 1 && last >= k.Fence() {
						return fmt.Errorf("%d holders; fence %d after %d", n, k.Fence(), last)
					}
					return testutil.ErrorOf(l.IsLocked(ctx, "k"))
				}, lockMaxWait)
			})
			e.requireLocked(e.newLocker(1), "k", false)
		}
	}},

	{"Do releases on an error, a cancellation and a panic", func(e *env) {
		l, failure := e.newLocker(1), errors.New("failure")
		requireEqual(e, "the error", l.Do(e.ctx, "k", func(context.Context, *lock.Lock) error { return failure }), failure)
		ctx, cancel := context.WithCancel(e.ctx)
		defer cancel()
		requireEqual(e, "the error", l.TryDo(ctx, "k", func(ctx context.Context, _ *lock.Lock) error {
			cancel()
			e.requireErrorIs(l.TryDo(e.ctx, "k", func(context.Context, *lock.Lock) error { return nil }), lock.ErrLocked)
			return ctx.Err()
		}), context.Canceled)
		defer func() {
			requireEqual(e, "the panic", recover(), any(failure))
			e.requireLocked(l, "k", false)
		}()
		e.requireNoError(l.TryDo(e.ctx, "k", func(context.Context, *lock.Lock) error { panic(failure) }))
	}},

	{"Do reports a lease that another locker released", func(e *env) {
		l := e.newLocker(1)
		e.requireErrorIs(l.Do(e.ctx, "k", func(ctx context.Context, k *lock.Lock) error {
			other, err := l.Resume(ctx, "k", k.Token())
			e.requireNoError(err)
			return other.Release(ctx)
		}), lock.ErrNotHeld)
	}},

	{"names and keys hold any bytes and share no state", func(e *env) {
		l := e.newLocker(1)
		for _, text := range append(slices.Clone(specialStrings), strings.Repeat("k", 8192)) {
			e.acquireLock(l, text)
			named, err := lock.New(e.store, e.name+text[:min(len(text), 200)], lock.Options{TTL: time.Hour})
			e.requireNoError(err)
			e.requireNoError(e.acquireLock(named, text).Release(e.ctx))
			e.requireLocked(l, text, true)
		}
	}},

	{"bad input is ErrInvalid", func(e *env) {
		l := e.newLocker(1)
		for _, o := range []lock.Options{{TTL: -1}, {Permits: -1}, {Permits: 10_001}, {CheckIn: -1}, {Replicas: -1}, {ReplicaTimeout: -1}} {
			e.requireErrorIs(testutil.ErrorOf(lock.New(e.store, e.name, o)), bollard.ErrInvalid)
		}
		for _, err := range []error{
			testutil.ErrorOf(l.TryAcquire(e.ctx, "")), testutil.ErrorOf(l.Acquire(e.ctx, "k", lock.TTL(0))), testutil.ErrorOf(l.Acquire(e.ctx, "k", lock.MaxWait(-1))),
			testutil.ErrorOf(l.IsLocked(e.ctx, strings.Repeat("k", 8193))), testutil.ErrorOf(l.Resume(e.ctx, "k", "token")), l.Do(e.ctx, "k", nil),
			e.acquireLock(l, "k").Extend(e.ctx, 0),
		} {
			e.requireErrorIs(err, bollard.ErrInvalid)
		}
	}},
}
