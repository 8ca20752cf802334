// Package local is the in-process tier of a cache: a size-bounded map whose entries are served only
// while they are known to be at most MaxStaleness out of date.
package local

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/maypok86/otter/v2"

	"github.com/bollard-go/bollard"
)

// The estimated bytes of bookkeeping for an entry, and for each of its tags.
const (
	entryOverhead = 128
	tagOverhead   = 96
)

// Tier holds values of type V. It implements [bollard.ValueListener]. Its times are durations
// since origin, on the monotonic clock.
type Tier[V any] struct {
	entries      *otter.Cache[string, *entry[V]]
	tags         tagIndex[V]
	maxStaleness time.Duration
	origin       time.Time
	// confirmedUntil has the time of the latest confirmation of each partition.
	confirmedUntil [bollard.PartitionCount]atomic.Int64

	// Each invalidation takes the next sequence number, and records it under the hash of its key or
	// tag, or under its partitions. Put compares those with its Fill.
	sequence       atomic.Uint64
	seed           maphash.Seed
	mu             sync.Mutex // orders Put and invalidations, and guards the fields below
	nameSequences  [4096]uint64
	resetSequences [bollard.PartitionCount]uint64
}

type entry[V any] struct {
	value                  V
	key                    string
	tags                   []string
	validatedAt, expiresAt time.Duration
	size                   uint32
	partition              uint8
	isRemoved              atomic.Bool
}

// New returns an empty tier. It starts no goroutine, now or later.
func New[V any](maxBytes int64, maxStaleness time.Duration) *Tier[V] {
	t := &Tier[V]{maxStaleness: maxStaleness, origin: time.Now(), seed: maphash.MakeSeed()}
	t.entries = otter.Must(&otter.Options[string, *entry[V]]{
		MaximumWeight: uint64(maxBytes),
		Weigher:       func(_ string, e *entry[V]) uint32 { return e.size },
		Executor:      func(maintain func()) { maintain() },
		OnAtomicDeletion: func(event otter.DeletionEvent[string, *entry[V]]) {
			event.Value.isRemoved.Store(true)
			t.tags.removeEntry(event.Value)
		},
	})
	return t
}

// Get returns the value of key, which the caller must not modify, or nil.
func (t *Tier[V]) Get(key string) *V {
	e, found := t.entries.GetIfPresent(key)
	if !found {
		return nil
	}
	now, validUntil := time.Since(t.origin), max(e.validatedAt, time.Duration(t.confirmedUntil[e.partition].Load()))
	// isRemoved is read last, because a confirmation does not cover an entry that was removed before it.
	if now-validUntil < t.maxStaleness && now < e.expiresAt && !e.isRemoved.Load() {
		return &e.value
	}
	t.entries.ComputeIfPresent(key, func(current *entry[V]) (*entry[V], otter.ComputeOp) {
		if current != e {
			return current, otter.CancelOp
		}
		return nil, otter.InvalidateOp
	})
	return nil
}

// Fill identifies the start of a read from the store.
type Fill struct {
	sequence uint64
	sentAt   time.Duration
}

// StartFill must be called before the read whose result is passed to Put.
func (t *Tier[V]) StartFill() Fill { return Fill{t.sequence.Load(), time.Since(t.origin)} }

// Put stores value, the decoded form of the tracked read stored, unless an invalidation since the
// start of fill may apply to it.
func (t *Tier[V]) Put(fill Fill, key bollard.Key, stored *bollard.Value, value V) {
	e := &entry[V]{value: value, key: strings.Clone(key.ID), partition: uint8(key.Partition()), validatedAt: fill.sentAt, expiresAt: 1<<63 - 1}
	if stored.Expires != 0 { // ReadAt is rounded down, by less than the millisecond that is subtracted
		e.expiresAt = fill.sentAt + time.Duration(stored.Expires-stored.Tracking.ReadAt-1)*time.Millisecond
	}
	size := entryOverhead + int(unsafe.Sizeof(*e)) + len(key.ID) + len(stored.Data)
	for _, tag := range stored.Tracking.Tags {
		e.tags, size = append(e.tags, strings.Clone(tag)), size+tagOverhead+len(tag)
	}
	e.size = uint32(size)

	t.mu.Lock()
	defer t.mu.Unlock()
	lastInvalidation := max(t.resetSequences[e.partition], *t.getNameSequence(e.key))
	for _, tag := range e.tags {
		lastInvalidation = max(lastInvalidation, *t.getNameSequence(tag))
	}
	current, found := t.entries.GetEntryQuietly(e.key)
	if lastInvalidation > fill.sequence || found && current.Value.validatedAt > e.validatedAt {
		return
	}
	t.tags.addEntry(e)
	t.entries.Set(e.key, e)
}

func (t *Tier[V]) getNameSequence(name string) *uint64 {
	return &t.nameSequences[maphash.String(t.seed, name)%uint64(len(t.nameSequences))]
}

// InvalidateValue implements [bollard.ValueListener].
func (t *Tier[V]) InvalidateValue(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*t.getNameSequence(id) = t.sequence.Add(1)
	t.entries.Invalidate(id)
}

// InvalidateTag implements [bollard.ValueListener].
func (t *Tier[V]) InvalidateTag(tag string, partitions bollard.PartitionSet) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*t.getNameSequence(tag) = t.sequence.Add(1)
	for _, key := range t.tags.listKeys(tag, partitions) {
		t.entries.Invalidate(key)
	}
}

// Reset implements [bollard.ValueListener].
func (t *Tier[V]) Reset(partitions bollard.PartitionSet) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Confirm(partitions, t.origin)
	t.invalidateEntries(partitions, func(string) bool { return true })
}

// InvalidateMatching removes the entries whose keys satisfy matchKey.
func (t *Tier[V]) InvalidateMatching(matchKey func(string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.invalidateEntries(bollard.AllPartitions, matchKey)
}

// invalidateEntries removes the entries in partitions whose keys satisfy matchKey, and rejects every
// fill of partitions that is in flight. t.mu must be held.
func (t *Tier[V]) invalidateEntries(partitions bollard.PartitionSet, matchKey func(string) bool) {
	for partition := range t.resetSequences {
		if partitions.Contains(partition) {
			t.resetSequences[partition] = t.sequence.Add(1)
		}
	}
	for e := range t.entries.Values() {
		if partitions.Contains(int(e.partition)) && matchKey(e.key) {
			t.entries.Invalidate(e.key)
		}
	}
}

// Confirm implements [bollard.ValueListener].
func (t *Tier[V]) Confirm(partitions bollard.PartitionSet, until time.Time) {
	for partition := range t.confirmedUntil {
		if partitions.Contains(partition) {
			t.confirmedUntil[partition].Store(int64(until.Sub(t.origin)))
		}
	}
}

// GetSize returns the number of entries, and their estimated size in bytes.
func (t *Tier[V]) GetSize() (entryCount, byteCount int64) {
	t.mu.Lock() // excludes a Put that has not evicted yet
	defer t.mu.Unlock()
	t.entries.CleanUp()
	return int64(t.entries.EstimatedSize()), int64(t.entries.WeightedSize())
}
