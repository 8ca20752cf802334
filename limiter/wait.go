package limiter

import (
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
)

// Wait is WaitN with a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string) error {
	return l.waitUntilAllowed(ctx, "limiter.Wait", key, 1)
}

// WaitN blocks until it has consumed a cost of n. If the wait is known to exceed the context's
// deadline, it returns at once, having consumed nothing, with an error that matches
// [context.DeadlineExceeded].
//
// The waiters of one Limiter on a key are served in arrival order, and only those at the front
// call the store. They retry at least every 5 seconds, so a reset, refund or unblock of the key
// takes effect within that time.
func (l *Limiter) WaitN(ctx context.Context, key string, n int64) error {
	return l.waitUntilAllowed(ctx, "limiter.WaitN", key, n)
}

func (l *Limiter) waitUntilAllowed(ctx context.Context, op, key string, cost int64) (err error) {
	if err := l.validateCall(key, cost); err != nil {
		return l.wrapError(op, key, err)
	}
	var result Result
	w := l.waitQueues.addWaiter(waitKey{l.set.Scope, key}, cost)
	defer func() { l.waitQueues.removeWaiter(w, result.Remaining) }()
	retryAt := w.earliestTurn
	if isPastDeadline(ctx, retryAt) {
		// The denial at the front of the queue may be outdated, as after an Unblock.
		current, err := l.decide(ctx, op, key, 1, 0)
		if err != nil {
			return err
		}
		if current.Remaining >= cost {
			notify.Signal(w.queue.recheck)
			retryAt = time.Time{}
		}
	}
	for {
		if isPastDeadline(ctx, retryAt) {
			return l.wrapError(op, key, fmt.Errorf("a wait of %v would exceed the deadline: %w", time.Until(retryAt), context.DeadlineExceeded))
		}
		if err := sleepUntilTurn(ctx, w, retryAt); err != nil {
			return l.wrapError(op, key, errs.Unavailable(err))
		}
		if result, err = l.decide(ctx, op, key, cost, cost); err != nil || result.Allowed {
			return err
		}
		retryAt = time.Now().Add(result.RetryAfter)
		l.waitQueues.recordDenial(w, retryAt)
	}
}

// isPastDeadline reports whether t is set, and not before the deadline of ctx.
func isPastDeadline(ctx context.Context, t time.Time) bool {
	deadline, ok := ctx.Deadline()
	return ok && !t.IsZero() && !deadline.After(t)
}

// maxWaitPollInterval bounds how long an outdated denial blocks the waiters of a key.
const maxWaitPollInterval = 5 * time.Second

// sleepUntilTurn waits until w is at the front of its queue. If w was already there, and so has
// been denied, it waits until retryAt instead, or for maxWaitPollInterval if that is shorter.
func sleepUntilTurn(ctx context.Context, w *waiter, retryAt time.Time) error {
	if w.turn != nil {
		select {
		case <-w.turn:
			w.turn = nil
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if retryAt.IsZero() {
		return nil
	}
	return notify.Sleep(ctx, min(time.Until(retryAt), maxWaitPollInterval), w.queue.recheck)
}
