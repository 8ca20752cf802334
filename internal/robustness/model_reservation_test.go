package robustness

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func init() { registerModel("reservation", withoutSetup(newReservationClient), 2) }

// newReservationClient models the charged cost as state.n. Nothing expires or is reset, so every
// surplus returns. The result of a denial is -1.
func newReservationClient(s bollard.Store, key string) clientFunc {
	const estimate = 4
	l := testutil.Must(limiter.New(s, "reservations", limiterRules[int(key[len(key)-1])%len(limiterRules)]...))
	var unsettled *limiter.Reservation
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		if pickOperation(rng, 4) == 3 {
			status, err := l.GetStatus(ctx, key)
			e := event{name: "GetStatus", err: err, transition: readState}
			if err == nil {
				e.actual = status.Rules[0].Used
			}
			return e
		}
		if reservation, actualCost := unsettled, []int64{0, 0, 0, 1, 0, 0, 0, estimate + 1}[callID%8]; reservation != nil {
			unsettled = nil
			return event{name: "Settle", arg: actualCost, err: reservation.Settle(ctx, actualCost), transition: func(s state) (state, int64) {
				return state{n: s.n + actualCost - estimate}, 0
			}}
		}
		reservation, r, err := l.Reserve(ctx, key, estimate)
		e := event{name: "Reserve", actual: -1, err: err, transition: func(s state) (state, int64) {
			if s.n+estimate > quota {
				return s, -1
			}
			return state{n: s.n + estimate}, quota - s.n - estimate
		}}
		if unsettled = reservation; r.Allowed {
			e.actual = r.Remaining
		}
		return e
	}
}
