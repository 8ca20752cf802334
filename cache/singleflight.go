package cache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/renew"
)

// load is the loading of one key. Several loads can share one call of a loader. The caller that
// starts a load is its leader, and the other callers of the same Cache that wait for it are its
// followers. It can outlive all of them.
type load[T any] struct {
	key    string
	leader *loadRequest[T]

	reservation *reservation[T] // nil if the load is unreserved
	hasStarted  bool            // an unreserved load has called its loader; guarded by loadRegistry.mu

	detachOnce sync.Once
	detached   chan struct{} // closed when the followers should stop waiting and read the key again
	done       chan struct{}
	result     loadResult[T] // set before done is closed
}

// loadRegistry holds the loads of one Cache that a caller can join.
type loadRegistry[T any] struct {
	reserved sync.Map // from the version of a reservation to its *load[T]

	mu         sync.Mutex          // guards unreserved
	unreserved map[string]*load[T] // the latest unreserved load of each key
}

// findReserved returns the load whose reservation has the given version, or nil.
func (r *loadRegistry[T]) findReserved(version uint64) *load[T] {
	found, _ := r.reserved.Load(version)
	l, _ := found.(*load[T])
	return l
}

func (r *loadRequest[T]) newLoad(key string) *load[T] {
	return &load[T]{key: key, leader: r, detached: make(chan struct{}), done: make(chan struct{})}
}

func getLoadKeys[T any](loads []*load[T]) []string {
	keys := make([]string, len(loads))
	for i, l := range loads {
		keys[i] = l.key
	}
	return keys
}

// waitForResult returns the result of l. A follower gets a zero result if it is detached first.
func (l *load[T]) waitForResult(caller *loadRequest[T]) (loadResult[T], error) {
	detached := l.detached
	if caller == l.leader {
		detached = nil
	}
	select {
	case <-l.done:
		return l.result, nil
	case <-detached:
		return loadResult[T]{}, nil
	case <-caller.callerCtx.Done():
		return loadResult[T]{}, newLoadWaitError(caller.callerCtx.Err())
	}
}

func (l *load[T]) detachFollowers() {
	l.unregisterReservation()
	l.detachOnce.Do(func() { close(l.detached) })
}

func (l *load[T]) unregisterReservation() {
	if l.reservation != nil {
		l.leader.cache.loads.reserved.Delete(l.reservation.version)
	}
}

// finishReserved publishes the result. If needsRelease is set, the store has failed and may still
// hold the reservation, so it also tries to release that, without delaying any caller.
func (l *load[T]) finishReserved(ctx context.Context, needsRelease bool) {
	l.unregisterReservation()
	close(l.done)
	if needsRelease {
		go func() { _ = l.reservation.release(ctx) }() // if this fails too, the reservation expires
	}
}

// runReserved reserves the keys of loads, calls the loader once for those that it obtained, and
// stores the results. It waits for no other load, so overlapping batches cannot deadlock.
//
// It runs on its own goroutine, so that a leader whose context is canceled leaves no reservation
// behind.
func (r *loadRequest[T]) runReserved(loads []*load[T]) {
	ctx, sentAt := context.WithoutCancel(r.callerCtx), time.Now()
	held := make([]*load[T], len(loads))
	forEachConcurrently(loads, func(i int, l *load[T]) {
		r.cache.loads.reserved.Store(l.reservation.version, l)
		isReserved, err := l.reservation.put(ctx, l.reservation.replacedVersion)
		if isReserved {
			held[i] = l
			return
		}
		if l.result.reservationFailed = errs.IsStoreFailure(err); !l.result.reservationFailed {
			l.result.err = err
		}
		l.finishReserved(ctx, errors.Is(err, bollard.ErrOutcomeUnknown))
	})
	if held = slices.DeleteFunc(held, func(l *load[T]) bool { return l == nil }); len(held) == 0 {
		return
	}

	stopRenewal := startRenewal(ctx, sentAt, r.cache.loadLease, held, func(ctx context.Context, l *load[T]) (bool, error) {
		isHeld, err := l.reservation.put(ctx, l.reservation.version)
		if !isHeld && err == nil && l.reservation.accepted.Pending { // an earlier load may have stored its result
			l.detachFollowers()
		}
		return isHeld, err
	})
	results := r.runLoader(ctx, getLoadKeys(held), func() {
		stopRenewal()
		forEachConcurrently(held, func(_ int, l *load[T]) {
			l.reservation.offerTakeover(ctx)
			l.detachFollowers()
		})
	})
	stopRenewal()
	forEachConcurrently(held, func(i int, l *load[T]) {
		var err error
		if l.result = results[i]; l.result.isCacheable {
			err = l.reservation.commit(ctx, &l.result)
		} else {
			err = l.reservation.release(ctx)
		}
		l.finishReserved(ctx, err != nil)
	})
}

// startRenewal periodically calls renewItem for each of items, whose leases of length ttl were
// requested at sentAt. It continues until stop is called or no item is held any more.
func startRenewal[E any](ctx context.Context, sentAt time.Time, ttl time.Duration, items []E,
	renewItem func(context.Context, E) (isHeld bool, _ error),
) (stop func()) {
	lease := new(renew.Lease)
	lease.Confirm(sentAt, ttl)
	return lease.StartRenewal(ctx, ttl, func(ctx context.Context) {
		sentAt := time.Now()
		var isAnyHeld, hasFailure atomic.Bool
		forEachConcurrently(items, func(_ int, item E) {
			if isHeld, err := renewItem(ctx, item); isHeld {
				isAnyHeld.Store(true)
			} else if err != nil {
				hasFailure.Store(true)
			}
		})
		if isAnyHeld.Load() {
			lease.Confirm(sentAt, ttl)
		} else if !hasFailure.Load() {
			lease.Cancel(bollard.ErrConflict)
		}
	})
}

// startUnreserved loads keys without reservations, and returns the load to wait for of each: a
// new one, or an earlier one that has not started. Without the store nothing shows whether a
// running load has been superseded, so a caller never joins one. The loads of a key run
// sequentially, unless one stalls. A batch waits only for earlier batches, so it cannot deadlock.
func (r *loadRequest[T]) startUnreserved(keys []string) (awaited []*load[T]) {
	registry := &r.cache.loads
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if registry.unreserved == nil {
		registry.unreserved = map[string]*load[T]{}
	}
	var started, predecessors []*load[T]
	for _, key := range keys {
		l := registry.unreserved[key]
		if l == nil || l.hasStarted {
			if l != nil {
				predecessors = append(predecessors, l)
			}
			l = r.newLoad(key)
			registry.unreserved[key], started = l, append(started, l)
		}
		awaited = append(awaited, l)
	}
	if started != nil {
		go r.runUnreserved(started, predecessors)
	}
	return awaited
}

func (r *loadRequest[T]) runUnreserved(loads, predecessors []*load[T]) {
	for _, predecessor := range predecessors {
		select {
		case <-predecessor.done:
		case <-predecessor.detached:
		}
	}
	registry := &r.cache.loads
	registry.mu.Lock()
	for _, l := range loads {
		l.hasStarted = true
	}
	registry.mu.Unlock()
	results := r.runLoader(context.WithoutCancel(r.callerCtx), getLoadKeys(loads), func() {
		for _, l := range loads {
			l.detachFollowers()
		}
	})
	registry.mu.Lock()
	defer registry.mu.Unlock()
	for i, l := range loads {
		if registry.unreserved[l.key] == l {
			delete(registry.unreserved, l.key)
		}
		l.result = results[i]
		close(l.done)
	}
}
