package memory

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/bollard-go/bollard"
)

// evictionCandidate is an entry that may be evicted.
type evictionCandidate struct {
	key        bollard.Key
	lastUsedAt int64
}

// evict deletes the least recently used eighth of a sample of cache entries, and reports whether
// it found anything to delete. It keeps reservations, so that no key gets a second loader.
func (vs *valueState) evict() bool {
	entries := sampleValues(vs.cacheEntries, func(e *entry[valueRecord]) (lastUsedAt int64, evictable bool) {
		if !e.value.hasValidTags() {
			return 0, true
		}
		return e.value.lastUsedAt, !e.value.Pending
	})
	slices.SortFunc(entries, func(a, b evictionCandidate) int { return cmp.Compare(a.lastUsedAt, b.lastUsedAt) })
	for _, c := range entries[:(len(entries)+7)/8] {
		locked := vs.lockValue(&c.key)
		if locked.entry != nil && !locked.entry.value.Pending {
			locked.remove()
		}
		locked.sh.Unlock()
	}
	if len(entries) > 0 {
		return true
	}
	// A tag can outlive its entries.
	tags := sampleValues(vs.tags, func(e *entry[*valueTag]) (int64, bool) { return 0, e.key.Kind == bollard.KindCache })
	for _, c := range tags {
		vs.invalidateTag(c.key)
	}
	return len(tags) > 0
}

// sampleValues returns a few of the evictable entries of each shard.
func sampleValues[V any](t *table[V], classifyEntry func(*entry[V]) (lastUsedAt int64, evictable bool)) []evictionCandidate {
	const perShard = 2
	var sample []evictionCandidate
	for i := range t.shards {
		sizeLimit := len(sample) + perShard
		t.shards[i].forEachEntry(rand.Uint64(), func(e *entry[V]) bool {
			if lastUsedAt, evictable := classifyEntry(e); evictable {
				sample = append(sample, evictionCandidate{e.key, lastUsedAt})
			}
			return len(sample) < sizeLimit
		})
	}
	return sample
}
