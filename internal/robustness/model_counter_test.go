package robustness

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerModel("counter", withoutSetup(newCounterClient), 8) }

func newCounterClient(s bollard.Store, key string) clientFunc {
	c := testutil.Must(counter.New(s, "history", counter.Options{}))
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		switch n := pickOperation(rng, 20); {
		case n < 14:
			amount := callID * (1 - 2*boolToInt(n < 3))
			actual, err := c.Add(ctx, key, amount)
			return event{name: "Add", arg: amount, actual: actual, err: err, transition: newAddTransition(amount)}
		case n < 15:
			return event{name: "Set", arg: callID << 16, err: c.Set(ctx, key, callID<<16), transition: newSetTransition(callID << 16)}
		case n < 16:
			// A new Counter, because one that lost a reply adds that count to its next result.
			actual, err := testutil.Must(counter.New(s, "history", counter.Options{})).GetAndReset(ctx, key)
			return event{name: "GetAndReset", actual: actual, err: err, transition: func(s state) (state, int64) { return state{}, s.n }}
		}
		actual, err := c.Get(ctx, key)
		return event{name: "Get", actual: actual, err: err, transition: readState}
	}
}
