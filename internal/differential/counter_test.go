package differential

import (
	"math"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
)

func TestCounter_EnginesAgree(t *testing.T) {
	t.Parallel()
	compareEngines(t, runCounterScenario, nil)
}

// A server keeps a key through the millisecond of its expiry, so the clock stops
// only between such times.
func runCounterScenario(r *scenarioRun) {
	const tick = 10 * time.Millisecond
	pickKey := func() bollard.Key {
		return bollard.Key{Kind: pickRandom(r, bollard.KindCounter, bollard.KindSequence), Name: "n", ID: pickRandom(r, "a", "b")}
	}
	for step := range 800 {
		value := pickRandom(r, 1, 2, 9, 10, 1e8, 1<<53, 1<<53+1, math.MaxInt64, 1+r.Int64N(math.MaxInt64)>>r.IntN(63))
		signed, ttl := pickRandom(r, value, -value, ^value), pickRandom(r, 0, tick/2, 5*tick/2, 21*tick/2)
		switch n := r.IntN(100); {
		case n < 15:
			r.advanceClock(tick * time.Duration(1+r.IntN(4)))
		case n < 60:
			request := bollard.CounterAddRequest{Key: pickKey(), Amount: signed, TTL: ttl}
			reply, err := r.store.CounterAdd(r.ctx, request)
			r.recordStep(request, reply, err)
		case n < 85:
			request := bollard.CounterSwapRequest{Key: pickKey(), Action: bollard.CounterAction(1 + r.IntN(6)), Value: pickRandom(r, signed, 0), TTL: ttl}
			request.Nonce = bollard.Nonce{Source: r.Uint64N(2), Serial: uint64(step/8 + r.IntN(3))}
			if request.Action == bollard.CounterSetIfGreater {
				request.Value = value
			}
			reply, err := r.store.CounterSwap(r.ctx, request)
			r.recordStep(request, reply, err)
		default:
			keys := []bollard.Key{pickKey(), pickKey(), pickKey()}
			outcomes, err := r.store.CounterGetMany(r.ctx, bollard.CounterGetManyRequest{Keys: keys[r.IntN(3):]})
			r.recordStep(keys, outcomes, err)
		}
	}
}
