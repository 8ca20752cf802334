package policy

import (
	"context"
	"errors"
	"fmt"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

func isOutcomeUnknown(err error) bool { return errors.Is(err, bollard.ErrOutcomeUnknown) }

// isShedForDeadline reports whether the engine did not send a call because its deadline was closer
// than the expected latency.
func isShedForDeadline(err error) bool {
	return errors.Is(err, bollard.ErrShed) && errors.Is(err, context.DeadlineExceeded)
}

// isDefinitiveResult reports whether the store executed the operation against its key.
func isDefinitiveResult(err error) bool {
	return err == nil || !errs.IsStoreFailure(err) &&
		(errors.Is(err, bollard.ErrNotFound) || errors.Is(err, bollard.ErrConflict) || errors.Is(err, bollard.ErrCorrupt))
}

// mergeAttemptErrors returns a call's error after an attempt returned latest. Only a definitive
// result replaces an earlier ErrOutcomeUnknown. Any other error is appended as text, so that the
// result does not match ErrUnavailable, which promises that the operation did not run.
func mergeAttemptErrors(ctx context.Context, previous, latest error) error {
	if !isOutcomeUnknown(previous) || isDefinitiveResult(latest) {
		return latest
	}
	return addContextError(ctx, fmt.Errorf("%w; then: %s", previous, latest.Error()))
}

// addContextError makes err also match ctx.Err(), if that is not nil.
func addContextError(ctx context.Context, err error) error {
	if ctxErr := ctx.Err(); ctxErr != nil && !errors.Is(err, ctxErr) {
		return fmt.Errorf("%w (%w)", err, ctxErr)
	}
	return err
}
