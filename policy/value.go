package policy

import (
	"context"
	"slices"

	"github.com/bollard-go/bollard"
)

func (w *wrapper) ValueGet(ctx context.Context, r bollard.ValueGetRequest) (bollard.Value, error) {
	return runOperation(ctx, w, singleShard("ValueGet", r.Key), r, bollard.Store.ValueGet, &valueGet)
}

func (w *wrapper) ValueGetMany(ctx context.Context, r bollard.ValueGetManyRequest) ([]bollard.Outcome[bollard.Value], error) {
	return runBatch(ctx, w, "ValueGetMany", r, bollard.Store.ValueGetMany, &valueGetMany)
}

func (w *wrapper) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	return runOperation(ctx, w, singleShard("ValuePut", r.Key), r, bollard.Store.ValuePut, &valuePut)
}

func (w *wrapper) ValueDelete(ctx context.Context, r bollard.ValueDeleteRequest) ([]bollard.Outcome[bool], error) {
	return runBatch(ctx, w, "ValueDelete", r, bollard.Store.ValueDelete, &valueDelete)
}

func (w *wrapper) ValueInvalidate(ctx context.Context, r bollard.ValueInvalidateRequest) error {
	return runWithoutReply(ctx, w, multiShard("ValueInvalidate", bollard.Key{Kind: r.Kind, Name: r.Name}), r, bollard.Store.ValueInvalidate)
}

func (w *wrapper) ValueList(ctx context.Context, r bollard.ValueListRequest) (bollard.Page, error) {
	return runOperation(ctx, w, singleShard("ValueList", r.Key), r, bollard.Store.ValueList, nil)
}

func (w *wrapper) Scan(ctx context.Context, r bollard.ScanRequest) (bollard.Page, error) {
	return runOperation(ctx, w, multiShard("Scan", bollard.Key{Kind: r.Kind, Name: r.Name}), r, bollard.Store.Scan, nil)
}

var valueGet = hooks[bollard.ValueGetRequest, bollard.Value]{
	getOutcome: getValueOutcome,
	fallback: func(_ context.Context, f Fallback, r bollard.ValueGetRequest) (bollard.Value, bool) {
		return bollard.Value{Degraded: true}, f.treatsFailureAsMiss(r.Key)
	},
}

var valuePut = hooks[bollard.ValuePutRequest, bool]{getOutcome: func(stored bool) Outcome {
	if stored {
		return OutcomeOK
	}
	return OutcomeConflict
}}

var valueGetMany = batchSpec[bollard.ValueGetManyRequest, bollard.Key, bollard.Value]{
	getItems: func(r bollard.ValueGetManyRequest) []bollard.Key { return r.Keys },
	withItems: func(r bollard.ValueGetManyRequest, keys []bollard.Key) bollard.ValueGetManyRequest {
		r.Keys = keys
		return r
	},
	getKey:     func(_ bollard.ValueGetManyRequest, key bollard.Key) bollard.Key { return key },
	getOutcome: getValueOutcome,
	fallback: func(_ context.Context, f Fallback, r bollard.ValueGetManyRequest) []bollard.Outcome[bollard.Value] {
		if slices.ContainsFunc(r.Keys, func(key bollard.Key) bool { return !f.treatsFailureAsMiss(key) }) {
			return nil
		}
		return slices.Repeat([]bollard.Outcome[bollard.Value]{{Value: bollard.Value{Degraded: true}}}, len(r.Keys))
	},
}

var valueDelete = batchSpec[bollard.ValueDeleteRequest, bollard.ValueTarget, bool]{
	getItems: func(r bollard.ValueDeleteRequest) []bollard.ValueTarget { return r.Targets },
	withItems: func(_ bollard.ValueDeleteRequest, targets []bollard.ValueTarget) bollard.ValueDeleteRequest {
		return bollard.ValueDeleteRequest{Targets: targets}
	},
	getKey: func(_ bollard.ValueDeleteRequest, t bollard.ValueTarget) bollard.Key { return t.Key },
}

// treatsFailureAsMiss reports whether a failed read of key is returned as a miss. It is false
// for a session, where a miss would log the user out.
func (f Fallback) treatsFailureAsMiss(key bollard.Key) bool {
	return key.Kind == bollard.KindCache && f.mode != failClosed
}

func getValueOutcome(v bollard.Value) Outcome {
	if v.Found() {
		return OutcomeHit
	}
	return OutcomeMiss
}
