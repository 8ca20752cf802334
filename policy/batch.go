package policy

import (
	"context"
	"slices"

	"github.com/bollard-go/bollard"
)

// batchSpec describes an operation whose request Q lists items of type I, each of which has
// its own result of type R.
type batchSpec[Q, I, R any] struct {
	getItems  func(Q) []I
	withItems func(Q, []I) Q // returns a copy of the request with only the given items
	getKey    func(Q, I) bollard.Key

	// The remaining fields are optional. getOutcome is as in hooks.
	getOutcome func(R) Outcome
	// fallback receives a request for the items that failed, and returns a result for each, or nil.
	fallback func(context.Context, Fallback, Q) []bollard.Outcome[R]
	// getCached and putCached read and update the deny cache for one item.
	getCached func(*wrapper, I, *lookupState, *R) bool
	putCached func(*wrapper, I, *lookupState, *R)
}

// runBatch is runOperation for a batch. Each policy applies only to the items that need it.
func runBatch[Q request, I, R any](ctx context.Context, w *wrapper, name string, q Q,
	method storeMethod[Q, []bollard.Outcome[R]], spec *batchSpec[Q, I, R],
) ([]bollard.Outcome[R], error) {
	b := batchCall[Q, I, R]{spec: spec, method: method, request: q, items: spec.getItems(q)}
	if len(b.items) == 0 {
		return runOperation(ctx, w, multiShard(name, bollard.Key{}), q, method, nil)
	}
	b.call = call{wrapper: w, isBatch: true, target: singleShard(name, spec.getKey(q, b.items[0]))}
	ctx = b.notifyStart(ctx, len(b.items))
	if w.isCanceledOrClosed(ctx) {
		b.results = b.expandResults(method(w.next, ctx, q))
	} else {
		b.results = make([]bollard.Outcome[R], len(b.items))
		b.runPolicies(ctx)
	}
	if w.observer.Done != nil {
		b.reportResults(ctx)
	}
	if !b.hasItemResults {
		return nil, b.results[0].Err
	}
	return b.results, nil
}

// batchCall is one call of a batch operation. An indexes parameter of its methods lists
// positions in items and results, in ascending order.
type batchCall[Q request, I, R any] struct {
	call
	spec    *batchSpec[Q, I, R]
	method  storeMethod[Q, []bollard.Outcome[R]]
	request Q
	items   []I
	results []bollard.Outcome[R]
	// hasItemResults is false while every attempt has failed as a whole. The caller then gets
	// one error instead of results.
	hasItemResults bool
}

func (b *batchCall[Q, I, R]) runPolicies(ctx context.Context) {
	var lookups []lookupState
	if b.wrapper.denyCache != nil && b.spec.getCached != nil {
		lookups = make([]lookupState, len(b.items))
	}
	uncached := make([]int, 0, len(b.items))
	for i, item := range b.items {
		if lookups != nil && b.spec.getCached(b.wrapper, item, &lookups[i], &b.results[i].Value) {
			b.event.Cached, b.hasItemResults = true, true
		} else {
			uncached = append(uncached, i)
		}
	}
	if len(uncached) == 0 {
		return
	}
	pending := uncached
	if gaveUp := b.runWithRetry(ctx, func() bool {
		pending = b.attemptItems(ctx, pending)
		return len(pending) > 0
	}); gaveUp {
		for _, i := range pending {
			b.results[i].Err = addContextError(ctx, b.results[i].Err)
		}
	}
	var failed []int
	for _, i := range uncached {
		switch result := &b.results[i]; {
		case result.Err == nil && lookups != nil:
			b.spec.putCached(b.wrapper, b.items[i], &lookups[i], &result.Value)
		case result.Err != nil && b.spec.fallback != nil && b.needsFallback(ctx, result.Err):
			failed = append(failed, i)
		}
	}
	if failed != nil {
		b.applyFallback(ctx, failed)
	}
}

func (b *batchCall[Q, I, R]) applyFallback(ctx context.Context, indexes []int) {
	for j, fallbackResult := range b.spec.fallback(ctx, b.wrapper.fallback, b.newSubrequest(indexes)) {
		if result := &b.results[indexes[j]]; fallbackResult.Err == nil {
			if !b.event.Fallback {
				b.event.Fallback, b.event.Err, b.hasItemResults = true, result.Err, true
			}
			*result = fallbackResult
		}
	}
}

// attemptItems sends the items at indexes once, except those that a circuit breaker rejects, and
// returns the indexes to retry. The items of one shard share a permit, and so count as one call.
func (b *batchCall[Q, I, R]) attemptItems(ctx context.Context, indexes []int) (retryIndexes []int) {
	var permits shardPermits
	defer permits.release()
	var itemPermits []*permit // parallel to indexes; nil without the breaker policy
	if w := b.wrapper; w.breakers != nil {
		permitted := make([]int, 0, len(indexes))
		itemPermits = make([]*permit, 0, len(indexes))
		for _, i := range indexes {
			p, err := permits.acquire(w.breakers, w.next.Shard(b.spec.getKey(b.request, b.items[i])))
			if err != nil {
				b.results[i].Err = mergeAttemptErrors(ctx, b.results[i].Err, err)
				continue
			}
			permitted, itemPermits = append(permitted, i), append(itemPermits, p)
		}
		if indexes = permitted; len(indexes) == 0 {
			return nil
		}
	}
	b.hasItemResults = b.hasItemResults || len(indexes) < len(b.items)
	request := b.newSubrequest(indexes)
	var results []bollard.Outcome[R]
	timedOut, err := b.sendWithTimeout(ctx, &request, b.method, &results)
	results = b.expandResults(results, err)
	var unguarded permit
	for j, i := range indexes {
		p := &unguarded
		if itemPermits != nil {
			p = itemPermits[j]
		}
		err := b.finishAttempt(ctx, p, results[j].Err, timedOut)
		if err != nil && isRetryable(err, b.spec.withItems(b.request, b.items[i:i+1]).IsIdempotent()) {
			retryIndexes = append(retryIndexes, i)
		}
		b.results[i] = bollard.Outcome[R]{Value: results[j].Value, Err: mergeAttemptErrors(ctx, b.results[i].Err, err)}
	}
	return retryIndexes
}

// expandResults converts the store's return values to per-item results. If the call failed as a
// whole, it returns a result with err for every item of the batch.
func (b *batchCall[Q, I, R]) expandResults(results []bollard.Outcome[R], err error) []bollard.Outcome[R] {
	if err != nil {
		return slices.Repeat([]bollard.Outcome[R]{{Err: err}}, len(b.items))
	}
	b.hasItemResults = true
	return results
}

// newSubrequest returns the request for the items at indexes.
func (b *batchCall[Q, I, R]) newSubrequest(indexes []int) Q {
	if len(indexes) == len(b.items) {
		return b.request
	}
	items := make([]I, len(indexes))
	for j, i := range indexes {
		items[j] = b.items[i]
	}
	return b.spec.withItems(b.request, items)
}

func (b *batchCall[Q, I, R]) reportResults(ctx context.Context) {
	var firstErr error
	for _, result := range b.results {
		b.addOutcome(b.classifyResult(ctx, result.Value, result.Err, b.spec.getOutcome))
		if firstErr == nil {
			firstErr = result.Err
		}
	}
	b.notifyDone(ctx, firstErr)
}
