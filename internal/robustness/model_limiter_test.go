package robustness

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func init() { registerModel("limiter", withoutSetup(newLimiterClient), 4) }

const quota = 20

var limiterRules = [][]limiter.Rule{
	{limiter.IndividualFixedWindow{Limit: quota, Window: day}},
	{limiter.SlidingWindow{Limit: quota, Window: day}},
	{limiter.TokenBucket{Capacity: quota, Refill: 1, Per: day}},
	{limiter.IndividualFixedWindow{Limit: 2 * quota, Window: day}, limiter.TokenBucket{Capacity: quota, Refill: 1, Per: day}},
}

// newLimiterClient models the consumed cost as state.n. The result of a denial is negative.
func newLimiterClient(s bollard.Store, key string) clientFunc {
	l := testutil.Must(limiter.New(s, "history", limiterRules[int(key[len(key)-1])%len(limiterRules)]...))
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		cost := 1 + callID%3
		switch n := pickOperation(rng, 20); {
		case n < 13:
			r, err := l.AllowN(ctx, key, cost)
			return event{name: "AllowN", arg: cost, actual: r.Remaining - 100*boolToInt(!r.Allowed), err: err, transition: func(s state) (state, int64) {
				if s.n+cost > quota {
					return s, quota - s.n - 100
				}
				return state{n: s.n + cost}, quota - s.n - cost
			}}
		case n < 16:
			return event{name: "Refund", arg: cost, err: l.Refund(ctx, key, cost), transition: func(s state) (state, int64) {
				return state{n: max(s.n-cost, 0)}, 0
			}}
		case n < 17:
			return event{name: "Reset", err: l.Reset(ctx, key), transition: newSetTransition(0)}
		}
		r, err := l.Peek(ctx, key)
		return event{name: "Peek", actual: quota - r.Remaining, err: err, transition: readState}
	}
}
