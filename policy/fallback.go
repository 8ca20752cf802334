package policy

import (
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Fallback selects the result of a call when the store fails with ErrUnavailable or
// ErrOutcomeUnknown. The zero value returns the error.
//
// A fallback applies only to a limiter's decision, which it marks Degraded, and to a cache read.
// It never grants a lock, returns a session or a counter's value, or reports a write as applied.
// It does not apply if the caller canceled, or if the caller's deadline was too short for a
// healthy store, as defined at [Breaker].
type Fallback struct {
	mode    fallbackMode
	standby bollard.Store
}

type fallbackMode uint8

const (
	failWithError fallbackMode = iota
	failOpen
	failClosed
	failTo
)

// FailOpen allows every limiter call, and turns a failed cache read into a miss. The key's state
// is unknown, so the result's ResetAfter is zero.
func FailOpen() Fallback { return Fallback{mode: failOpen} }

// FailClosed denies every limiter call, with a RetryAfter of one second. The result's ResetAfter
// is zero, which distinguishes it from a denial by a rule. A cache read returns the error.
func FailClosed() Fallback { return Fallback{mode: failClosed} }

// FailTo sends limiter calls to standby, such as a memory engine, and turns a failed cache read
// into a miss. Usage is never copied between the stores. If standby also fails, the call returns
// the first store's error. Closing the wrapper does not close standby.
func FailTo(standby bollard.Store) Fallback { return Fallback{mode: failTo, standby: standby} }

func (f Fallback) validateStandby() error {
	if err := validate.Store(f.standby); f.mode == failTo && err != nil {
		return fmt.Errorf("%w: the store of FailTo is nil: %w", bollard.ErrInvalid, err)
	}
	return nil
}

// needsFallback reports whether the fallback applies to a call, or an item, that failed with err.
func (c *call) needsFallback(ctx context.Context, err error) bool {
	return c.wrapper.fallback.mode != failWithError && errs.IsStoreFailure(err) && !c.isCallerFault(ctx, err, c.firstSentAt)
}

// minStandbyTimeout is the minimum time that a call on the standby store is given.
const minStandbyTimeout = 100 * time.Millisecond

// callStandby sends q to the store of FailTo. It extends the deadline of ctx if necessary: an
// unresponsive store may have consumed it, and even a memory engine rejects an expired context.
func (f Fallback) callStandby[Q, R any](ctx context.Context, q Q, method storeMethod[Q, R]) (R, error) {
	if expiresWithin(ctx, minStandbyTimeout) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), minStandbyTimeout)
		defer cancel()
	}
	return method(f.standby, ctx, q)
}
