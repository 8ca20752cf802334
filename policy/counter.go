package policy

import (
	"context"

	"github.com/bollard-go/bollard"
)

// Counters have no fallback: any value but the store's would be invented.

func (w *wrapper) CounterAdd(ctx context.Context, r bollard.CounterAddRequest) (bollard.CounterReply, error) {
	return runOperation(ctx, w, singleShard("CounterAdd", r.Key), r, bollard.Store.CounterAdd, nil)
}

func (w *wrapper) CounterSwap(ctx context.Context, r bollard.CounterSwapRequest) (bollard.CounterReply, error) {
	return runOperation(ctx, w, singleShard("CounterSwap", r.Key), r, bollard.Store.CounterSwap, nil)
}

func (w *wrapper) CounterGet(ctx context.Context, r bollard.CounterGetRequest) (bollard.CounterReply, error) {
	return runOperation(ctx, w, singleShard("CounterGet", r.Key), r, bollard.Store.CounterGet, nil)
}

func (w *wrapper) CounterGetMany(ctx context.Context, r bollard.CounterGetManyRequest) ([]bollard.Outcome[bollard.CounterReply], error) {
	return runBatch(ctx, w, "CounterGetMany", r, bollard.Store.CounterGetMany, &counterGetMany)
}

var counterGetMany = batchSpec[bollard.CounterGetManyRequest, bollard.Key, bollard.CounterReply]{
	getItems: func(r bollard.CounterGetManyRequest) []bollard.Key { return r.Keys },
	withItems: func(_ bollard.CounterGetManyRequest, keys []bollard.Key) bollard.CounterGetManyRequest {
		return bollard.CounterGetManyRequest{Keys: keys}
	},
	getKey: func(_ bollard.CounterGetManyRequest, key bollard.Key) bollard.Key { return key },
}
