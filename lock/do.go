package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Do waits as [Locker.Acquire] does, and then runs fn while it renews the lease.
//
// fn's context is canceled when ctx is, or before the lease can expire. The lease is
// renewed until fn returns or panics, and then released. Do returns fn's error. If the
// lease was lost meanwhile, the error also matches [ErrNotHeld], even if fn returned
// nil. A failed release is retried in the background and not reported.
func (l *Locker) Do(ctx context.Context, key string, fn func(context.Context, *Lock) error, opts ...Option) error {
	return l.do(ctx, "lock.Do", key, fn, opts, true)
}

// TryDo is Do without waiting: if key is locked it fails with [ErrLocked], and fn does
// not run.
func (l *Locker) TryDo(ctx context.Context, key string, fn func(context.Context, *Lock) error, opts ...Option) error {
	return l.do(ctx, "lock.TryDo", key, fn, opts, false)
}

func (l *Locker) do(ctx context.Context, op, key string, fn func(context.Context, *Lock) error, opts []Option, shouldWait bool) error {
	if fn == nil {
		return l.wrapError(op, key, errs.Invalidf("fn is nil"))
	}
	k, err := l.acquire(ctx, op, key, opts, shouldWait)
	if err != nil {
		return err
	}
	return k.runAndRelease(ctx, op, fn)
}

// maxDoAllKeys is the maximum number of keys in one DoAll.
const maxDoAllKeys = 1000

// DoAll is [Locker.Do] for up to 1,000 keys. It acquires them in sorted order, so calls
// that name the same keys in any order cannot deadlock, and it renews the leases that it
// holds while it waits for the next. [MaxWait] bounds the total wait.
//
// fn's slice is indexed like keys; duplicate keys share one Lock. fn's context is
// canceled if any lease is lost. On failure, every lease is released.
func (l *Locker) DoAll(ctx context.Context, keys []string, fn func(context.Context, []*Lock) error, opts ...Option) error {
	const op = "lock.DoAll"
	options, err := l.options.resolve(opts, true)
	switch {
	case fn == nil:
		err = errs.Invalidf("fn is nil")
	case len(keys) > maxDoAllKeys:
		err = errs.Invalidf("keys has %d items; the maximum is %d", len(keys), maxDoAllKeys)
	}
	if err = cmp.Or(err, validate.Keys("keys", keys)); err != nil {
		return l.wrapError(op, "", err)
	}
	sortedKeys := slices.Compact(slices.Sorted(slices.Values(keys)))
	locksByKey := make(map[string]*Lock, len(sortedKeys))

	// Each lock is acquired under the context of the previous one, so the last context
	// is canceled when any lease is lost.
	var acquireNext func(context.Context) error
	acquireNext = func(ctx context.Context) error {
		if len(locksByKey) == len(sortedKeys) {
			locks := make([]*Lock, len(keys))
			for i, key := range keys {
				locks[i] = locksByKey[key]
			}
			return fn(ctx, locks)
		}
		k, err := l.acquireValidated(ctx, op, sortedKeys[len(locksByKey)], options)
		if err != nil {
			return err
		}
		locksByKey[k.key] = k
		return k.runAndRelease(ctx, op, func(ctx context.Context, _ *Lock) error { return acquireNext(ctx) })
	}
	return acquireNext(ctx)
}

// runAndRelease runs fn while it renews the lease, and then releases it.
func (k *Lock) runAndRelease(ctx context.Context, op string, fn func(context.Context, *Lock) error) (err error) {
	k.parent = ctx
	workCtx := k.Context()
	stop := k.lease.StartRenewal(ctx, k.ttl, func(ctx context.Context) {
		_ = k.extend(ctx, k.ttl) // a failure surfaces when the lease expires
	})
	defer func() {
		stop()
		if k.releaseAfterWork(ctx, workCtx) {
			return
		}
		if err == nil {
			err = k.locker.wrapError(op, k.key, errLost)
		} else {
			err = k.locker.wrapError(op, k.key, fmt.Errorf("%w; the function returned: %w", errLost, err))
		}
	}()
	return fn(workCtx, k)
}

// releaseAfterWork releases the lock, and reports whether it was held throughout the work.
func (k *Lock) releaseAfterWork(ctx, workCtx context.Context) bool {
	// The loss of an outer Do's lease cancels workCtx with the same cause.
	interrupted := ctx.Err() == nil && errors.Is(context.Cause(workCtx), errLost)
	if k.isReleasedInTime.Load() { // the function released it
		return !interrupted
	}
	if k.lease.GetRemaining() == 0 {
		k.lease.Cancel(errLost)
		k.cleanUp(ctx)
		return false
	}
	return !errors.Is(k.release(context.WithoutCancel(ctx)), ErrNotHeld) && !interrupted
}
