package robustness

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
)

func init() { registerModel("sequence", withoutSetup(newSequenceClient), 6) }

func newSequenceClient(s bollard.Store, key string) clientFunc {
	q := testutil.Must(counter.NewSequence(s, "history"))
	return func(ctx context.Context, rng *rand.Rand, _ int64) event {
		if pickOperation(rng, 10) < 9 {
			actual, err := q.Next(ctx, key)
			return event{name: "Next", actual: actual, err: err, transition: newAddTransition(1)}
		}
		actual, err := q.Current(ctx, key)
		return event{name: "Current", actual: actual, err: err, transition: readState}
	}
}
