package value

import (
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
)

// executeItem sends an item until it needs no retry, within the engine's timeout counted from
// start.
func (s *Store) executeItem(ctx context.Context, op *itemOperation, it *item, start time.Time) (itemResult, error) {
	for hasTimeout := false; ; hasTimeout = true {
		if it.isReadOnly {
			op = getReadOnlyOperation
		}
		c := op.NewCall()
		c.Request, c.Partition, c.Cost = *it, it.partition, it.getCost(op)
		result, err := op.Do(ctx, s.Dispatcher, c)
		if op == getOperation && isWriteRejection(err) {
			result, err = newReadOnlyRetry(it.retryParameters), nil
		}
		if err != nil {
			return itemResult{}, err
		} else if !result.needsRetry {
			return result, nil
		}
		if it.retryParameters = result.retryParameters; it.inline && op == stagedPutOperation {
			op = putOperation
		}
		if !hasTimeout {
			var cancel context.CancelFunc
			ctx, cancel = s.WithTimeoutFrom(ctx, start)
			defer cancel()
		}
	}
}

// executeItems is executeItem for several items of one caller. getReply converts the result of
// each.
func executeItems[R any](ctx context.Context, s *Store, op *itemOperation, calls []itemCall, getReply func(*itemResult) R) ([]bollard.Outcome[R], error) {
	outcomes, indexes := make([]bollard.Outcome[R], len(calls)), make([]int, len(calls))
	for i := range indexes {
		indexes[i] = i
	}
	for round := 0; len(calls) > 0; round++ {
		if slices.ContainsFunc(calls, func(c itemCall) bool { return c.Request.isReadOnly }) {
			op = getReadOnlyOperation
		}
		for i := range calls {
			calls[i].Partition, calls[i].Cost = calls[i].Request.partition, calls[i].Request.getCost(op)
		}
		results, err := op.DoMany(ctx, s.Dispatcher, calls)
		if err != nil && round == 0 {
			return nil, err
		}
		var retries []itemCall
		for i := range calls {
			result := bollard.Outcome[itemResult]{Err: err}
			if err == nil {
				result = results[i]
			}
			if op == getOperation && isWriteRejection(result.Err) {
				result.Value, result.Err = newReadOnlyRetry(calls[i].Request.retryParameters), nil
			}
			if result.Err == nil && result.Value.needsRetry {
				it := calls[i].Request
				// After three rounds only a value that keeps changing remains. executeItem retries it with a
				// timeout.
				if it.retryParameters = result.Value.retryParameters; round < 3 {
					indexes[len(retries)], retries = indexes[i], append(retries, itemCall{Request: it})
					continue
				}
				result.Value, result.Err = s.executeItem(ctx, op, &it, time.Now())
			}
			outcomes[indexes[i]] = bollard.Outcome[R]{Value: getReply(&result.Value), Err: result.Err}
		}
		calls = retries
	}
	return outcomes, nil
}

// isWriteRejection reports whether the server rejected a script because it currently accepts no
// writes. The read scripts count as writes, and a read uses a read-only script only after such a
// rejection. A replica would accept that script too, and serve stale values, whereas its READONLY
// or MOVED reply to the others is how the engine detects a demoted primary.
func isWriteRejection(err error) bool {
	return dispatch.HasErrorCode(err, "NOREPLICAS") || dispatch.HasErrorCode(err, "MISCONF")
}

func newReadOnlyRetry(parameters retryParameters) itemResult {
	parameters.isReadOnly = true
	return itemResult{needsRetry: true, retryParameters: parameters}
}
