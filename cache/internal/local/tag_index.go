package local

import (
	"sync"

	"github.com/bollard-go/bollard"
)

// tagIndex finds the entries that have a tag. A network engine stores a tag once per partition, and
// reports each separately.
type tagIndex[V any] struct {
	mu      sync.Mutex // guards entries; no other lock is taken while it is held
	entries map[partitionTag]map[*entry[V]]struct{}
}

type partitionTag struct {
	name      string
	partition uint8
}

func (x *tagIndex[V]) addEntry(e *entry[V]) {
	for _, name := range e.tags {
		tag := partitionTag{name, e.partition}
		x.mu.Lock()
		if x.entries == nil {
			x.entries = map[partitionTag]map[*entry[V]]struct{}{}
		}
		if x.entries[tag] == nil {
			x.entries[tag] = map[*entry[V]]struct{}{}
		}
		x.entries[tag][e] = struct{}{}
		x.mu.Unlock()
	}
}

func (x *tagIndex[V]) removeEntry(e *entry[V]) {
	for _, name := range e.tags {
		tag := partitionTag{name, e.partition}
		x.mu.Lock()
		if delete(x.entries[tag], e); len(x.entries[tag]) == 0 {
			delete(x.entries, tag)
		}
		x.mu.Unlock()
	}
}

// listKeys returns the keys of the entries in partitions that have the tag name.
func (x *tagIndex[V]) listKeys(name string, partitions bollard.PartitionSet) (keys []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for partition := range bollard.PartitionCount {
		if partitions.Contains(partition) {
			for e := range x.entries[partitionTag{name, uint8(partition)}] {
				keys = append(keys, e.key)
			}
		}
	}
	return keys
}
