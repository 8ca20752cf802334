package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

var cacheCases = slices.Concat(cacheEntryCases, cacheLoadCases, cacheBatchLoadCases, cacheRefreshCases, cacheLocalCases)

var cacheEntryCases = []testCase{
	{"a miss, an empty value and a null are distinct", func(e *env) {
		c := newTypedCache[*string](e)
		e.requireNoError(c.Set(e.ctx, "empty", new("")))
		e.requireNoError(c.Set(e.ctx, "null", nil))
		actual, err := c.GetMany(e.ctx, []string{"empty", "null", "miss", "empty"})
		e.requireNoError(err)
		null, found := actual["null"]
		requireEqual(e, "values", fmt.Sprint(len(actual), *actual["empty"] == "", null == nil, found), "2 true true true")
		text := e.newCache()
		e.requireNoError(text.Set(e.ctx, "text", ""))
		e.requireHit(text, "text", "")
		e.requireMiss(text, "miss")
	}},

	{"bytes are stored unchanged, and share no memory with the caller's slices", func(e *env) {
		c, data := newTypedCache[[]byte](e), []byte("\x00\xff{")
		e.requireNoError(c.Set(e.ctx, "k", data))
		data[0] = 'x'
		actual, _, err := c.Get(e.ctx, "k")
		e.requireNoError(err)
		actual[1] = 'x'
		e.requireHit(e.newCache(), "k", "\x00\xff{")
	}},

	{"fields tagged embed or with a non-ASCII name round-trip", func(e *env) {
		c := newTypedCache[taggedOrder](e)
		e.requireNoError(c.Set(e.ctx, "k", sampleOrder))
		actual, _, err := c.Get(e.ctx, "k")
		e.requireNoError(err)
		requireEqual(e, "value", actual, sampleOrder)
	}},

	{"an entry expires after its TTL, and one with NoExpiry does not", func(e *env) {
		c := e.newCache()
		e.requireNoError(c.Set(e.ctx, "short", "v", cache.TTL(200*time.Millisecond)))
		e.requireNoError(c.Set(e.ctx, "tiny", "v", cache.TTL(time.Microsecond), cache.Tags("t")))
		e.requireNoError(c.Set(e.ctx, "kept", "v", cache.TTL(50*time.Millisecond)))
		e.requireNoError(c.Set(e.ctx, "kept", "v", cache.TTL(cache.NoExpiry)))
		time.Sleep(200 * time.Millisecond)
		e.requireMiss(c, "short", "tiny")
		e.requireHit(c, "kept", "v")
		e.requireNoError(c.Delete(e.ctx, "kept", "absent", "kept"))
		e.requireMiss(c, "kept")
	}},

	{"names, keys and tags hold any bytes and share no state", func(e *env) {
		c := e.newCache()
		for _, text := range specialStrings {
			other, err := cache.New[string](e.store, e.name+text, cache.Options{})
			e.requireNoError(err)
			e.requireNoError(other.Set(e.ctx, "k", text, cache.Tags(text)))
			e.requireNoError(c.Set(e.ctx, text, text, cache.Tags(text)))
			defer e.requireHit(other, "k", text)
		}
		for _, text := range specialStrings {
			e.requireHit(c, text, text)
			e.requireNoError(c.Invalidate(e.ctx, text))
			e.requireMiss(c, text)
		}
	}},

	{"input at each stated limit works, and input past it is ErrInvalid", func(e *env) {
		c, longestKey := e.newCache(), strings.Repeat("k", 8192)
		tags := append(newNumberedStrings("t", 999), longestKey)
		e.requireNoError(c.Set(e.ctx, longestKey, "v", cache.Tags(tags...), cache.TTL(36525*24*time.Hour)))
		e.requireHit(c, longestKey, "v")
		e.requireNoError(c.Invalidate(e.ctx, longestKey))
		e.requireMiss(c, longestKey)
		for _, err := range []error{
			c.Set(e.ctx, "", "v"), c.Set(e.ctx, longestKey+"k", "v"), c.Set(e.ctx, "k", "v", cache.TTL(0)),
			c.Set(e.ctx, "k", "v", cache.TTL(-time.Second)), c.Set(e.ctx, "k", "v", cache.Tags("")),
			c.Set(e.ctx, "k", "v", cache.Tags(tags...), cache.Tags("more")), c.Delete(e.ctx, "k", ""), c.Invalidate(e.ctx, ""),
			testutil.ErrorOf(c.GetMany(e.ctx, []string{""})), testutil.ErrorOf(c.DeleteMatching(e.ctx, "[")), testutil.ErrorOf(c.GetOrLoad(e.ctx, "k", nil)),
		} {
			e.requireErrorIs(err, bollard.ErrInvalid)
		}
		e.requireMiss(c, "k")
	}},

	{"many large values, with tags and without, all arrive", func(e *env) {
		c, keys, expected := e.newCache(), newNumberedStrings("k", 12), map[string]string{}
		for i, key := range keys {
			expected[key] = key + strings.Repeat("x", 300<<10)
			e.requireNoError(c.Set(e.ctx, key, expected[key], cache.Tags(keys[:i%2]...)))
		}
		actual, err := c.GetMany(e.ctx, keys)
		e.requireNoError(err)
		requireEqual(e, "the values are those that were set", maps.Equal(actual, expected), true)
	}},

	{"each reader of a large value gets a separate copy", func(e *env) {
		c, expected := newTypedCache[[]byte](e), strings.Repeat("x", 20<<10)
		e.requireNoError(c.Set(e.ctx, "k", []byte(expected)))
		testutil.RunConcurrently(e, 20, func(int) error {
			actual, _, err := c.Get(e.ctx, "k")
			if err == nil && string(actual) != expected {
				err = errors.New("the value was modified by another reader")
			}
			clear(actual)
			return err
		})
	}},

	{"an entry of another type is ErrCorrupt, and affects no other", func(e *env) {
		e.requireNoError(e.newCache().Set(e.ctx, "bad", "text"))
		c := newTypedCache[int](e)
		e.requireNoError(c.Set(e.ctx, "good", 7))
		_, found, err := c.Get(e.ctx, "bad")
		e.requireErrorIs(err, bollard.ErrCorrupt)
		requireEqual(e, "found", found, false)
		actual, err := c.GetMany(e.ctx, []string{"bad", "good"})
		e.requireErrorIs(err, bollard.ErrCorrupt)
		requireEqual(e, "values", fmt.Sprint(actual), "map[good:7]")
	}},

	{"DeleteMatching follows the glob, and stays inside its cache", func(e *env) {
		keys := []string{"a*", "a:1", "a:22", "a:é", "ab", "b/1", "b\n"}
		for i, test := range []struct{ glob, remaining string }{
			{"*", ""}, {"a:?", "a* a:22 ab b\n b/1"}, {`a\*`, "a:1 a:22 a:é ab b\n b/1"},
			{"[^a]*", "a* a:1 a:22 a:é ab"}, {"*[0-9]", "a* a:é ab b\n"},
		} {
			name := e.name + strconv.Itoa(i)
			c, err := cache.New[string](e.store, name+`*[\`, cache.Options{})
			e.requireNoError(err)
			otherCache, err := cache.New[string](e.store, name+`x[\`, cache.Options{})
			e.requireNoError(err)
			e.requireNoError(otherCache.Set(e.ctx, "a:1", "v"))
			testutil.RunConcurrently(e, len(keys), func(i int) error { return c.Set(e.ctx, keys[i], "v", cache.Tags("a:1")) })
			n, err := c.DeleteMatching(e.ctx, test.glob)
			e.requireNoError(err)
			remaining, err := c.GetMany(e.ctx, keys)
			e.requireNoError(err)
			requireEqual(e, "keys remaining after "+test.glob, strings.Join(slices.Sorted(maps.Keys(remaining)), " "), test.remaining)
			requireEqual(e, "count", n, len(keys)-len(remaining))
			e.requireHit(otherCache, "a:1", "v")
		}
	}},

	{"DeleteMatching reaches every node, and counts only live entries", func(e *env) {
		c, keys := e.newCache(), newNumberedStrings("k", 200)
		testutil.RunConcurrently(e, len(keys), func(i int) error { return c.Set(e.ctx, keys[i], "v") })
		e.requireNoError(c.Set(e.ctx, "k-invalid", "v", cache.Tags("t")))
		e.requireNoError(c.Invalidate(e.ctx, "t"))
		n, err := c.DeleteMatching(e.ctx, "k*")
		e.requireNoError(err)
		requireEqual(e, "count", n, len(keys))
		e.requireMiss(c, keys...)
	}},

	{"Invalidate removes the entries with any of its tags, and no others", func(e *env) {
		c, keys := e.newCache(), newNumberedStrings("k", 100)
		testutil.RunConcurrently(e, len(keys), func(i int) error { return c.Set(e.ctx, keys[i], "v", cache.Tags("all", keys[i], "all")) })
		e.requireNoError(c.Set(e.ctx, "k0", "retagged", cache.Tags("other")))
		e.requireNoError(c.Invalidate(e.ctx, "k1", "k2", "unused"))
		e.requireMiss(c, "k1", "k2")
		e.requireHit(c, "k3", "v")
		e.requireNoError(c.Invalidate(e.ctx, "all"))
		e.requireMiss(c, keys[1:]...)
		e.requireHit(c, "k0", "retagged")
	}},

	{"reusing a tag restores none of its old entries", func(e *env) {
		c, old, fresh := e.newCache(), newNumberedStrings("old", 40), newNumberedStrings("new", 100)
		testutil.RunConcurrently(e, len(old), func(i int) error { return c.Set(e.ctx, old[i], "v", cache.Tags("t")) })
		e.requireNoError(c.Invalidate(e.ctx, "t"))
		testutil.RunConcurrently(e, len(fresh), func(i int) error { return c.Set(e.ctx, fresh[i], "v", cache.Tags("t")) })
		e.requireMiss(c, old...)
		e.requireHit(c, "new0", "v")
	}},

	{"a short-lived entry does not expire the tag of a long-lived one", func(e *env) {
		c, short := e.newCache(), newNumberedStrings("short", 100)
		e.requireNoError(c.Set(e.ctx, "week", "v", cache.Tags("t"), cache.TTL(7*24*time.Hour)))
		e.requireNoError(c.Set(e.ctx, "ever", "v", cache.Tags("t"), cache.TTL(cache.NoExpiry)))
		testutil.RunConcurrently(e, len(short), func(i int) error {
			return c.Set(e.ctx, short[i], "v", cache.Tags("t"), cache.TTL(5*time.Millisecond))
		})
		time.Sleep(20 * time.Millisecond)
		e.requireHit(c, "week", "v")
		e.requireHit(c, "ever", "v")
		e.requireNoError(c.Invalidate(e.ctx, "t"))
		e.requireMiss(c, "week", "ever")
	}},
}

// taggedOrder has JSON tags that only the standard library supports.
type taggedOrder struct {
	Address struct{ City string } `json:",embed"`
	Price   int                   `json:"price€"`
}

var sampleOrder = taggedOrder{Address: struct{ City string }{"Oslo"}, Price: 5}

func newTypedCache[T any](e *env) *cache.Cache[T] {
	e.Helper()
	c, err := cache.New[T](e.store, e.name, cache.Options{LoadLease: time.Minute})
	e.requireNoError(err)
	return c
}

// newCache returns a new Cache each time, which shares only the store with the others.
func (e *env) newCache() *cache.Cache[string] { return newTypedCache[string](e) }

func (e *env) requireHit(c *cache.Cache[string], key, expected string) {
	e.Helper()
	actual, found, err := c.Get(e.ctx, key)
	e.requireNoError(err)
	if !found || actual != expected {
		e.Fatalf("%.40q: actual %.40q, %v; expected %.40q", key, actual, found, expected)
	}
}

func (e *env) requireMiss(c *cache.Cache[string], keys ...string) {
	e.Helper()
	actual, err := c.GetMany(e.ctx, keys)
	e.requireNoError(err)
	_, found, err := c.Get(e.ctx, keys[0])
	e.requireNoError(err)
	if found || len(actual) > 0 {
		e.Fatalf("actual %.40q and %v; expected only misses", actual, found)
	}
}

// newNumberedStrings returns prefix0, prefix1 and so on.
func newNumberedStrings(prefix string, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = prefix + strconv.Itoa(i)
	}
	return texts
}
