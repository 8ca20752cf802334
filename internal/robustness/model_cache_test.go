package robustness

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerModel("cache", withoutSetup(newCacheClient), 4) }

// newCacheClient models the value as state.n: 0 if it is absent, and odd if it has a tag.
func newCacheClient(s bollard.Store, key string) clientFunc {
	c := testutil.Must(cache.New[int64](s, "history", cache.Options{TTL: day, Codec: paddingCodec{}}))
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		switch n := pickOperation(rng, 100); {
		case n < 30:
			return event{name: "Set", arg: 2 * callID, err: c.Set(ctx, key, 2*callID), transition: newSetTransition(2 * callID)}
		case n < 40:
			return event{name: "Set", arg: 2*callID + 1, err: c.Set(ctx, key, 2*callID+1, cache.Tags(key)), transition: newSetTransition(2*callID + 1)}
		case n < 46:
			return event{name: "Delete", err: c.Delete(ctx, key), transition: newSetTransition(0)}
		case n < 47:
			return event{name: "Invalidate", err: c.Invalidate(ctx, key), transition: func(s state) (state, int64) {
				return state{n: s.n * (1 - s.n%2)}, 0
			}}
		}
		actual, _, err := c.Get(ctx, key)
		return event{name: "Get", actual: actual, err: err, transition: readState}
	}
}
