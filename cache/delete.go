package cache

import (
	"context"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/glob"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/internal/values"
)

// Delete removes the keys, even if they are corrupt. Loads of them that are in progress will not
// store their results. A key without a value is not an error.
//
// If only some keys fail, the error wraps a [bollard.BatchError].
func (c *Cache[T]) Delete(ctx context.Context, keys ...string) error {
	const op = "cache.Delete"
	if err := validate.Keys("key", keys); err != nil {
		return c.wrapError(op, "", err)
	}
	targets := make([]bollard.ValueTarget, len(keys))
	for i, key := range keys {
		targets[i].Key = c.newKey(key)
	}
	_, err := values.Delete(ctx, c.store, targets...)
	return errs.WrapBatch(op, c.newKey(""), keys, err)
}

// DeleteMatching deletes the keys of this cache that match a glob pattern, and returns how many
// had a value, even if it then fails.
//
// A star matches any sequence of characters, and a question mark any one character. [abc] and
// [a-c] match a character in the set, and [^a] or [!a] a character outside it. A backslash escapes
// the next character.
//
// It scans all keys of every primary, one page at a time, and may miss a key that is written
// concurrently. Prefer [Cache.Invalidate] on a request's path.
func (c *Cache[T]) DeleteMatching(ctx context.Context, pattern string) (int, error) {
	const op = "cache.DeleteMatching"
	compiled, err := glob.Compile(pattern)
	if err != nil {
		return 0, c.wrapError(op, pattern, err)
	}
	deletedCount, err := values.DeletePages(ctx, c.store, c.newKey(""), func(cursor string) (bollard.Page, error) {
		return c.store.Scan(ctx, bollard.ScanRequest{Kind: bollard.KindCache, Name: c.name, Prefix: compiled.Prefix, Cursor: cursor})
	}, compiled.Match)
	if c.local != nil { // the scan does not return a key that another process has just deleted
		c.local.tier.InvalidateMatching(compiled.Match)
	}
	return deletedCount, c.wrapError(op, pattern, err)
}

// Invalidate removes the entries of this cache that have any of the tags. Loads with those tags
// that are in progress will not store their results. Its cost does not depend on the number of
// entries.
func (c *Cache[T]) Invalidate(ctx context.Context, tags ...string) error {
	err := validate.Keys("tag", tags)
	if err == nil && len(tags) > 0 {
		err = c.store.ValueInvalidate(ctx, bollard.ValueInvalidateRequest{Kind: bollard.KindCache, Name: c.name, Tags: tags})
	}
	return c.wrapError("cache.Invalidate", "", err)
}
