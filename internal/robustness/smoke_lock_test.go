package robustness

import (
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func init() { registerSmokeSteps(smokeTest.runLockSteps) }

func (smoke smokeTest) runLockSteps(ctx context.Context) {
	l, key := testutil.Must(lock.New(smoke.store, "smoke", lock.Options{TTL: day, CheckIn: 10 * time.Second})), smoke.key
	var held *lock.Lock
	smoke.runStep("TryAcquire", func() (err error) { held, err = l.TryAcquire(ctx, key); return err })
	requireStepResult(smoke, "TryAcquire when held", true, func() (bool, error) { return matchError(testutil.ErrorOf(l.TryAcquire(ctx, key)), lock.ErrLocked) })
	smoke.runStep("Extend", func() error { return held.Extend(ctx, 2*day) })
	smoke.runStep("Resume", func() error { return testutil.ErrorOf(l.Resume(ctx, key, held.Token())) })
	requireStepResult(smoke, "IsLocked", true, func() (bool, error) { return l.IsLocked(ctx, key) })
	smoke.runStep("Release to a waiter", func() error {
		spy, done := newWatchSpy(smoke.store), make(chan error, 1)
		waiter := testutil.Must(lock.New(spy, "smoke", lock.Options{TTL: day, CheckIn: 10 * time.Second}))
		go func() { done <- waiter.Do(ctx, key, func(context.Context, *lock.Lock) error { return nil }) }()
		select {
		case <-spy.watching:
			return errors.Join(held.Release(ctx), <-done)
		case err := <-done:
			return errors.Join(errors.New("the waiter did not wait"), err)
		}
	})
	requireStepResult(smoke, "IsLocked after Release", false, func() (bool, error) { return l.IsLocked(ctx, key) })
}
