package policy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// sendWithTimeout calls the store under Config.Timeout, and stores its reply in reply. timedOut
// reports that this timeout expired and ctx did not.
func (c *call) sendWithTimeout[Q, R any](ctx context.Context, q *Q, method storeMethod[Q, R], reply *R) (timedOut bool, err error) {
	w := c.wrapper
	isSampled := c.recordAttemptStart(ctx)
	if w.timeout.Timeout > 0 {
		attemptCtx := w.timeout.WithTimeout(ctx)
		defer attemptCtx.Release()
		*reply, err = method(w.next, attemptCtx, *q)
		timedOut = (err != nil || c.isBatch) && attemptCtx.Err() != nil && ctx.Err() == nil
	} else {
		*reply, err = method(w.next, ctx, *q)
	}
	if isSampled && err == nil {
		w.latency.addSample(w.now() - c.lastSentAt)
	}
	return timedOut, err
}

// recordAttemptStart counts an attempt, and reports whether to sample its latency. It reads the
// clock only for a sample or for a ctx with a deadline, since nothing else needs the time.
func (c *call) recordAttemptStart(ctx context.Context) (isSampled bool) {
	c.event.Attempts++
	// A batch's latency depends on its size, and an item may time out although the call succeeds.
	isSampled = !c.isBatch && c.wrapper.latency.needsSample()
	if c.event.Attempts == 1 && c.startedAt != 0 {
		c.firstSentAt, c.lastSentAt = c.startedAt, c.startedAt // the clock has just been read
	} else if _, hasDeadline := ctx.Deadline(); hasDeadline || isSampled {
		if c.lastSentAt = c.wrapper.now(); c.event.Attempts == 1 {
			c.firstSentAt = c.lastSentAt
		}
	}
	return isSampled
}

// isLimitedByTimeout reports whether the deadline of the latest attempt came from Config.Timeout
// and not from ctx.
func (c *call) isLimitedByTimeout(ctx context.Context) bool {
	timeout := c.wrapper.timeout.Timeout
	deadline, hasDeadline := ctx.Deadline()
	return timeout > 0 && (!hasDeadline || deadline.Sub(c.wrapper.origin)-c.lastSentAt > timeout)
}

// timeoutError is a store failure that Config.Timeout caused. The engine cannot tell that timeout
// from the caller's deadline, so the text of cause would not say that the store failed.
type timeoutError struct {
	timeout time.Duration
	cause   error
}

func (e timeoutError) Error() string {
	sentinel := bollard.ErrUnavailable
	if isOutcomeUnknown(e.cause) {
		sentinel = bollard.ErrOutcomeUnknown
	} else if errors.Is(e.cause, bollard.ErrShed) {
		return fmt.Sprintf("%v: the expected latency exceeds policy.Config.Timeout (%v)", bollard.ErrShed, e.timeout)
	}
	return fmt.Sprintf("%v: no reply within policy.Config.Timeout (%v)", sentinel, e.timeout)
}

func (e timeoutError) Unwrap() error { return e.cause }

func wrapTimeoutError(err error, timeout time.Duration) error {
	if errs.IsStoreFailure(err) && errors.Is(err, context.DeadlineExceeded) {
		return timeoutError{timeout, err}
	}
	return err
}

const (
	// minReplyWindow is the shortest wait after which a missing reply counts against the store.
	// It covers scheduling delays and garbage collection pauses in this process.
	minReplyWindow = 10 * time.Millisecond
	// replyWindowPerItem extends the reply window for each further item of a batch.
	replyWindowPerItem = 50 * time.Microsecond
)

// isCallerFault reports whether the caller, and not the store, caused err: it canceled ctx, or its
// deadline expired sooner after sentAt than a healthy store can be expected to reply. Otherwise
// any client that controls its deadline could open the breaker, or be allowed by FailOpen.
func (c *call) isCallerFault(ctx context.Context, err error, sentAt time.Duration) bool {
	if !errs.IsStoreFailure(err) {
		return false
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return true
	}
	if _, isPolicyTimeout := errors.AsType[timeoutError](err); isPolicyTimeout {
		return false
	}
	if isShedForDeadline(err) {
		return true
	}
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline || time.Now().Before(deadline) || !errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	if c.event.Attempts == 0 {
		return !errors.Is(err, ErrBreakerOpen) // ctx had expired before the call
	}
	w := c.wrapper
	waited := deadline.Sub(w.origin) - sentAt - time.Duration(c.event.Items-1)*replyWindowPerItem
	if waited < minReplyWindow {
		return true
	}
	if waited >= 2*w.latency.get() {
		return false
	}
	w.latency.startProbe(w.next)
	return !w.latency.isStale.Load()
}

// latencyEstimator tracks the store's normal reply time from a sample of successful calls.
// Concurrent samples may overwrite each other, which only loses a sample.
type latencyEstimator struct {
	estimate    atomic.Int64 // a time.Duration
	sampleCount atomic.Int64
	// isStale is set while the store does not answer a probe, so estimate excuses no timeout.
	isStale   atomic.Bool
	isProbing atomic.Bool
}

// startProbe checks in the background whether store still replies at about the estimated latency.
// Without it, an estimate that rose just before an outage would never be corrected, because only
// successful calls are sampled.
func (e *latencyEstimator) startProbe(store bollard.Store) {
	const (
		probeRoundTrips = 8 // enough for a dial and its handshakes
		minProbeTimeout = 250 * time.Millisecond
	)
	if e.isProbing.Swap(true) {
		return
	}
	go func() {
		defer e.isProbing.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), max(probeRoundTrips*e.get(), minProbeTimeout))
		defer cancel()
		err := store.Ping(ctx)
		e.isStale.Store(errs.IsStoreFailure(err) && errors.Is(err, context.DeadlineExceeded))
	}()
}

func (e *latencyEstimator) get() time.Duration { return time.Duration(e.estimate.Load()) }

// needsSample selects the first calls, whose latency may include a dial, the first after an outage,
// and otherwise one in 64.
func (e *latencyEstimator) needsSample() bool {
	return e.sampleCount.Load() < 16 || e.isStale.Load() || rand.Uint32()%64 == 0
}

// addSample lowers the estimate at once, but at most doubles it, so that one slow reply before an
// outage cannot keep the breaker from opening.
func (e *latencyEstimator) addSample(latency time.Duration) {
	if e.sampleCount.Add(1) > 1 {
		latency = min(latency, max(2*e.get(), minReplyWindow/2))
	}
	e.estimate.Store(int64(latency))
	e.isStale.Store(false)
}
