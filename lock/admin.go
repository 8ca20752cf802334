package lock

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// Holder describes one lease on a key.
type Holder struct {
	Label  string // from [Label]
	Shared bool
	Fence  int64
	TTL    time.Duration // the remaining time
}

// Waiter describes one caller that waits for a key.
type Waiter struct {
	Label  string // from [Label]
	Shared bool
}

// maxListedWaiters is how many entries of the wait queue ListWaiters reads.
const maxListedWaiters = 1000

// ListHolders returns the holders of key, in the order of their grants.
func (l *Locker) ListHolders(ctx context.Context, key string) ([]Holder, error) {
	entries, err := l.inspectKey(ctx, "lock.ListHolders", key, 0)
	var holders []Holder
	for _, e := range entries {
		if e.Fence != 0 {
			holders = append(holders, Holder(e))
		}
	}
	slices.SortFunc(holders, func(a, b Holder) int { return cmp.Compare(a.Fence, b.Fence) })
	return holders, err
}

// ListWaiters returns the waiters for key: those that are about to claim a permit, and
// then up to the first 1,000 of the wait queue, in FIFO order.
func (l *Locker) ListWaiters(ctx context.Context, key string) ([]Waiter, error) {
	entries, err := l.inspectKey(ctx, "lock.ListWaiters", key, maxListedWaiters)
	var waiters []Waiter
	for _, e := range entries {
		if e.Fence == 0 {
			waiters = append(waiters, Waiter{Label: e.Label, Shared: e.Shared})
		}
	}
	return waiters, err
}

func (l *Locker) inspectKey(ctx context.Context, op, key string, maxWaiters int) ([]bollard.LeaseEntry, error) {
	if err := validate.Key(key); err != nil {
		return nil, l.wrapError(op, key, err)
	}
	entries, err := l.store.LeaseInspect(ctx, bollard.LeaseInspectRequest{Key: l.newKey(key), MaxWaiters: maxWaiters})
	if err != nil {
		return nil, l.wrapError(op, key, err)
	}
	return entries, nil
}

// ListKeys returns the keys that are held, sorted. It is not a snapshot: a key that is
// acquired or released during the call may or may not be listed.
func (l *Locker) ListKeys(ctx context.Context) ([]string, error) {
	keys, err := l.store.LeaseList(ctx, bollard.LeaseListRequest{Key: l.newKey("")})
	return keys, l.wrapError("lock.ListKeys", "", err)
}

// ForceRelease deletes every lease on key, and grants it to the next waiters.
//
// It is the exception to mutual exclusion: a holder detects the loss only at its next
// renewal or Extend, and may run until then. Fencing tokens still increase. No policy
// resends it after [bollard.ErrOutcomeUnknown], since it could release the next holder.
func (l *Locker) ForceRelease(ctx context.Context, key string) (releasedCount int, err error) {
	if err = validate.Key(key); err == nil {
		releasedCount, err = l.store.LeaseForceRelease(ctx, bollard.LeaseForceReleaseRequest{Key: l.newKey(key)})
	}
	return releasedCount, l.wrapError("lock.ForceRelease", key, err)
}
