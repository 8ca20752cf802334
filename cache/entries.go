package cache

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache/internal/local"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/values"
)

// entryRead is the outcome of reading one entry from the store.
type entryRead struct {
	bollard.Value
	err  error
	fill local.Fill
}

// entryVersion identifies one write of an entry. Its times are the store's.
type entryVersion struct {
	version           uint64
	created, deadline int64
}

func (r *entryRead) getVersion() entryVersion { return entryVersion{r.Version, r.Created, r.Deadline} }

func (c *Cache[T]) readEntry(ctx context.Context, key string) entryRead {
	read := entryRead{fill: c.startFill()}
	read.Value, read.err = c.store.ValueGet(ctx, bollard.ValueGetRequest{Key: c.newKey(key), Tracked: c.local != nil})
	return read
}

// readBatch returns a read for each key. If the whole request fails, each has that error.
func (c *Cache[T]) readBatch(ctx context.Context, keys []string) ([]entryRead, error) {
	request := bollard.ValueGetManyRequest{Keys: make([]bollard.Key, len(keys)), Tracked: c.local != nil}
	for i, key := range keys {
		request.Keys[i] = c.newKey(key)
	}
	reads, fill := make([]entryRead, len(keys)), c.startFill()
	outcomes, err := c.store.ValueGetMany(ctx, request)
	for i := range reads {
		if reads[i].err = err; err == nil {
			reads[i] = entryRead{outcomes[i].Value, outcomes[i].Err, fill}
		}
	}
	return reads, err
}

// readEntries is readBatch, with the cheaper operation for a single key.
func (c *Cache[T]) readEntries(ctx context.Context, keys []string) []entryRead {
	if len(keys) == 1 {
		return []entryRead{c.readEntry(ctx, keys[0])}
	}
	reads, _ := c.readBatch(ctx, keys)
	return reads
}

// decodeEntry decodes a read that found a value, and adds the value to the in-process tier.
func (c *Cache[T]) decodeEntry(key string, read *entryRead) (T, error) {
	value, err := codec.Decode[T](c.codec, read.Data)
	if err == nil {
		c.putLocal(key, read, value)
	}
	return value, err
}

// deleteEntry deletes key if it has the given version.
func (c *Cache[T]) deleteEntry(ctx context.Context, key string, version uint64) error {
	_, err := values.Delete(ctx, c.store, bollard.ValueTarget{Key: c.newKey(key), IfVersion: version})
	return err
}

// maxConcurrentWrites bounds the store calls that one batch has in flight.
const maxConcurrentWrites = 256

// forEachConcurrently calls f for each of items, and waits for all calls. A network engine
// merges concurrent calls into few round trips.
func forEachConcurrently[E any](items []E, f func(index int, item E)) {
	if len(items) == 1 {
		f(0, items[0])
		return
	}
	var wg sync.WaitGroup
	var startedCount atomic.Int64
	for range min(len(items), maxConcurrentWrites) {
		wg.Go(func() {
			for i := int(startedCount.Add(1)) - 1; i < len(items); i = int(startedCount.Add(1)) - 1 {
				f(i, items[i])
			}
		})
	}
	wg.Wait()
}
