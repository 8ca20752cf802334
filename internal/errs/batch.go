package errs

import (
	"errors"
	"slices"

	"github.com/bollard-go/bollard"
)

// FromOutcomes returns a *bollard.BatchError if any outcome failed, and nil otherwise.
func FromOutcomes[T any](outcomes []bollard.Outcome[T]) error {
	var itemErrors []error
	for i := range outcomes {
		if err := outcomes[i].Err; err != nil {
			if itemErrors == nil {
				itemErrors = make([]error, len(outcomes))
			}
			itemErrors[i] = err
		}
	}
	if itemErrors == nil {
		return nil
	}
	return &bollard.BatchError{Errs: itemErrors}
}

// WrapBatch is [Wrap] for a call on several ids under key. The error names the only id, or
// the first that failed.
func WrapBatch(op string, key bollard.Key, ids []string, err error) error {
	if batch, ok := errors.AsType[*bollard.BatchError](err); ok {
		key.ID = ids[slices.IndexFunc(batch.Errs, func(err error) bool { return err != nil })]
	} else if len(ids) == 1 {
		key.ID = ids[0]
	}
	return Wrap(op, key, err)
}
