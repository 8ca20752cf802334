// Package retry provides the exponential backoff that every retry loop uses.
package retry

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// NewBackoff returns delays that double from initialDelay to maxDelay. Each has up to 50%
// jitter, so that replicas that failed together do not retry together.
func NewBackoff(initialDelay, maxDelay time.Duration) *backoff.ExponentialBackOff {
	return NewBoundedBackoff(initialDelay, maxDelay, 0)
}

// NewBoundedBackoff is [NewBackoff], but returns backoff.Stop once maxElapsed has passed.
// A zero maxElapsed means no limit.
func NewBoundedBackoff(initialDelay, maxDelay, maxElapsed time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(min(initialDelay, maxDelay)),
		backoff.WithMultiplier(2), backoff.WithMaxInterval(maxDelay), backoff.WithMaxElapsedTime(maxElapsed))
}
