package robustness

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func init() { registerModel("lock", withoutSetup(newLockClient), 4) }

// newLockClient models the holder as state.n, and the last fencing token as state.m.
func newLockClient(s bollard.Store, key string) clientFunc {
	l := testutil.Must(lock.New(s, "history", lock.Options{TTL: day}))
	var held *lock.Lock
	var holder int64
	newReleaseTransition := func(holderID int64) transition {
		return func(s state) (state, int64) {
			if s.n != holderID {
				return s, 0
			}
			return state{m: s.m}, 1
		}
	}
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		switch n := pickOperation(rng, 10); {
		case n >= 8:
			locked, err := l.IsLocked(ctx, key)
			return event{name: "IsLocked", actual: boolToInt(locked), err: err, transition: func(s state) (state, int64) { return s, boolToInt(s.n != 0) }}
		case held != nil:
			err := held.Release(ctx)
			held = nil
			return event{name: "Release", arg: holder, actual: 1, err: err, transition: newReleaseTransition(holder), isRetriedInBackground: true}
		}
		k, err := l.TryAcquire(ctx, key)
		var fence int64
		if err == nil {
			held, holder, fence = k, callID, k.Fence()
		} else if errors.Is(err, lock.ErrLocked) {
			err = nil
		}
		return event{name: "TryAcquire", arg: callID, actual: fence, err: err, backgroundTransition: newReleaseTransition(callID), transition: func(s state) (state, int64) {
			if s.n != 0 {
				return s, 0
			}
			return state{n: callID, m: max(s.m, fence)}, max(s.m+1, fence)
		}}
	}
}
