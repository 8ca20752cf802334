package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

var lockDoAllCases = []testCase{
	{"DoAll does not deadlock on keys in any order, and indexes locks like keys", func(e *env) {
		l := e.newLocker(1)
		var holderCount atomic.Int64
		testutil.RunConcurrently(e, 12, func(i int) error {
			keys := [][]string{{"a", "b", "c"}, {"c", "b", "a"}, {"b", "c", "b"}}[i%3]
			return l.DoAll(e.ctx, keys, func(ctx context.Context, locks []*lock.Lock) error {
				defer holderCount.Add(-1)
				hasKey := func(k *lock.Lock, key string) bool { return k.Key() == key }
				if n := holderCount.Add(1); n != 1 || !slices.EqualFunc(locks, keys, hasKey) {
					return fmt.Errorf("%d holders, and locks %v for keys %q", n, locks, keys)
				}
				return testutil.ErrorOf(l.IsLocked(ctx, "b"))
			}, lockMaxWait)
		})
	}},

	{"a failed DoAll holds nothing", func(e *env) {
		l := e.newLocker(1)
		e.acquireLock(l, "b")
		fail := func(context.Context, []*lock.Lock) error { return errors.New("fn ran") }
		e.requireErrorIs(l.DoAll(e.ctx, []string{"c", "b", "a"}, fail, lock.MaxWait(time.Millisecond)), lock.ErrLocked, context.DeadlineExceeded)
		e.requireErrorIs(l.DoAll(e.ctx, []string{"a", ""}, fail), bollard.ErrInvalid)
		e.requireErrorIs(l.DoAll(e.ctx, slices.Repeat([]string{"a"}, 1001), fail), bollard.ErrInvalid)
		e.requireErrorIs(l.DoAll(e.ctx, []string{"a"}, nil), bollard.ErrInvalid)
		e.requireLocked(l, "a", false)
		e.requireLocked(l, "c", false)
	}},

	{"waiting for a mutex under its own context is ErrInvalid", func(e *env) {
		l := e.newLocker(1)
		e.requireNoError(l.DoAll(e.ctx, []string{"a", "b"}, func(ctx context.Context, _ []*lock.Lock) error {
			derived, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			e.requireErrorIs(testutil.ErrorOf(l.Acquire(ctx, "b", lockMaxWait)), bollard.ErrInvalid)
			e.requireErrorIs(testutil.ErrorOf(e.newLocker(1).Acquire(derived, "a", lockMaxWait)), bollard.ErrInvalid)
			e.requireErrorIs(testutil.ErrorOf(l.TryAcquire(ctx, "a")), lock.ErrLocked)

			detached, cancelDetached := context.WithCancel(context.WithoutCancel(ctx))
			defer cancelDetached()
			e.requireErrorIs(testutil.ErrorOf(l.Acquire(detached, "a", lock.MaxWait(time.Millisecond))), lock.ErrLocked)
			e.requireNoError(testutil.ErrorOf(e.newLocker(2).Acquire(ctx, "a", lockMaxWait)))
			return testutil.ErrorOf(l.Acquire(ctx, "other", lockMaxWait))
		}))
	}},
}
