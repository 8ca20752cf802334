package bollard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// A failed operation matches one of these with [errors.Is], and its underlying
// cause too. A rate-limit denial and a cache miss are results, not errors.
var (
	// ErrInvalid is a bad argument or configuration. Nothing changed.
	ErrInvalid = errors.New("invalid argument")
	// ErrUnavailable means that the operation did not run. It is safe to retry.
	ErrUnavailable = errors.New("store unavailable")
	// ErrFull is the ErrUnavailable of a store that is out of memory.
	ErrFull = fmt.Errorf("%w: out of memory", ErrUnavailable)
	// ErrShed is the ErrUnavailable of a call that was not sent because it could not
	// have been served in time. If the caller's own deadline was too close, the error
	// also matches [context.DeadlineExceeded].
	ErrShed = fmt.Errorf("%w: call shed", ErrUnavailable)
	// ErrOutcomeUnknown means that the operation may have run. Such an
	// error never also matches ErrUnavailable.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrNotFound means that there is no such session or job.
	ErrNotFound = errors.New("not found")
	// ErrConflict is a duplicate id or a lost race.
	ErrConflict = errors.New("conflict")
	// ErrCorrupt means that the key has an unexpected type or format. It is left
	// unchanged and can still be deleted.
	ErrCorrupt = errors.New("corrupt data")
	// ErrClosed means that the store was used after Close.
	ErrClosed = errors.New("store is closed")
	// ErrNoStore is a nil store, such as Default before SetDefault.
	ErrNoStore = errors.New("no store: pass one from engine.Open, or call bollard.SetDefault first")
)

// Error says which call failed, and on which key.
type Error struct {
	Op  string // such as "limiter.Allow"
	Key string // as [Key.String] formats it; for a batch, the first that failed; empty if the call has none
	Err error
	// RedactedKey is Key as [Key.Redact] formats it.
	RedactedKey string
}

// Error is safe to log. Keys are often API keys or email addresses, so it prints
// RedactedKey, or the [HashKey] of Key if that is empty.
func (e *Error) Error() string {
	if e.Key == "" {
		return fmt.Sprintf("bollard: %s: %v", e.Op, e.Err)
	}
	return fmt.Sprintf("bollard: %s %q: %v", e.Op, cmp.Or(e.RedactedKey, HashKey(e.Key)), e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// BatchError reports a call on many items, some or all of which failed.
//
// It matches whatever its items match, with one exception. ErrUnavailable
// promises that nothing ran, so a batch that an outage interrupted after
// some items were applied matches ErrOutcomeUnknown instead. Errs says which
// items to retry.
type BatchError struct {
	// Errs has one entry for each item, in input order: nil if it succeeded.
	Errs []error
}

func (e *BatchError) Error() string {
	first, failed := 0, 0
	for i, err := range slices.Backward(e.Errs) {
		if err != nil {
			first, failed = i, failed+1
		}
	}
	if failed == 0 {
		return "no item failed"
	}
	return fmt.Sprintf("%d of %d items failed; item %d: %v", failed, len(e.Errs), first, e.Errs[first])
}

// Is implements the matching that [BatchError] describes.
func (e *BatchError) Is(target error) bool {
	applied := slices.Contains(e.Errs, nil)
	switch target {
	case ErrUnavailable:
		return e.hasItemError(ErrUnavailable) && !applied && !e.hasItemError(ErrOutcomeUnknown)
	case ErrOutcomeUnknown:
		return e.hasItemError(ErrOutcomeUnknown) || applied && e.hasItemError(ErrUnavailable)
	}
	return e.hasItemError(target)
}

func (e *BatchError) hasItemError(target error) bool {
	return slices.ContainsFunc(e.Errs, func(err error) bool { return errors.Is(err, target) })
}
