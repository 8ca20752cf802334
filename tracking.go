package bollard

import (
	"context"
	"time"
)

// TrackingStore is the family of operations that supports a cache's in-process tier.
type TrackingStore interface {
	// TrackValues reports changes of the values of one name that have no Scope, until stop is called
	// or the store is closed. It does not block. A store that cannot track calls only
	// [ValueListener.Reset], when it is closed.
	TrackValues(r TrackRequest) (stop func())

	// ReportCacheEvent passes an event to the observers of the policies. An engine ignores it.
	ReportCacheEvent(ctx context.Context, e CacheEvent)
}

// TrackRequest subscribes to changes of values.
type TrackRequest struct {
	Kind Kind
	Name string
	// HeartbeatInterval is the requested time between two calls of [ValueListener.Confirm].
	HeartbeatInterval time.Duration
	Listener          ValueListener
}

// ValueListener receives changes of values. Its methods are called concurrently, and must not
// call the store. Any invalidation may be spurious, and an expiry need not be reported.
type ValueListener interface {
	// InvalidateValue reports that the value with this ID was written or deleted.
	InvalidateValue(id string)
	// InvalidateTag reports that tag was invalidated for the values in partitions.
	InvalidateTag(tag string, partitions PartitionSet)
	// Reset reports that any value in partitions may have changed, and revokes earlier confirmations.
	Reset(partitions PartitionSet)
	// Confirm reports that the listener has received every change in partitions that was made since
	// their last Reset and acknowledged before until. A store that reports each change before it
	// acknowledges it may pass a time in the future.
	Confirm(partitions PartitionSet, until time.Time)
}

// PartitionSet has one bit for each partition.
type PartitionSet uint32

// AllPartitions contains every partition.
const AllPartitions PartitionSet = 1<<PartitionCount - 1

// Contains reports whether partition is in the set.
func (s PartitionSet) Contains(partition int) bool { return s&(1<<partition) != 0 }

// TrackingInfo is what a caller needs to keep a copy of a value that it has read.
type TrackingInfo struct {
	Tags []string
	// ReadAt is the store's time during the call, in Unix milliseconds.
	ReadAt int64
}

// CacheEvent is activity of a cache that no store operation shows.
type CacheEvent struct {
	Name string // the name passed to cache.New
	Type CacheEventType
}

// CacheEventType classifies a [CacheEvent]. Each event concerns one key.
type CacheEventType uint8

// The types of a cache event.
const (
	CacheLocalHit         CacheEventType = iota + 1 // the in-process tier served a read
	CacheLocalMiss                                  // a read continued to the store
	CacheRefreshSucceeded                           // a background refresh loaded a result
	CacheRefreshFailed                              // a background refresh failed, and will be retried
)
