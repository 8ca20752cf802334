package limiter

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
)

// Status is the state of one key.
type Status struct {
	// Rules has one entry for each rule, in the order given to New.
	Rules []RuleStatus
	// BlockedFor is how long the key remains blocked, or zero.
	BlockedFor time.Duration
}

// RuleStatus is the usage of one rule. Used exceeds Limit after an excess was settled or the
// limit was lowered. Remaining is never negative, and ignores a block.
type RuleStatus struct {
	Limit, Used, Remaining int64
	ResetAfter             time.Duration
}

// GetStatus returns the usage of every rule and any block, in one round trip. It writes nothing.
func (l *Limiter) GetStatus(ctx context.Context, key string) (Status, error) {
	reply, err := l.getState(ctx, "limiter.GetStatus", key)
	status := Status{BlockedFor: reply.BlockedFor}
	for i, usage := range reply.Usage {
		limit := l.set.Rules[i].Limit
		status.Rules = append(status.Rules, RuleStatus{limit, usage.Used, max(limit-usage.Used, 0), usage.ResetAfter})
	}
	return status, err
}

func (l *Limiter) getState(ctx context.Context, op, key string) (reply bollard.LimitGetReply, err error) {
	if err = l.validateCall(key, 1); err == nil {
		reply, err = l.store.LimitGet(ctx, bollard.LimitGetRequest{LimitCheck: l.newCheck(key, 0)})
	}
	return reply, l.wrapError(op, key, err)
}
