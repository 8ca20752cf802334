package cache

import (
	"cmp"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const (
	// NoExpiry is the TTL of an entry that is kept until it is deleted or evicted.
	NoExpiry time.Duration = -1

	defaultTTL       = 5 * time.Minute
	defaultLoadLease = 5 * time.Second
	defaultLoadGrace = 30 * time.Second
	maxTags          = 1000
)

// Options configures a Cache. A zero field means its default.
type Options struct {
	// TTL is the time to live of an entry: 5 minutes by default, or [NoExpiry].
	TTL time.Duration
	// Codec encodes values. By default a string or a []byte is stored unchanged, and any other type as
	// JSON.
	Codec bollard.Codec
	// LoadLease is how long a loader keeps exclusive use of its key after its process has died or its
	// caller's context has been canceled. The default is 5 seconds. While its caller waits, a loader
	// keeps the key indefinitely.
	LoadLease time.Duration
	// LoadGrace is how long a loader may continue, for other callers, after its caller's context has
	// been canceled. The default is 30 seconds.
	LoadGrace time.Duration
	// RefreshAfter is the age from which GetOrLoad and GetOrLoadMany return an entry immediately and
	// reload it in the background, once among all processes. A failed reload keeps the entry until
	// its TTL, and is retried with exponential backoff. It must be less than TTL. The default is no
	// refresh.
	RefreshAfter time.Duration
	// TTLJitter shortens each entry's TTL by a random fraction of at most this value, from 0 to 1,
	// so that entries written together do not expire together. The default is 0.
	TTLJitter float64
	// Local adds an in-process tier, which serves repeated reads without a round trip. The default is
	// none; a pointer to a zero struct enables it with its defaults.
	Local *Local
}

// validateExpiry checks RefreshAfter and TTLJitter against ttl, which is zero for no expiry.
func (o *Options) validateExpiry(ttl time.Duration) error {
	if isInRange := o.TTLJitter >= 0 && o.TTLJitter <= 1; !isInRange { // false for NaN
		return errs.Invalidf("TTLJitter is %v; it must be from 0 to 1", o.TTLJitter)
	}
	if ttl != 0 && o.RefreshAfter >= ttl {
		return errs.Invalidf("RefreshAfter is %v, so entries would expire before a refresh; it must be less than TTL (%v)", o.RefreshAfter, ttl)
	}
	return nil
}

// Option configures the entry that one call writes.
type Option struct {
	ttl    time.Duration
	hasTTL bool
	tags   []string
}

// TTL makes the entry expire after d, which is positive or [NoExpiry].
func TTL(d time.Duration) Option { return Option{ttl: d, hasTTL: true} }

// Tags lets [Cache.Invalidate] remove the entry by any of these names. An entry can have at most
// 1,000 tags.
func Tags(tags ...string) Option { return Option{tags: tags} }

// newPutRequest returns the request that stores key, without its version and data.
func (c *Cache[T]) newPutRequest(key string, opts []Option) (bollard.ValuePutRequest, error) {
	r, err := c.parseOptions(opts)
	r.Key = c.newKey(key)
	return r, cmp.Or(validate.Key(key), err)
}

// parseOptions returns a request that has only the Lifetime and the Tags that opts select.
func (c *Cache[T]) parseOptions(opts []Option) (r bollard.ValuePutRequest, err error) {
	r.Lifetime = c.ttl
	for _, o := range opts {
		if o.hasTTL {
			r.Lifetime, err = convertTTL(o.ttl)
		}
		if err = cmp.Or(err, validate.Keys("tag", o.tags)); err != nil {
			return r, err
		}
		r.Tags = append(r.Tags, o.tags...)
	}
	slices.Sort(r.Tags)
	if r.Tags = slices.Compact(r.Tags); len(r.Tags) > maxTags {
		return r, errs.Invalidf("the entry has %d tags; the maximum is %d", len(r.Tags), maxTags)
	}
	return r, err
}
