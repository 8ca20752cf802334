package value

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
)

// Common calls on small values have fast paths, in get_fast.go and put_fast.go. Every call that
// those cannot complete continues on the general path, in general.go and execute.go.

var (
	getScript         = script.New("value/value_get", script.AllowOOM)
	getReadOnlyScript = script.New("value/value_get_readonly", script.NoWrites)
	putAllowOOMScript = script.New("value/value_put", script.AllowOOM)
	putScript         = script.New("value/value_put", script.DenyOOM)
	deleteScript      = script.New("value/value_delete", script.AllowOOM)

	getOperation         = &itemOperation{Build: newBatchBuilder(getScript, false, buildPrefetchCommands), ReadOnly: true}
	getReadOnlyOperation = &itemOperation{Build: newBatchBuilder(getReadOnlyScript, false, buildPrefetchCommands), ReadOnly: true}
	touchOperation       = &itemOperation{Build: newBatchBuilder(getScript, false, buildPrefetchCommands)}
	putOperation         = &itemOperation{Build: newBatchBuilder(putScript, true, nil)}
	reserveOperation     = &itemOperation{Build: newBatchBuilder(putScript, true, nil)}
	renewOperation       = &itemOperation{Build: newBatchBuilder(putAllowOOMScript, true, nil), HighPriority: true}
	// A full server rejects the staging commands. Once it has accepted the data, the put must run, or
	// the staged list would remain until it expires.
	stagedPutOperation = &itemOperation{Build: newBatchBuilder(putAllowOOMScript, true, buildStageCommands)}
	deleteOperation    = &itemOperation{Build: newBatchBuilder(deleteScript, false, nil)}
)

// ValueGet implements [bollard.ValueStore].
func (s *Store) ValueGet(ctx context.Context, r bollard.ValueGetRequest) (bollard.Value, error) {
	start, storedKey := time.Now(), s.Keys.Key(r.Key)
	result, err := s.tryFastGet(ctx, &r, storedKey, start)
	readAt := result.readAt
	if !r.Touch && isWriteRejection(err) {
		result = newReadOnlyRetry(result.retryParameters)
	} else if err != nil {
		return bollard.Value{}, err
	} else if !result.needsRetry {
		return result.getValue(readAt), nil
	}

	ctx, cancel := s.WithTimeoutFrom(ctx, start)
	defer cancel()
	it, op := s.newItem(r.Key, storedKey), getOperation
	it.TokenHash, it.Idle, it.noData, it.retryParameters = r.TokenHash, r.Idle, r.NoData, result.retryParameters
	if it.touch = r.Touch; r.Touch {
		op = touchOperation
	}
	if r.NoData {
		it.size = 0
	}
	result, err = s.executeItem(ctx, op, &it, start)
	if err == nil && (!r.NoData || result.value.Version == 0) {
		s.hints.recordSize(storedKey, result.size)
	}
	return result.getValue(readAt), err
}

// ValueGetMany implements [bollard.ValueStore].
func (s *Store) ValueGetMany(ctx context.Context, r bollard.ValueGetManyRequest) ([]bollard.Outcome[bollard.Value], error) {
	op, reads := getFastOperation, make([]readCall, len(r.Keys))
	if slices.ContainsFunc(r.Keys, func(key bollard.Key) bool { return key.Scope != "" }) {
		op = sessionReadOperation
	} else if r.Tracked {
		op = getTrackedOperation
	}
	for i, key := range r.Keys {
		s.initReadCall(&reads[i], &bollard.ValueGetRequest{Key: key}, s.Keys.Key(key))
	}
	readResults, err := op.DoMany(ctx, s.Dispatcher, reads)
	if err != nil {
		return nil, err
	}

	outcomes := make([]bollard.Outcome[bollard.Value], len(r.Keys))
	var calls []itemCall
	var indexes []int
	for i, key := range r.Keys {
		result, err := readResults[i].Value.toItemResult(readResults[i].Err)
		if isWriteRejection(err) {
			result, err = newReadOnlyRetry(result.retryParameters), nil
		}
		if err != nil || !result.needsRetry {
			outcomes[i] = bollard.Outcome[bollard.Value]{Value: result.getValue(readResults[i].Value.readAt), Err: err}
			continue
		}
		it := s.newItem(key, s.Keys.Key(key))
		it.retryParameters = result.retryParameters
		calls, indexes = append(calls, itemCall{Request: it}), append(indexes, i)
	}
	generalOutcomes, err := executeItems(ctx, s, getOperation, calls, func(r *itemResult) itemResult { return *r })
	if err != nil {
		return nil, err
	}
	for i, index := range indexes {
		o := &generalOutcomes[i]
		outcomes[index] = bollard.Outcome[bollard.Value]{Value: o.Value.getValue(readResults[index].Value.readAt), Err: o.Err}
	}
	return outcomes, nil
}

// ValuePut implements [bollard.ValueStore].
func (s *Store) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	start := time.Now()
	if canPutFast(&r) {
		if isApplied, err := s.tryFastPut(ctx, &r); isApplied || err != nil {
			return isApplied, err
		}
		var cancel context.CancelFunc
		ctx, cancel = s.WithTimeoutFrom(ctx, start)
		defer cancel()
	}
	it, op := s.newItem(r.Key, s.Keys.Key(r.Key)), putOperation
	if it.ValuePutRequest = r; isLarge(&r) {
		if _, err := s.GetTopology(ctx); err != nil { // IsSharded depends on it
			return false, err
		}
		it.asList, op = !s.IsSharded(), stagedPutOperation
		s.hints.recordSize(it.storedKey, getStoredSize(&r))
	}
	if r.IsRenewal() {
		op = renewOperation
	} else if r.Pending {
		op = reserveOperation
	}
	result, err := s.executeItem(ctx, op, &it, start)
	return result.isApplied, err
}

// ValueDelete implements [bollard.ValueStore].
func (s *Store) ValueDelete(ctx context.Context, r bollard.ValueDeleteRequest) ([]bollard.Outcome[bool], error) {
	calls := make([]itemCall, len(r.Targets))
	for i, t := range r.Targets {
		it := &calls[i].Request
		*it = s.newItem(t.Key, s.Keys.Key(t.Key))
		if it.TokenHash, it.IfVersion = t.TokenHash, t.IfVersion; t.Key.ID == "" {
			it.storedKey = getIndexKey(&s.Keys, t.Key)
			it.Key.Scope = "" // the script deletes the index as a corrupt value
		}
	}
	if len(calls) == 1 { // executeItem applies one timeout to all round trips
		result, err := s.executeItem(ctx, deleteOperation, &calls[0].Request, time.Now())
		if err != nil && !errors.Is(err, bollard.ErrCorrupt) {
			return nil, err
		}
		return []bollard.Outcome[bool]{{Value: result.isApplied, Err: err}}, nil
	}
	return executeItems(ctx, s, deleteOperation, calls, func(r *itemResult) bool { return r.isApplied })
}
