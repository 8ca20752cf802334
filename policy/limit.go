package policy

import (
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard"
)

func (w *wrapper) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	return runLimitTake(ctx, w, "LimitTake", c, []bollard.LimitCheck{c}, bollard.Store.LimitTake, &limitTake)
}

func (w *wrapper) LimitTakeAll(ctx context.Context, r bollard.LimitListRequest) (bollard.LimitReply, error) {
	return runLimitTake(ctx, w, "LimitTakeAll", r, r.Checks, bollard.Store.LimitTakeAll, &limitTakeAll)
}

// runLimitTake is runOperation with a deny cache lookup and prefetching after the Start hook. checks are the
// checks in q.
func runLimitTake[Q request](ctx context.Context, w *wrapper, name string, q Q, checks []bollard.LimitCheck,
	method storeMethod[Q, bollard.LimitReply], h *hooks[Q, bollard.LimitReply],
) (reply bollard.LimitReply, err error) {
	var c call
	c.wrapper, c.name, c.key = w, name, checks[0].Key()
	ctx = c.notifyStart(ctx, 1)
	var lookup lookupState
	isCacheable := w.denyCache != nil && checks[0].Cost > 0 && !w.isCanceledOrClosed(ctx)
	if isCacheable && !w.observer.hasCallHooks() {
		c.startedAt = w.now()
	}
	if c.event.Cached = isCacheable && w.denyCache.get(checks, c.startedAt, &lookup, &reply); !c.event.Cached {
		if w.prefetcher != nil && name == "LimitTake" && checks[0].Cost > 0 && !w.isCanceledOrClosed(ctx) {
			reply, err = w.prefetcher.take(ctx, &c, checks[0])
		} else {
			reply, err = c.runWithFallback(ctx, &q, method, h)
		}
		if isCacheable && err == nil {
			w.denyCache.put(checks, w.now, &lookup, &reply)
		}
	}
	c.notifyLimitDone(ctx, checks, reply, err)
	return reply, err
}

// notifyLimitDone reports a decision to the observer. A denial names the limiter that denied.
func (c *call) notifyLimitDone(ctx context.Context, checks []bollard.LimitCheck, reply bollard.LimitReply, err error) {
	if c.wrapper.observer.Done == nil {
		return
	}
	if err == nil && !reply.Allowed {
		c.event.Feature = checks[reply.Check].Name
	}
	c.addOutcome(c.classifyResult(ctx, reply, err, getLimitOutcome))
	c.notifyDone(ctx, err)
}

func (w *wrapper) LimitTakeMany(ctx context.Context, r bollard.LimitListRequest) ([]bollard.Outcome[bollard.LimitReply], error) {
	return runBatch(ctx, w, "LimitTakeMany", r, bollard.Store.LimitTakeMany, &limitTakeMany)
}

func (w *wrapper) LimitGet(ctx context.Context, r bollard.LimitGetRequest) (bollard.LimitGetReply, error) {
	return runOperation(ctx, w, singleShard("LimitGet", r.Key()), r, bollard.Store.LimitGet, nil)
}

func (w *wrapper) LimitAdjust(ctx context.Context, r bollard.LimitAdjustRequest) error {
	err := runWithoutReply(ctx, w, singleShard("LimitAdjust", r.Key()), r, bollard.Store.LimitAdjust)
	if w.denyCache != nil && !errors.Is(err, bollard.ErrUnavailable) {
		w.denyCache.invalidate(r.LimitCheck)
	}
	if w.prefetcher != nil {
		w.prefetcher.discardBatch(r.LimitCheck)
	}
	return err
}

var (
	limitTake    = newLimitTakeHooks(bollard.Store.LimitTake, func(c bollard.LimitCheck) []bollard.LimitCheck { return []bollard.LimitCheck{c} })
	limitTakeAll = newLimitTakeHooks(bollard.Store.LimitTakeAll, getChecks)
)

func getChecks(r bollard.LimitListRequest) []bollard.LimitCheck { return r.Checks }

func newLimitTakeHooks[Q any](method storeMethod[Q, bollard.LimitReply], checks func(Q) []bollard.LimitCheck) hooks[Q, bollard.LimitReply] {
	return hooks[Q, bollard.LimitReply]{fallback: func(ctx context.Context, f Fallback, q Q) (bollard.LimitReply, bool) {
		if f.mode != failTo {
			return getFallbackDecision(f, checks(q)...), true
		}
		reply, err := f.callStandby(ctx, q, method)
		reply.Degraded = true
		return reply, err == nil
	}}
}

var limitTakeMany = batchSpec[bollard.LimitListRequest, bollard.LimitCheck, bollard.LimitReply]{
	getItems: getChecks,
	withItems: func(_ bollard.LimitListRequest, checks []bollard.LimitCheck) bollard.LimitListRequest {
		return bollard.LimitListRequest{Checks: checks}
	},
	getKey:     func(_ bollard.LimitListRequest, c bollard.LimitCheck) bollard.Key { return c.Key() },
	getOutcome: getLimitOutcome,
	getCached: func(w *wrapper, c bollard.LimitCheck, lookup *lookupState, reply *bollard.LimitReply) bool {
		return w.denyCache.get([]bollard.LimitCheck{c}, w.now(), lookup, reply)
	},
	putCached: func(w *wrapper, c bollard.LimitCheck, lookup *lookupState, reply *bollard.LimitReply) {
		w.denyCache.put([]bollard.LimitCheck{c}, w.now, lookup, reply)
	},
	fallback: func(ctx context.Context, f Fallback, r bollard.LimitListRequest) (outcomes []bollard.Outcome[bollard.LimitReply]) {
		if f.mode != failTo {
			for _, c := range r.Checks {
				decision := getFallbackDecision(f, c)
				outcomes = append(outcomes, bollard.Outcome[bollard.LimitReply]{Value: decision})
			}
			return outcomes
		}
		outcomes, err := f.callStandby(ctx, r, bollard.Store.LimitTakeMany)
		if err != nil {
			return nil
		}
		for i := range outcomes {
			outcomes[i].Value.Degraded = true
		}
		return outcomes
	},
}

func getLimitOutcome(reply bollard.LimitReply) Outcome {
	if reply.Allowed {
		return OutcomeAllowed
	}
	return OutcomeDenied
}

// getFallbackDecision returns the reply of FailOpen or FailClosed. It refers to the rule with the
// lowest Limit.
func getFallbackDecision(f Fallback, checks ...bollard.LimitCheck) (reply bollard.LimitReply) {
	reply.Allowed, reply.Degraded = f.mode == failOpen, true
	var minLimit int64
	for i, c := range checks {
		for j, rule := range c.Rules {
			if minLimit == 0 || rule.Limit < minLimit {
				minLimit, reply.Remaining, reply.Check, reply.Rule = rule.Limit, rule.Limit-c.Cost, uint16(i), uint16(j)
			}
		}
	}
	if !reply.Allowed {
		reply.Remaining, reply.RetryAfter = 0, time.Second
	}
	return reply
}
