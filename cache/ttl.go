package cache

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard/internal/validate"
)

// loadTTLKey is the context key of the *atomic.Pointer[time.Duration] that SetLoadTTL writes.
type loadTTLKey struct{}

// SetLoadTTL sets the TTL of a loader's result, in place of the call's and the cache's. ctx is
// the loader's context, or one derived from it; with any other context it has no effect. In
// [Cache.GetOrLoadMany] it applies to every value that the loader returns.
//
// ttl may be [NoExpiry]. With any other ttl that is not positive, the result is returned but not
// stored, so it is safe to pass time.Until of an expiry time. The maximum is 100 years, and a
// longer ttl is reduced to that.
func SetLoadTTL(ctx context.Context, ttl time.Duration) {
	if override, ok := ctx.Value(loadTTLKey{}).(*atomic.Pointer[time.Duration]); ok {
		override.Store(new(min(ttl, validate.MaxDuration)))
	}
}

// convertTTL validates ttl and converts it to a Lifetime, in which zero means no expiry.
func convertTTL(ttl time.Duration) (time.Duration, error) {
	if ttl == NoExpiry {
		return 0, nil
	}
	return validate.Duration("TTL", ttl)
}

// applyJitter shortens lifetime by a random fraction of at most Options.TTLJitter. The result is
// whole milliseconds, and is zero only if lifetime is.
func (c *Cache[T]) applyJitter(lifetime time.Duration) time.Duration {
	if c.ttlJitter == 0 || lifetime == 0 {
		return lifetime
	}
	reduction := time.Duration(float64(lifetime) * c.ttlJitter * rand.Float64())
	return max(lifetime-reduction.Truncate(time.Millisecond), time.Millisecond)
}
