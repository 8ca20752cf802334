package policy

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
)

// Each Store method of the wrapper delegates to runOperation, runWithoutReply or runBatch.

type request interface{ IsIdempotent() bool }

// storeMethod is a method expression, such as bollard.Store.LimitTake.
type storeMethod[Q, R any] func(bollard.Store, context.Context, Q) (R, error)

// target is an operation's name and the key that selects its shard.
type target struct {
	name         string
	key          bollard.Key
	isMultiShard bool
}

// singleShard describes an operation that is sent to the shard of key.
func singleShard(name string, key bollard.Key) target { return target{name: name, key: key} }

// multiShard describes an operation that may use any shards and has one result for all of
// them. key needs only a Kind and a Name. On a Cluster the operation bypasses the circuit
// breakers, because its error does not identify the shard that failed.
func multiShard(name string, key bollard.Key) target {
	return target{name: name, key: key, isMultiShard: true}
}

// hooks customizes the policies for one operation. Most operations pass nil.
type hooks[Q, R any] struct {
	// getOutcome classifies a reply for the observer. The default is OutcomeOK.
	getOutcome func(R) Outcome
	// fallback returns the reply that replaces a store failure, or false if there is none.
	// It is not called under the zero Fallback.
	fallback func(context.Context, Fallback, Q) (R, bool)
}

// runOperation applies the policies to one request.
func runOperation[Q request, R any](ctx context.Context, w *wrapper, t target, q Q, method storeMethod[Q, R], h *hooks[Q, R]) (R, error) {
	if h == nil {
		h = &hooks[Q, R]{}
	}
	c := call{wrapper: w, target: t}
	ctx = c.notifyStart(ctx, 1)
	reply, err := c.runWithFallback(ctx, &q, method, h)
	if w.observer.Done != nil {
		c.addOutcome(c.classifyResult(ctx, reply, err, h.getOutcome))
		c.notifyDone(ctx, err)
	}
	return reply, err
}

// runWithoutReply is runOperation for a method that returns only an error.
func runWithoutReply[Q request](ctx context.Context, w *wrapper, t target, q Q, method func(bollard.Store, context.Context, Q) error) error {
	_, err := runOperation(ctx, w, t, q, func(s bollard.Store, ctx context.Context, q Q) (struct{}, error) {
		return struct{}{}, method(s, ctx, q)
	}, nil)
	return err
}

// call is the state of one operation that does not depend on its request and reply types.
// Single requests and batches share its retry loop (retry.go), its permits (permit.go), its
// timeout (timeout.go) and its event (observer.go).
type call struct {
	wrapper *wrapper
	target
	isBatch   bool          // items may fail although the store method returns no error
	startedAt time.Duration // on the wrapper's clock; set only for the observer and the deny cache
	// firstSentAt and lastSentAt are when the first and the latest attempt began. See
	// recordAttemptStart for when they are set.
	firstSentAt, lastSentAt time.Duration
	event                   Event
}

// runWithFallback applies the fallback, retry, circuit breaker and timeout to a single request.
func (c *call) runWithFallback[Q request, R any](ctx context.Context, q *Q, method storeMethod[Q, R], h *hooks[Q, R]) (reply R, err error) {
	if c.wrapper.isCanceledOrClosed(ctx) {
		return method(c.wrapper.next, ctx, *q)
	}
	gaveUp := c.runWithRetry(ctx, func() bool {
		previousErr := err
		if err = c.runAttempt(ctx, q, method, &reply); err == nil {
			return false
		}
		needsRetry := isRetryable(err, (*q).IsIdempotent())
		err = mergeAttemptErrors(ctx, previousErr, err)
		return needsRetry
	})
	if gaveUp {
		err = addContextError(ctx, err)
	}
	if err != nil && h.fallback != nil && c.needsFallback(ctx, err) {
		if fallbackReply, ok := h.fallback(ctx, c.wrapper.fallback, *q); ok {
			c.event.Fallback, c.event.Err = true, err
			return fallbackReply, nil
		}
	}
	return reply, err
}

// runAttempt sends q once, unless the circuit breaker rejects it.
func (c *call) runAttempt[Q, R any](ctx context.Context, q *Q, method storeMethod[Q, R], reply *R) (err error) {
	var p permit
	if w := c.wrapper; w.breakers != nil {
		if shard := w.next.Shard(c.key); shard == "" || !c.isMultiShard {
			if p, err = w.breakers.getBreaker(shard).acquirePermit(); err != nil {
				return err
			}
		}
	}
	defer p.release() // deferred so that a probe that panics is released
	timedOut, err := c.sendWithTimeout(ctx, q, method, reply)
	return c.finishAttempt(ctx, &p, err, timedOut)
}

// finishAttempt adds the result of an attempt, or of one of its items, to p, and returns the
// error to report for it. timedOut is the result of sendWithTimeout.
func (c *call) finishAttempt(ctx context.Context, p *permit, err error, timedOut bool) error {
	if err == nil {
		p.hasReply = true
		return nil
	}
	if timedOut || isShedForDeadline(err) && c.isLimitedByTimeout(ctx) {
		err = wrapTimeoutError(err, c.wrapper.timeout.Timeout)
	}
	if !c.isCallerFault(ctx, err, c.lastSentAt) {
		p.addError(err)
	}
	return err
}

// isCanceledOrClosed reports whether a call cannot start. Such a call is passed to the store,
// which returns its usual error; no policy counts that as a failure or replaces it.
func (w *wrapper) isCanceledOrClosed(ctx context.Context) bool {
	return ctx.Err() != nil || w.closed.Load()
}
