// Package cache stores typed values for all the processes that share a store.
//
// [Cache.GetOrLoad] prevents cache stampedes: it runs one loader for a key, however many callers
// miss it, and never stores a value that a Delete, Set or Invalidate has superseded. A miss is a
// result, not an error.
package cache

import (
	"cmp"
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/internal/values"
)

// Cache holds values of one type. It is safe for concurrent use.
type Cache[T any] struct {
	store     bollard.Store
	name      string
	codec     bollard.Codec
	ttl       time.Duration // zero for no expiry
	loadLease time.Duration
	loadGrace time.Duration
	loads     loadRegistry[T]

	ttlJitter    float64
	refreshAfter time.Duration // zero for no refresh
	refreshes    refreshState

	local *localState[T] // nil without Options.Local
}

// New returns a cache. It does no I/O. Caches with the same name share entries.
//
// It fails with ErrInvalid if T is a struct that the default codec would always store as {}.
func New[T any](s bollard.Store, name string, o Options) (*Cache[T], error) {
	c := &Cache[T]{store: s, name: name, codec: o.Codec, ttlJitter: o.TTLJitter}
	var ttlErr, leaseErr, graceErr, refreshErr error
	c.ttl, ttlErr = convertTTL(cmp.Or(o.TTL, defaultTTL))
	c.loadLease, leaseErr = validate.DurationOrDefault("LoadLease", o.LoadLease, defaultLoadLease)
	c.loadGrace, graceErr = validate.DurationOrDefault("LoadGrace", o.LoadGrace, defaultLoadGrace)
	c.refreshAfter, refreshErr = validate.DurationOrDefault("RefreshAfter", o.RefreshAfter, 0)
	if err := cmp.Or(validate.StoreAndName(s, name), ttlErr, leaseErr, graceErr, refreshErr, o.validateExpiry(c.ttl), codec.ValidateType[T](o.Codec), c.enableLocal(o.Local)); err != nil {
		return nil, c.wrapError("cache.New", "", err)
	}
	return c, nil
}

// Get returns the value of key, and reports whether there is one. A stored empty
// or nil value is a hit. An entry that does not decode as T is ErrCorrupt.
func (c *Cache[T]) Get(ctx context.Context, key string) (value T, found bool, _ error) {
	const op = "cache.Get"
	if err := validate.Key(key); err != nil {
		return value, false, c.wrapError(op, key, err)
	}
	if value, version := c.getLocal(ctx, key); version != nil {
		return value, true, nil
	}
	read := c.readEntry(ctx, key)
	if read.err != nil || !read.Found() {
		return value, false, c.wrapError(op, key, read.err)
	}
	value, err := c.decodeEntry(key, &read)
	return value, err == nil, c.wrapError(op, key, err)
}

// GetMany returns the values of those keys that have one, in few round trips.
//
// If only some keys fail, it returns the values of the others with an error that
// wraps a [bollard.BatchError].
func (c *Cache[T]) GetMany(ctx context.Context, keys []string) (map[string]T, error) {
	const op = "cache.GetMany"
	if err := validate.Keys("key", keys); err != nil {
		return nil, c.wrapError(op, "", err)
	}
	found := make(map[string]T, len(keys))
	var remoteKeys []string
	var remoteIndexes []int
	for i, key := range keys {
		if value, version := c.getLocal(ctx, key); version != nil {
			found[key] = value
		} else {
			remoteKeys, remoteIndexes = append(remoteKeys, key), append(remoteIndexes, i)
		}
	}
	if len(found) > 0 && len(remoteKeys) == 0 {
		return found, nil
	}
	reads, err := c.readBatch(ctx, remoteKeys)
	if err != nil && len(found) == 0 {
		return nil, c.wrapError(op, "", err)
	}
	outcomes := make([]bollard.Outcome[struct{}], len(keys))
	for i, key := range remoteKeys {
		read := &reads[i]
		if read.err == nil && read.Found() {
			var value T
			if value, read.err = c.decodeEntry(key, read); read.err == nil {
				found[key] = value
			}
		}
		outcomes[remoteIndexes[i]].Err = read.err
	}
	return found, errs.WrapBatch(op, c.newKey(""), keys, errs.FromOutcomes(outcomes))
}

// Set stores v under key, and replaces any previous value and its tags. A load of the key that is
// in progress will not store its result.
func (c *Cache[T]) Set(ctx context.Context, key string, v T, opts ...Option) error {
	r, err := c.newPutRequest(key, opts)
	if err == nil {
		r.Data, err = codec.Encode(c.codec, v)
	}
	if err == nil {
		r.Version, r.Lifetime = values.NewVersion(), c.applyJitter(r.Lifetime)
		_, err = c.store.ValuePut(ctx, r)
	}
	return c.wrapError("cache.Set", key, err)
}

func (c *Cache[T]) newKey(id string) bollard.Key {
	return bollard.Key{Kind: bollard.KindCache, Name: c.name, ID: id}
}

func (c *Cache[T]) wrapError(op, key string, err error) error {
	return errs.Wrap(op, c.newKey(key), err)
}
