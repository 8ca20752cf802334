package policy

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/retry"
	"github.com/bollard-go/bollard/internal/validate"
)

// Retry retries a call after ErrUnavailable, and after ErrOutcomeUnknown if the operation is
// idempotent, with exponential backoff and jitter. It stops when a circuit breaker is open, or
// when the next delay would exceed the caller's deadline.
type Retry struct {
	// MaxAttempts includes the first attempt. The default is 3.
	MaxAttempts int
	// BaseDelay is the delay before the first retry. It doubles for each further retry, and
	// jitter changes each delay by up to 50%. The default is 10 ms.
	BaseDelay time.Duration
	// MaxDelay caps each delay. The default is 1 s, or BaseDelay if that is longer.
	MaxDelay time.Duration
}

func newRetry(c *Retry) (r Retry, _ error) {
	if c == nil {
		return Retry{MaxAttempts: 1}, nil
	}
	var attemptsErr, baseErr, maxErr error
	r.MaxAttempts, attemptsErr = validate.RangeOrDefault("Retry.MaxAttempts", c.MaxAttempts, 3, math.MaxInt)
	r.BaseDelay, baseErr = validate.DurationOrDefault("Retry.BaseDelay", c.BaseDelay, 10*time.Millisecond)
	r.MaxDelay, maxErr = validate.DurationOrDefault("Retry.MaxDelay", c.MaxDelay, max(time.Second, r.BaseDelay))
	if err := cmp.Or(attemptsErr, baseErr, maxErr); err != nil {
		return r, err
	}
	if c.BaseDelay > r.MaxDelay {
		return r, errs.Invalidf("Retry.BaseDelay is %v; it must be at most MaxDelay, %v", c.BaseDelay, c.MaxDelay)
	}
	return r, nil
}

func isRetryable(err error, isIdempotent bool) bool {
	if isOutcomeUnknown(err) {
		return isIdempotent
	}
	return errors.Is(err, bollard.ErrUnavailable) && !errors.Is(err, ErrBreakerOpen) && !isShedForDeadline(err)
}

// runWithRetry calls attempt until it returns false, with backoff between calls. It returns
// true if it stopped earlier, because of Retry.MaxAttempts or ctx.
func (c *call) runWithRetry(ctx context.Context, attempt func() (needsRetry bool)) (gaveUp bool) {
	var delays *backoff.ExponentialBackOff
	for attemptCount := 1; attempt(); attemptCount++ {
		config := &c.wrapper.retry
		if attemptCount >= config.MaxAttempts {
			return true
		}
		if delays == nil {
			delays = retry.NewBackoff(config.BaseDelay, config.MaxDelay)
		}
		delay := min(delays.NextBackOff(), config.MaxDelay) // jitter can exceed MaxInterval
		if expiresWithin(ctx, delay) || notify.Sleep(ctx, delay, nil) != nil || ctx.Err() != nil {
			return true
		}
	}
	return false
}

func expiresWithin(ctx context.Context, duration time.Duration) bool {
	deadline, hasDeadline := ctx.Deadline()
	return hasDeadline && time.Until(deadline) <= duration
}
