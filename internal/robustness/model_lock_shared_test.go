package robustness

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func init() { registerModel("shared lock", withoutSetup(newSharedLockClient), 2) }

// newSharedLockClient models a read-write lock. state.readyJobs is the sorted call IDs of the
// holders, state.n is 1 while a writer holds, and state.m is the last fencing token.
func newSharedLockClient(s bollard.Store, key string) clientFunc {
	l := testutil.Must(lock.New(s, "shared-history", lock.Options{TTL: day}))
	var held *lock.Lock
	var holder int64
	newReleaseTransition := func(holderID int64) transition {
		return func(s state) (state, int64) {
			s.readyJobs = string(slices.DeleteFunc([]byte(s.readyJobs), func(id byte) bool { return int64(id) == holderID }))
			if s.readyJobs == "" {
				s.n = 0
			}
			return s, 0
		}
	}
	return func(ctx context.Context, rng *rand.Rand, callID int64) event {
		n := pickOperation(rng, 12)
		switch {
		case n >= 10:
			holders, err := l.ListHolders(ctx, key)
			return event{name: "ListHolders", actual: int64(len(holders)), err: err, transition: func(s state) (state, int64) { return s, int64(len(s.readyJobs)) }}
		case n == 9:
			count, err := l.ForceRelease(ctx, key)
			return event{name: "ForceRelease", actual: int64(count), err: err, transition: func(s state) (state, int64) { return state{m: s.m}, int64(len(s.readyJobs)) }}
		case held != nil:
			// A resent Release cannot distinguish its first attempt from a ForceRelease, so only
			// its effect is modeled.
			err := held.Release(ctx)
			if held = nil; errors.Is(err, lock.ErrNotHeld) {
				err = nil
			}
			return event{name: "Release", arg: holder, err: err, transition: newReleaseTransition(holder), isRetriedInBackground: true}
		}
		name, isWriter, opts := "TryAcquire", n < 3, []lock.Option(nil)
		if !isWriter {
			name, opts = "TryAcquire(Shared)", []lock.Option{lock.Shared()}
		}
		k, err := l.TryAcquire(ctx, key, opts...)
		fence := k.Fence()
		if err == nil {
			held, holder = k, callID
		} else if errors.Is(err, lock.ErrLocked) {
			err = nil
		}
		return event{name: name, arg: callID, actual: fence, err: err, backgroundTransition: newReleaseTransition(callID), transition: func(s state) (state, int64) {
			if s.n != 0 || isWriter && s.readyJobs != "" {
				return s, 0
			}
			holderIDs := append([]byte(s.readyJobs), byte(callID))
			slices.Sort(holderIDs)
			return state{n: boolToInt(isWriter), m: max(s.m, fence), readyJobs: string(holderIDs)}, max(s.m+1, fence)
		}}
	}
}
