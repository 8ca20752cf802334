package cache

import "github.com/bollard-go/bollard/internal/errs"

// loadWaitError reports that a caller's context was done while it waited for a load. It matches
// the context's error and ErrUnavailable, but replaces their text, which says that nothing ran.
type loadWaitError struct{ contextErr error }

func newLoadWaitError(contextErr error) error { return loadWaitError{contextErr} }

func (e loadWaitError) Error() string {
	return e.contextErr.Error() + " while waiting for the loader, which may still store its result"
}

func (e loadWaitError) Unwrap() error { return errs.Unavailable(e.contextErr) }
