package cache

import (
	"cmp"
	"context"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// GetOrLoad returns the value of key. If there is none, or it no longer decodes as T, one caller
// among all processes runs its load and stores the result, and the others wait for it. Each
// caller returns when its own context is canceled.
//
// load runs on another goroutine. Its context has the values of ctx, and is canceled
// [Options].LoadGrace after ctx is. [Options].LoadLease after ctx is canceled, one more caller
// may run its load as well, and the first result is stored.
//
// An error from load is not cached. The callers of this Cache that waited for it get the error,
// and a caller in another process loads again. A panic is an error for the caller whose load
// panicked, and another caller takes over.
//
// If Delete, Set or Invalidate supersedes a load, its value is not stored, and is returned only
// to callers that arrived earlier. If the store cannot store the value, it is returned anyway.
//
// An entry older than [Options].RefreshAfter is returned immediately, and reloaded in the
// background.
func (c *Cache[T]) GetOrLoad(ctx context.Context, key string, load func(context.Context) (T, error), opts ...Option) (zero T, _ error) {
	const op = "cache.GetOrLoad"
	entry, err := c.newPutRequest(key, opts)
	if err == nil && load == nil {
		err = errNilLoader
	}
	if err != nil {
		return zero, c.wrapError(op, key, err)
	}
	newRequest := func() *loadRequest[T] {
		return &loadRequest[T]{cache: c, callerCtx: ctx, loader: newSingleKeyLoader(load), tags: entry.Tags, lifetime: entry.Lifetime}
	}
	refreshIfDue := func(version entryVersion) {
		if c.claimRefresh(version) {
			newRequest().startRefresh([]dueEntry{newDueEntry(key, version)})
		}
	}
	if value, version := c.getLocal(ctx, key); version != nil {
		refreshIfDue(*version)
		return value, nil
	}
	current := c.readEntry(ctx, key)
	if current.err == nil && current.Found() { // a hit avoids the allocations of resolveKeys
		if value, err := c.decodeEntry(key, &current); err == nil {
			refreshIfDue(current.getVersion())
			return value, nil
		}
	}
	state := resolver[T]{loadRequest: newRequest(), values: map[string]T{}}
	state.resolveKeys([]string{key}, []entryRead{current})
	return state.values[key], c.wrapError(op, key, state.err)
}

var errNilLoader = errs.Invalidf("load is nil")

// GetOrLoadMany is [Cache.GetOrLoad] for several keys. It calls load once, with the distinct
// missing keys that no other caller is loading, in the order of keys, and waits for the rest.
// Overlapping calls cannot deadlock. It calls load again only for keys that another caller did
// not deliver or that the store could not reserve, and in the background for entries older than
// [Options].RefreshAfter.
//
// A key that load omits is absent from the result, and nothing is stored for it. Keys that load
// was not asked for are ignored. The options apply to every value that it returns.
//
// If some keys fail, it returns the values of the others with the first error.
func (c *Cache[T]) GetOrLoadMany(ctx context.Context, keys []string, load func(context.Context, []string) (map[string]T, error), opts ...Option) (map[string]T, error) {
	const op = "cache.GetOrLoadMany"
	entry, err := c.parseOptions(opts)
	if err = cmp.Or(validate.Keys("key", keys), err); err == nil && load == nil {
		err = errNilLoader
	}
	if err != nil {
		return nil, c.wrapError(op, "", err)
	}
	request := &loadRequest[T]{cache: c, callerCtx: ctx, loader: load, tags: entry.Tags, lifetime: entry.Lifetime, acceptsOmission: true}
	state := resolver[T]{loadRequest: request, values: make(map[string]T, len(keys))}
	seen, remoteKeys := make(map[string]bool, len(keys)), make([]string, 0, len(keys))
	for _, key := range keys {
		if seen[key] {
			continue
		}
		seen[key] = true
		if value, version := c.getLocal(ctx, key); version != nil {
			state.recordHit(key, value, *version)
		} else {
			remoteKeys = append(remoteKeys, key)
		}
	}
	var reads []entryRead
	if len(remoteKeys) > 0 {
		reads = c.readEntries(ctx, remoteKeys)
	}
	state.resolveKeys(remoteKeys, reads)
	return state.values, c.wrapError(op, state.failedKey, state.err)
}
