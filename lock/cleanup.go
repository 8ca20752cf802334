package lock

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/retry"
)

// cleanupTimeout is how long a failed acquire waits for its cleanup. It is enough for a
// healthy store, and keeps an unresponsive one from blocking the caller past its deadline.
const cleanupTimeout = 25 * time.Millisecond

// initialRetryDelay is the first delay of an exponential backoff.
const initialRetryDelay = 5 * time.Millisecond

// cleanUp releases any lease or waiter that the store has, or may yet get, for k's token.
func (k *Lock) cleanUp(ctx context.Context) {
	ctx, done := context.WithoutCancel(ctx), make(chan struct{})
	go func() {
		defer close(done)
		_, err := k.locker.store.LeaseRelease(ctx, k.newRequest())
		k.retryRelease(ctx, err, k.ttl)
	}()
	timer := time.NewTimer(cleanupTimeout)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}

// retryRelease retries, in the background, a release that failed with err: for the
// remaining time of the lease, or for as long as a delayed acquire may arrive.
func (k *Lock) retryRelease(ctx context.Context, err error, remaining time.Duration) {
	if !isTransient(err) {
		return
	}
	if k.hasUnconfirmedRequest {
		remaining = max(remaining, bollard.LeaseRevocationTTL)
	}
	ctx = context.WithoutCancel(ctx)
	delays := retry.NewBoundedBackoff(initialRetryDelay, time.Second, remaining)
	var schedule func()
	schedule = func() {
		if delay := delays.NextBackOff(); delay != backoff.Stop {
			time.AfterFunc(delay, func() {
				if _, err := k.locker.store.LeaseRelease(ctx, k.newRequest()); isTransient(err) {
					schedule()
				}
			})
		}
	}
	schedule()
}

// isTransient reports whether a retry may succeed after err.
func isTransient(err error) bool {
	return errs.IsStoreFailure(err) && !errors.Is(err, bollard.ErrClosed)
}
