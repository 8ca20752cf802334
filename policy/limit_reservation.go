package policy

import (
	"context"
	"errors"

	"github.com/bollard-go/bollard"
)

// LimitReserve bypasses the deny cache, whose entries lack the reply for each check.
func (w *wrapper) LimitReserve(ctx context.Context, r bollard.LimitReserveRequest) (bollard.LimitReserveReply, error) {
	c := call{wrapper: w, target: singleShard("LimitReserve", r.Checks[0].Key())}
	ctx = c.notifyStart(ctx, 1)
	reply, err := c.runWithFallback(ctx, &r, bollard.Store.LimitReserve, &limitReserve)
	if w.denyCache != nil && err == nil && reply.Allowed {
		for _, check := range r.Checks {
			_, s := w.denyCache.hashKey(check)
			s.recordConsumption()
		}
	}
	c.notifyLimitDone(ctx, r.Checks, reply.LimitReply, err)
	return reply, err
}

var limitReserve = hooks[bollard.LimitReserveRequest, bollard.LimitReserveReply]{
	fallback: func(ctx context.Context, f Fallback, r bollard.LimitReserveRequest) (reply bollard.LimitReserveReply, ok bool) {
		if f.mode == failTo {
			reply, err := f.callStandby(ctx, r, bollard.Store.LimitReserve)
			reply.Degraded = true
			return reply, err == nil
		}
		reply.LimitReply = getFallbackDecision(f, r.Checks...)
		for _, check := range r.Checks {
			reply.CheckReplies = append(reply.CheckReplies, getFallbackDecision(f, check))
		}
		return reply, true
	},
}

// LimitSettle has no fallback. It goes to the store that holds the charges.
func (w *wrapper) LimitSettle(ctx context.Context, r bollard.LimitSettleRequest) error {
	if r.Degraded && w.fallback.mode == failTo {
		r.Degraded = false
		return w.fallback.standby.LimitSettle(ctx, r)
	}
	err := runWithoutReply(ctx, w, singleShard("LimitSettle", r.Settlements[0].Key()), r, bollard.Store.LimitSettle)
	if w.denyCache != nil && !errors.Is(err, bollard.ErrUnavailable) {
		for _, settlement := range r.Settlements {
			w.denyCache.invalidate(settlement.LimitCheck)
		}
	}
	return err
}
