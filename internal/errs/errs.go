// Package errs builds and classifies the errors that features, policies and engines return.
package errs

import (
	"context"
	"errors"
	"fmt"

	"github.com/bollard-go/bollard"
)

// Invalidf returns an ErrInvalid with the formatted cause.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", bollard.ErrInvalid, fmt.Errorf(format, args...))
}

// Wrap adds the operation and the key to err. It returns nil for nil.
func Wrap(op string, key bollard.Key, err error) error {
	if err == nil {
		return nil
	}
	return &bollard.Error{Op: op, Key: key.String(), RedactedKey: key.Redact(), Err: err}
}

// Unavailable returns the ErrUnavailable of an operation that cause prevented from running.
// If cause is the unwrapped error of a context, the caller ended the call, so the text does
// not blame the store. The engine's and the policy's timeouts wrap that error.
func Unavailable(cause error) error {
	if cause == context.Canceled || cause == context.DeadlineExceeded { //nolint:errorlint // a wrapped one is not the caller's
		return callerError{cause}
	}
	return fmt.Errorf("%w: %w", bollard.ErrUnavailable, cause)
}

type callerError struct{ cause error }

func (e callerError) Error() string { return e.cause.Error() + "; the operation did not run" }

func (e callerError) Unwrap() []error { return []error{bollard.ErrUnavailable, e.cause} }

// IsStoreFailure reports whether the store gave no result, as opposed to a result that is an
// error, such as ErrNotFound.
func IsStoreFailure(err error) bool {
	return errors.Is(err, bollard.ErrUnavailable) || errors.Is(err, bollard.ErrOutcomeUnknown)
}

// WrapPartial returns the error of a multi-step call that err interrupted. If a step was
// applied, the result does not match ErrUnavailable, which promises that none was.
func WrapPartial(applied bool, err error) error {
	if !applied || !errors.Is(err, bollard.ErrUnavailable) {
		return err
	}
	return partialError{err}
}

type partialError struct{ cause error }

func (e partialError) Error() string {
	return fmt.Sprintf("%v: applied in part, and then: %v", bollard.ErrOutcomeUnknown, e.cause)
}

func (e partialError) Is(target error) bool {
	return target == bollard.ErrOutcomeUnknown || !errors.Is(target, bollard.ErrUnavailable) && errors.Is(e.cause, target)
}
