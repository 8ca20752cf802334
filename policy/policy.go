// Package policy adds retries, a circuit breaker, timeouts, fallbacks and observability to a
// [bollard.Store]. The result is also a Store, so it works with every feature, and different
// features can wrap one engine with different policies.
//
// [Wrap] applies the policies in a fixed order, outermost first: observer, deny cache, fallback,
// retry, circuit breaker, timeout.
package policy

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/deadline"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Config selects the policies. A nil or zero field disables its policy, and a pointer to a zero
// struct enables the policy with its defaults.
type Config struct {
	DenyCache *DenyCache
	Prefetch  *Prefetch
	Retry     *Retry
	Breaker   *Breaker
	// Timeout bounds each attempt, and its expiry is a store failure. The engine's timeout also
	// applies.
	Timeout time.Duration
	// Fallback selects the result after a store failure. The zero value returns the error.
	Fallback Fallback
	Observer Observer
}

// wrapper does not embed next, so that a Store method without a policy implementation is a
// compile error.
type wrapper struct {
	next       bollard.Store
	observer   Observer
	denyCache  *denyCache  // nil if disabled
	prefetcher *prefetcher // nil if disabled
	fallback   Fallback
	retry      Retry           // MaxAttempts is 1 if disabled
	breakers   *breakerSet     // nil if disabled
	timeout    deadline.Source // Timeout is zero if disabled
	latency    latencyEstimator
	origin     time.Time // the zero point of now
	closed     atomic.Bool
}

// now reads only the monotonic clock, which costs half as much as time.Now.
func (w *wrapper) now() time.Duration { return time.Since(w.origin) }

// Wrap returns s with the policies of c applied. It does no I/O and starts no goroutine.
// Closing the result closes s.
func Wrap(s bollard.Store, c Config) (bollard.Store, error) { return newWrapper("policy.Wrap", s, c) }

// WithDenyCache is [Wrap] with only a deny cache.
func WithDenyCache(s bollard.Store, d DenyCache) (bollard.Store, error) {
	return newWrapper("policy.WithDenyCache", s, Config{DenyCache: &d})
}

// WithRetry is [Wrap] with only retries.
func WithRetry(s bollard.Store, r Retry) (bollard.Store, error) {
	return newWrapper("policy.WithRetry", s, Config{Retry: &r})
}

// WithBreaker is [Wrap] with only a circuit breaker.
func WithBreaker(s bollard.Store, b Breaker) (bollard.Store, error) {
	return newWrapper("policy.WithBreaker", s, Config{Breaker: &b})
}

// WithFallback is [Wrap] with only a fallback.
func WithFallback(s bollard.Store, f Fallback) (bollard.Store, error) {
	return newWrapper("policy.WithFallback", s, Config{Fallback: f})
}

func newWrapper(op string, s bollard.Store, c Config) (bollard.Store, error) {
	w := &wrapper{next: s, observer: c.Observer, fallback: c.Fallback, origin: time.Now()}
	var denyErr, prefetchErr, retryErr, breakerErr, timeoutErr error
	w.denyCache, denyErr = newDenyCache(c.DenyCache)
	w.prefetcher, prefetchErr = newPrefetcher(w, c.Prefetch)
	w.retry, retryErr = newRetry(c.Retry)
	w.breakers, breakerErr = newBreakerSet(c.Breaker, c.Observer.BreakerChanged)
	w.timeout.Timeout, timeoutErr = validate.DurationOrDefault("Timeout", c.Timeout, 0)
	if err := cmp.Or(validate.Store(s), denyErr, prefetchErr, retryErr, breakerErr, timeoutErr, c.Fallback.validateStandby()); err != nil {
		return nil, &bollard.Error{Op: op, Err: err}
	}
	// A breaker outside a deny cache would count cache hits as successes of the store, and
	// reject them while open. So an inner cache is shared with this wrapper, which checks it
	// first, unless that would hide its hits from the inner observer.
	if inner, ok := s.(*wrapper); ok && w.denyCache == nil && !inner.observer.hasCallHooks() {
		w.denyCache, w.origin = inner.denyCache, inner.origin
	}
	return w, nil
}

func (w *wrapper) Watch(key bollard.Key, notifications chan<- struct{}) (stop func()) {
	return w.next.Watch(key, notifications)
}

func (w *wrapper) Shard(key bollard.Key) string { return w.next.Shard(key) }

type pingRequest struct{}

func (pingRequest) IsIdempotent() bool { return true }

func (w *wrapper) Ping(ctx context.Context) error {
	err := runWithoutReply(ctx, w, multiShard("Ping", bollard.Key{}), pingRequest{},
		func(s bollard.Store, ctx context.Context, _ pingRequest) error { return s.Ping(ctx) })
	if _, isWrapped := errors.AsType[*bollard.Error](err); isWrapped {
		return err
	}
	return errs.Wrap("Ping", bollard.Key{}, err)
}

func (w *wrapper) Close() error {
	if w.prefetcher != nil {
		w.prefetcher.releaseAll()
	}
	w.closed.Store(true)
	return w.next.Close()
}
