package cache

import (
	"context"
	"time"

	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/notify"
)

// pollInterval is how often a caller reads a key that another process is loading. Polling
// detects an expired reservation, an invalidated tag and a lost notification.
const pollInterval = 250 * time.Millisecond

// resolver obtains the values of one caller's keys, by reading, loading or waiting.
type resolver[T any] struct {
	*loadRequest[T]
	values     map[string]T
	unresolved []string   // the keys to read in the next round
	dueEntries []dueEntry // the hits that this caller has claimed, until their refresh starts

	err       error // the first failure, which is that of failedKey
	failedKey string

	notifications chan struct{} // nil until the keys are watched
}

// resolveKeys records the values of keys, which are distinct and have just been read. A key that
// fails does not stop the others.
func (r *resolver[T]) resolveKeys(keys []string, reads []entryRead) {
	ctx, c := r.callerCtx, r.cache
	var stopWatches []func()
	defer func() {
		for _, stop := range stopWatches {
			stop()
		}
	}()
	for {
		r.unresolved = nil
		loads := r.startLoads(keys, reads)
		r.waitForLoads(loads)
		if keys = r.unresolved; len(keys) == 0 {
			return
		}
		switch {
		case len(loads) > 0: // the keys may have changed during the wait
		case r.notifications == nil: // other processes are loading: subscribe, then read again
			r.notifications = make(chan struct{}, 1)
			for _, key := range keys {
				stopWatches = append(stopWatches, c.store.Watch(c.newKey(key), r.notifications))
			}
		default:
			if err := notify.Sleep(ctx, min(pollInterval, c.loadLease), r.notifications); err != nil {
				r.recordFailure(keys[0], newLoadWaitError(err))
				return
			}
		}
		reads = c.readEntries(ctx, keys)
	}
}

func (r *resolver[T]) recordHit(key string, value T, version entryVersion) {
	if r.values[key] = value; r.cache.claimRefresh(version) {
		r.dueEntries = append(r.dueEntries, newDueEntry(key, version))
	}
}

func (r *resolver[T]) recordFailure(key string, err error) {
	if r.err == nil {
		r.failedKey, r.err = key, err
	}
}

// startLoads records the hits among reads, starts loading the misses, and returns the loads of
// this Cache to wait for. It adds the keys that another process is loading to unresolved.
func (r *resolver[T]) startLoads(keys []string, reads []entryRead) (awaited []*load[T]) {
	c := r.cache
	var missed []*load[T]
	var degradedKeys []string
	for i, key := range keys {
		current, err := reads[i].Value, reads[i].err
		if err != nil {
			r.recordFailure(key, err)
			continue
		}
		if current.Found() {
			if value, err := c.decodeEntry(key, &reads[i]); err == nil {
				r.recordHit(key, value, reads[i].getVersion())
				continue
			}
		}
		if current.Degraded {
			degradedKeys = append(degradedKeys, key)
		} else if !current.Pending || isTakeoverOffer(current) {
			l := r.newLoad(key)
			l.reservation, missed = r.newReservation(key, current), append(missed, l)
		} else if running := c.loads.findReserved(current.Version); running != nil {
			// Having just read the reservation proves that nothing superseded its load before
			// this call began.
			awaited = append(awaited, running)
		} else {
			r.unresolved = append(r.unresolved, key)
		}
	}
	if r.dueEntries != nil {
		r.startRefresh(r.dueEntries)
		r.dueEntries = nil
	}
	if missed != nil {
		go r.runReserved(missed)
	}
	if degradedKeys != nil {
		awaited = append(awaited, r.startUnreserved(degradedKeys)...)
	}
	return append(awaited, missed...)
}

// waitForLoads records the result of each load, or adds its key to unresolved if the result does
// not apply to this caller.
func (r *resolver[T]) waitForLoads(loads []*load[T]) {
	var unreservedKeys []string
	for _, l := range loads {
		result, err := l.waitForResult(r.loadRequest)
		switch isLeader := l.leader == r.loadRequest; {
		case err != nil:
			r.recordFailure(l.key, err)
		case result.reservationFailed && isLeader:
			unreservedKeys = append(unreservedKeys, l.key)
		case result.err != nil && (result.isErrorShared || isLeader):
			r.recordFailure(l.key, result.err)
		case result.hasValue && isLeader:
			r.values[l.key] = result.value
		case result.hasValue: // each follower gets a separate copy
			if value, err := codec.Decode[T](r.cache.codec, result.data); err != nil {
				r.recordFailure(l.key, err)
			} else {
				r.values[l.key] = value
			}
		case !result.isOmitted || !r.acceptsOmission:
			r.unresolved = append(r.unresolved, l.key)
		}
	}
	if unreservedKeys != nil {
		r.waitForLoads(r.startUnreserved(unreservedKeys))
	}
}

// newSingleKeyLoader adapts the loader of GetOrLoad to the signature of a batch loader.
func newSingleKeyLoader[T any](loader func(context.Context) (T, error)) func(context.Context, []string) (map[string]T, error) {
	return func(ctx context.Context, keys []string) (map[string]T, error) {
		value, err := loader(ctx)
		return map[string]T{keys[0]: value}, err
	}
}
