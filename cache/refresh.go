package cache

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/values"
)

// A refresh leaves the entry readable, so it cannot reserve the entry's key. It takes a refresh
// lock instead: a separate value that is named after the entry's version. It stores its result by
// compare-and-swap on that version, so a Set, Delete or Invalidate wins.

const (
	// minRefreshDelay and maxRefreshDelay bound the backoff after a failed refresh.
	minRefreshDelay = time.Second
	maxRefreshDelay = 30 * time.Second
)

var errRefreshTimeout = errors.New("the loader did not return within Options.LoadGrace")

// refreshState is the state of one Cache's background refreshes.
type refreshState struct {
	// claimed holds the entry versions for which this Cache must not start a refresh, because one
	// is in progress or was attempted recently.
	claimed sync.Map
	// clockOffset estimates the store's clock minus the local one, in milliseconds. The age of an
	// entry is measured on the store's clock, which a read does not return.
	clockOffset atomic.Int64
}

func (s *refreshState) getStoreTime() int64 { return time.Now().UnixMilli() + s.clockOffset.Load() }

func (s *refreshState) setStoreTime(storeTime int64) {
	s.clockOffset.Store(storeTime - time.Now().UnixMilli())
}

// dueEntry identifies an entry that is older than RefreshAfter.
type dueEntry struct {
	entryVersion
	key         string
	lockVersion uint64
}

func newDueEntry(key string, v entryVersion) dueEntry {
	return dueEntry{entryVersion: v, key: key, lockVersion: values.NewVersion()}
}

// claimRefresh reports whether the caller must start a refresh of v, which it has just read.
func (c *Cache[T]) claimRefresh(v entryVersion) bool {
	if c.refreshAfter == 0 {
		return false
	}
	age := c.refreshes.getStoreTime() - v.created
	if age < 0 { // the local clock is behind
		c.refreshes.setStoreTime(v.created)
	}
	if age < c.refreshAfter.Milliseconds() {
		return false
	}
	_, isClaimed := c.refreshes.claimed.LoadOrStore(v.version, struct{}{})
	return !isClaimed
}

// releaseClaim lets this Cache attempt another refresh of entry after delay.
func (c *Cache[T]) releaseClaim(entry dueEntry, delay time.Duration) {
	time.AfterFunc(delay, func() { c.refreshes.claimed.Delete(entry.version) })
}

// getRetryDelay returns how long to wait after a failed refresh of entry. The delay is the time
// for which the entry has been due, so it doubles with each failure without a stored count. It is
// at most half of the remaining TTL, so that a retry precedes the expiry.
func (c *Cache[T]) getRetryDelay(entry dueEntry) time.Duration {
	now := c.refreshes.getStoreTime()
	delay := min(now-entry.created-c.refreshAfter.Milliseconds(), maxRefreshDelay.Milliseconds())
	if entry.deadline != 0 {
		delay = min(delay, (entry.deadline-now)/2)
	}
	return max(time.Duration(delay)*time.Millisecond, c.getMinRetryDelay())
}

func (c *Cache[T]) getMinRetryDelay() time.Duration { return min(minRefreshDelay, c.refreshAfter) }

// getLockKey returns the key of the refresh lock. A Scope separates it from every user's key.
func (c *Cache[T]) getLockKey(entry dueEntry) bollard.Key {
	return bollard.Key{Kind: bollard.KindCache, Name: c.name, Scope: strconv.FormatUint(entry.version, 16), ID: "refresh"}
}

// putLock writes the refresh lock in place of ifVersion. It has the tags of the result.
func (r *loadRequest[T]) putLock(ctx context.Context, entry dueEntry, ifVersion uint64, lifetime time.Duration) (bool, error) {
	return r.cache.store.ValuePut(ctx, bollard.ValuePutRequest{
		Key: r.cache.getLockKey(entry), Version: entry.lockVersion, Tags: r.tags, Lifetime: lifetime, Conditional: true, IfVersion: ifVersion,
	})
}

// deleteLock releases the refresh lock, and reports whether it was still held.
func (c *Cache[T]) deleteLock(ctx context.Context, entry dueEntry) (wasHeld bool) {
	deletedCount, _ := values.Delete(ctx, c.store, bollard.ValueTarget{Key: c.getLockKey(entry), IfVersion: entry.lockVersion})
	return deletedCount > 0
}

// startRefresh reloads entries, which this Cache has claimed, in the background.
func (r *loadRequest[T]) startRefresh(entries []dueEntry) {
	// The caller does not wait, so LoadGrace counts from now.
	canceledCtx, cancel := context.WithCancel(context.Background())
	cancel()
	refresh := *r
	refresh.callerCtx, refresh.isRefresh = canceledCtx, true
	go refresh.runRefresh(context.WithoutCancel(r.callerCtx), entries)
}

// runRefresh calls the loader once, for those entries whose refresh lock it obtains.
func (r *loadRequest[T]) runRefresh(ctx context.Context, entries []dueEntry) {
	c, sentAt := r.cache, time.Now()
	forEachConcurrently(entries, func(i int, entry dueEntry) {
		if !r.acquireLock(ctx, entry) {
			c.releaseClaim(entry, c.getMinRetryDelay())
			entries[i].lockVersion = 0
		}
	})
	if entries = slices.DeleteFunc(entries, func(entry dueEntry) bool { return entry.lockVersion == 0 }); len(entries) == 0 {
		return
	}
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = entry.key
	}
	stopRenewal := startRenewal(ctx, sentAt, c.loadLease, entries, func(ctx context.Context, entry dueEntry) (bool, error) {
		return r.putLock(ctx, entry, entry.lockVersion, c.loadLease)
	})
	results := r.runLoader(ctx, keys, func() {})
	stopRenewal()

	var logOnce sync.Once
	forEachConcurrently(entries, func(i int, entry dueEntry) {
		delay, eventType := time.Duration(0), bollard.CacheRefreshSucceeded
		if err := r.commitRefresh(ctx, entry, &results[i]); err != nil {
			// Holding the lock during the delay makes every process back off. The new version keeps
			// a renewal that is still in flight from changing the delay.
			heldVersion := entry.lockVersion
			eventType = bollard.CacheRefreshFailed
			delay, entry.lockVersion = c.getRetryDelay(entry), values.NewVersion()
			_, _ = r.putLock(ctx, entry, heldVersion, delay)
			logOnce.Do(func() {
				slog.WarnContext(ctx, "bollard: a cache refresh failed; the old value is kept",
					"cache", c.name, "key", bollard.HashKey(entry.key), "retry_after", delay, "error", err)
			})
		}
		c.releaseClaim(entry, delay)
		c.reportEvent(ctx, eventType)
	})
}

// acquireLock reports whether it obtained the refresh lock of an entry that is still due.
func (r *loadRequest[T]) acquireLock(ctx context.Context, entry dueEntry) bool {
	c := r.cache
	if isAcquired, _ := r.putLock(ctx, entry, 0, c.loadLease); !isAcquired {
		return false
	}
	// The lock's creation time is the store's current time. The entry is read again, since another
	// process may have refreshed it and released the lock in the meantime.
	lock, _ := c.store.ValueGet(ctx, bollard.ValueGetRequest{Key: c.getLockKey(entry), NoData: true})
	if lock.Found() {
		c.refreshes.setStoreTime(lock.Created)
	}
	if lock.Created-entry.created >= c.refreshAfter.Milliseconds() {
		if current, _ := c.store.ValueGet(ctx, bollard.ValueGetRequest{Key: c.newKey(entry.key), NoData: true}); current.Version == entry.version {
			return true
		}
	}
	c.deleteLock(ctx, entry)
	return false
}

// commitRefresh applies result to entry and releases the lock. If it fails, the lock is still held.
func (r *loadRequest[T]) commitRefresh(ctx context.Context, entry dueEntry, result *loadResult[T]) error {
	c := r.cache
	switch {
	case result.err != nil:
		return result.err
	case !result.hasValue && !result.isOmitted:
		return errRefreshTimeout
	case !result.isCacheable: // the old value is known to be outdated
		if err := c.deleteEntry(ctx, entry.key, entry.version); err != nil {
			return err
		}
		c.deleteLock(ctx, entry)
		return nil
	}
	request := r.newCommitRequest(entry.key, result, entry.version)
	isStored, err := c.store.ValuePut(ctx, request)
	if err != nil {
		return err
	}
	// Invalidating a tag that only the new value has does not affect the old entry, so the write
	// succeeds. It does remove the lock, and the new value must then be deleted.
	if wasHeld := c.deleteLock(ctx, entry); isStored && !wasHeld && len(r.tags) > 0 {
		return c.deleteEntry(ctx, entry.key, request.Version)
	}
	return nil
}
