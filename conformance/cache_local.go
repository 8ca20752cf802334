package conformance

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

// cacheWrites has each kind of write, and the value of key afterwards. "" is a miss.
var cacheWrites = []struct {
	expected string
	write    func(ctx context.Context, c *cache.Cache[string], key string) error
}{
	{"new", func(ctx context.Context, c *cache.Cache[string], key string) error { return c.Set(ctx, key, "new") }},
	{"", func(ctx context.Context, c *cache.Cache[string], key string) error { return c.Delete(ctx, key) }},
	{"", func(ctx context.Context, c *cache.Cache[string], key string) error { return c.Invalidate(ctx, key) }},
	{"", func(ctx context.Context, c *cache.Cache[string], _ string) error {
		return testutil.ErrorOf(c.DeleteMatching(ctx, "*"))
	}},
}

var cacheLocalCases = []testCase{
	{"a Cache with Local reads its own writes immediately", func(e *env) {
		c := newLocalCache[string](e, cache.Local{MaxStaleness: time.Hour})
		for _, w := range cacheWrites {
			e.requireNoError(c.Set(e.ctx, "k", "old", cache.Tags("k")))
			e.waitForLocalHit(c, "k")
			e.requireNoError(w.write(e.ctx, c, "k"))
			requireEqual(e, "value", e.getString(c, "k"), w.expected)
		}
	}},

	{"another Cache's write is visible after Local.MaxStaleness", func(e *env) {
		const maxStaleness = 100 * time.Millisecond
		c, other := newLocalCache[string](e, cache.Local{MaxStaleness: maxStaleness}), e.newCache()
		for _, w := range cacheWrites {
			e.requireNoError(other.Set(e.ctx, "k", "old", cache.Tags("k")))
			testutil.WaitUntil(e, "the value is visible", func() bool { return e.getString(c, "k") == "old" })
			e.waitForLocalHit(c, "k")
			e.requireNoError(w.write(e.ctx, other, "k"))
			time.Sleep(maxStaleness)
			requireEqual(e, "value", e.getString(c, "k"), w.expected)
		}
	}},

	{"a local entry expires with its TTL", func(e *env) {
		const ttl = 300 * time.Millisecond
		c := newLocalCache[string](e, cache.Local{MaxStaleness: time.Hour})
		var expiresBy time.Time
		testutil.WaitUntil(e, "a read is a local hit", func() bool {
			e.requireNoError(c.Set(e.ctx, "k", "v", cache.TTL(ttl)))
			expiresBy = time.Now().Add(ttl)
			for range 5 {
				e.getString(c, "k")
			}
			return c.GetLocalStats().HitCount > 0
		})
		time.Sleep(time.Until(expiresBy))
		e.requireMiss(c, "k")
	}},

	{"every kind of read fills the local tier and is served by it", func(e *env) {
		expected := map[string]string{"small": "v", "tagged": "t", "large": strings.Repeat("x", 100_000)}
		keys, writer := []string{"small", "tagged", "large"}, e.newCache()
		e.requireNoError(writer.Set(e.ctx, "small", "v"))
		e.requireNoError(writer.Set(e.ctx, "tagged", "t", cache.Tags("t")))
		e.requireNoError(writer.Set(e.ctx, "large", expected["large"], cache.Tags("t")))
		for _, read := range []func(*cache.Cache[string]) (map[string]string, error){
			func(c *cache.Cache[string]) (map[string]string, error) { return c.GetMany(e.ctx, keys) },
			func(c *cache.Cache[string]) (map[string]string, error) {
				return c.GetOrLoadMany(e.ctx, keys, func(context.Context, []string) (map[string]string, error) { return nil, bollard.ErrNotFound })
			},
			func(c *cache.Cache[string]) (_ map[string]string, err error) {
				actual := map[string]string{}
				for i := 0; i < len(keys) && err == nil; i++ {
					actual[keys[i]], err = c.GetOrLoad(e.ctx, keys[i], func(context.Context) (string, error) { return "", bollard.ErrNotFound })
				}
				return actual, err
			},
		} {
			c := newLocalCache[string](e, cache.Local{MaxStaleness: time.Hour})
			testutil.WaitUntil(e, "all keys are local hits", func() bool {
				hitCount := c.GetLocalStats().HitCount
				actual, err := read(c)
				e.requireNoError(err)
				requireEqual(e, "values are equal", maps.Equal(actual, expected), true)
				return c.GetLocalStats().HitCount == hitCount+3
			})
			e.requireNoError(c.Invalidate(e.ctx, "t"))
			e.requireMiss(c, "tagged", "large")
			e.requireNoError(writer.Set(e.ctx, "tagged", "t", cache.Tags("t")))
			e.requireNoError(writer.Set(e.ctx, "large", expected["large"], cache.Tags("t")))
		}
	}},

	{"a caller's modification of a local value is invisible to other callers", func(e *env) {
		c := newLocalCache[map[string][]int](e, cache.Local{MaxStaleness: time.Hour})
		e.requireNoError(c.Set(e.ctx, "k", map[string][]int{"a": {1}}))
		testutil.WaitUntil(e, "three reads were local hits", func() bool {
			actual, _, err := c.Get(e.ctx, "k")
			e.requireNoError(err)
			requireEqual(e, "value", fmt.Sprint(actual), "map[a:[1]]")
			actual["a"][0], actual["b"] = 2, nil
			return c.GetLocalStats().HitCount >= 3
		})
	}},

	{"a local entry is not served after Close", func(e *env) {
		c := newLocalCache[string](e, cache.Local{MaxStaleness: time.Hour})
		e.requireNoError(c.Set(e.ctx, "k", "v"))
		e.waitForLocalHit(c, "k")
		e.requireNoError(e.store.Close())
		_, _, err := c.Get(e.ctx, "k")
		e.requireErrorIs(err, bollard.ErrClosed)
	}},
}

func newLocalCache[T any](e *env, local cache.Local) *cache.Cache[T] {
	e.Helper()
	c, err := cache.New[T](e.store, e.name, cache.Options{Local: &local})
	e.requireNoError(err)
	return c
}

// getString returns the value of key, or "" for a miss.
func (e *env) getString(c *cache.Cache[string], key string) string {
	e.Helper()
	value, _, err := c.Get(e.ctx, key)
	e.requireNoError(err)
	return value
}

func (e *env) waitForLocalHit(c *cache.Cache[string], key string) {
	e.Helper()
	hitCount := c.GetLocalStats().HitCount
	testutil.WaitUntil(e, "a read is a local hit", func() bool {
		e.getString(c, key)
		return c.GetLocalStats().HitCount > hitCount
	})
}
