package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/values"
)

// loadRequest holds the arguments of one call of GetOrLoad or GetOrLoadMany.
type loadRequest[T any] struct {
	cache     *Cache[T]
	callerCtx context.Context
	loader    func(context.Context, []string) (map[string]T, error)
	tags      []string
	lifetime  time.Duration // zero for no expiry

	acceptsOmission bool // a key may have no value, as in GetOrLoadMany
	isRefresh       bool
}

// loadResult is the outcome of loading one key. A caller to which it does not apply reads the
// key again; the zero value applies to none.
type loadResult[T any] struct {
	hasValue    bool
	value       T
	data        string // value, encoded
	isCacheable bool
	lifetime    time.Duration

	isOmitted bool // the loader succeeded without a value for the key
	err       error
	// isErrorShared applies err to the followers too, and not only to the leader.
	isErrorShared bool
	// reservationFailed means that the store could not reserve the key, so the loader did not run.
	reservationFailed bool
}

// newCommitRequest returns the write that stores result under key in place of ifVersion.
func (r *loadRequest[T]) newCommitRequest(key string, result *loadResult[T], ifVersion uint64) bollard.ValuePutRequest {
	return bollard.ValuePutRequest{
		Key: r.cache.newKey(key), Version: values.NewVersion(), Data: result.data, Tags: r.tags,
		Lifetime: r.cache.applyJitter(result.lifetime), Conditional: true, IfVersion: ifVersion,
	}
}

// runLoader calls the loader once and returns a result for each key. Counting from the
// cancellation of the caller's context, it calls onStall after LoadLease, and after LoadGrace it
// cancels the loader and returns zero results.
func (r *loadRequest[T]) runLoader(ctx context.Context, keys []string, onStall func()) []loadResult[T] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished := make(chan []loadResult[T], 1)
	go r.callLoader(ctx, keys, finished)

	var stalled, abandoned <-chan time.Time
	for callerDone := r.callerCtx.Done(); ; {
		select {
		case results := <-finished:
			return results
		case <-callerDone:
			callerDone, stalled, abandoned = nil, time.After(r.cache.loadLease), time.After(r.cache.loadGrace)
		case <-stalled:
			onStall()
		case <-abandoned:
			return make([]loadResult[T], len(keys))
		}
	}
}

// callLoader sends on finished exactly once, even if the loader panics or calls runtime.Goexit.
func (r *loadRequest[T]) callLoader(ctx context.Context, keys []string, finished chan<- []loadResult[T]) {
	results, hasReturned := make([]loadResult[T], len(keys)), false
	defer func() {
		if !hasReturned {
			err := newPanicError(recover())
			results = slices.Repeat([]loadResult[T]{{err: err}}, len(keys))
			if r.callerCtx.Err() != nil && !r.isRefresh { // no caller will receive the error
				slog.ErrorContext(ctx, "bollard: a cache's loader panicked", "cache", r.cache.name, "error", err)
			}
		}
		finished <- results
	}()
	var ttlOverride atomic.Pointer[time.Duration]
	loaded, err := r.loader(context.WithValue(ctx, loadTTLKey{}, &ttlOverride), slices.Clone(keys))
	lifetime, isCacheable := r.lifetime, true
	if ttl := ttlOverride.Load(); ttl != nil {
		var ttlErr error
		lifetime, ttlErr = convertTTL(*ttl)
		isCacheable = ttlErr == nil
	}
	for i, key := range keys {
		result := &results[i]
		if value, found := loaded[key]; err != nil {
			result.err = err
		} else if !found {
			result.isOmitted = true
		} else if result.data, result.err = codec.Encode(r.cache.codec, value); result.err == nil {
			result.hasValue, result.value, result.isCacheable, result.lifetime = true, value, isCacheable, lifetime
		}
		// The loader may have used its caller's context, whose cancellation must not fail a follower.
		result.isErrorShared = result.err != nil && r.callerCtx.Err() == nil
	}
	hasReturned = true
}

func newPanicError(cause any) error {
	switch cause := cause.(type) {
	case nil:
		return errors.New("the loader called runtime.Goexit")
	case error:
		return fmt.Errorf("the loader panicked: %w\n%s", cause, debug.Stack())
	default:
		return fmt.Errorf("the loader panicked: %v\n%s", cause, debug.Stack())
	}
}
