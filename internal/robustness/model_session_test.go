package robustness

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

func init() { registerModel("session", newSessionKey, 2) }

// newSessionKey models the session's data as state.n, which increases until the session is
// deleted.
func newSessionKey(ctx context.Context, s bollard.Store, user string) (func(bollard.Store) clientFunc, error) {
	const deleted = -1
	newManager := func(s bollard.Store) *session.Manager[int64] {
		return testutil.Must(session.New[int64](s, "history", session.Options{IdleTimeout: day, Codec: paddingCodec{}}))
	}
	token, err := newManager(s).Create(ctx, user, 0)
	return func(s bollard.Store) clientFunc {
		m := newManager(s)
		return func(ctx context.Context, rng *rand.Rand, callID int64) (e event) {
			switch n := pickOperation(rng, 100); {
			case n < 1:
				return event{name: "Delete", err: m.Delete(ctx, token), transition: newSetTransition(deleted)}
			case n < 15:
				seen := int64(deleted)
				err := m.Update(ctx, token, func(v *int64) error { seen, *v = *v, *v+callID; return nil })
				e = event{name: "Update", arg: callID, actual: seen, err: err, transition: func(s state) (state, int64) {
					return state{n: s.n + callID*boolToInt(s.n == seen && seen != deleted)}, s.n
				}}
			default:
				actual, err := m.Get(ctx, token)
				e = event{name: "Get", actual: actual.Data, err: err, transition: readState}
			}
			if errors.Is(e.err, bollard.ErrNotFound) {
				e.actual, e.err, e.transition = deleted, nil, readState
			}
			return e
		}
	}, err
}
