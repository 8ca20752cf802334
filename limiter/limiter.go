// Package limiter provides rate limits and quotas that hold across all the processes that share
// a store.
//
// A [Limiter] has one or more rules, which it checks atomically in one round trip. A denial is a
// [Result], not an error, and consumes nothing.
package limiter

import (
	"cmp"
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Limiter applies its rules to each key separately. It is safe for concurrent use.
type Limiter struct {
	store      bollard.Store
	set        bollard.LimitSet
	maxCost    int64       // the smallest limit of any rule
	scopeErr   error       // the error of an invalid scope, which In cannot return
	waitQueues *waitQueues // shared with the limiters that In returns
}

// Result is the decision on one call. Limit, Remaining and ResetAfter describe the binding rule:
// on a denial the one with the longest wait, and otherwise the one with the least remaining.
type Result struct {
	Allowed bool
	// Degraded means that the store failed and a fallback policy decided.
	Degraded bool
	// Limit is the rule's limit, or the bucket's capacity.
	Limit int64
	// Remaining is the cost that the rule would still allow now.
	Remaining int64
	// RetryAfter is how long until the same call is allowed, if no other call comes first. It is
	// zero if the call was allowed.
	RetryAfter time.Duration
	// ResetAfter is how long until the rule's whole limit is available again.
	ResetAfter time.Duration
	// Check and Rule are the indexes of the check given to AllowAll, and of the rule given to New.
	Check, Rule int
	// Blocked means that the call was denied by [Limiter.Block], whatever the usage.
	Blocked bool
}

// New returns a limiter that allows a call only if every rule does. It does no I/O.
//
// Limiters with the same name share state wherever their rules have the same type and period. The
// state records the usage, not the limit, so a new limit applies at once.
func New(s bollard.Store, name string, rules ...Rule) (*Limiter, error) {
	l := &Limiter{store: s, set: bollard.LimitSet{Name: name}, maxCost: validate.MaxAmount, waitQueues: new(waitQueues)}
	var err error
	l.set.Rules, err = compileRules(rules)
	if err = cmp.Or(validate.StoreAndName(s, name), err); err != nil {
		return nil, l.wrapError("limiter.New", "", err)
	}
	for _, r := range l.set.Rules {
		l.maxCost = min(l.maxCost, r.Limit)
	}
	return l, nil
}

// In returns a limiter with the same rules over the keys of one scope, such as a tenant. Keys in
// different scopes share no state, and limiters in one scope can be checked together by
// [AllowAll]. The scope replaces any that l has. If it is empty or too long, every call on the
// result fails with ErrInvalid.
func (l *Limiter) In(scope string) *Limiter {
	scoped := *l
	scoped.set.Scope, scoped.scopeErr = scope, validate.Length("scope", scope, validate.MaxKey)
	return &scoped
}

// Allow consumes a cost of 1 if every rule has the capacity.
func (l *Limiter) Allow(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, "limiter.Allow", key, 1, 1)
}

// AllowN consumes a cost of n if every rule has the capacity. A cost above a rule's limit could
// never be allowed, and is ErrInvalid.
func (l *Limiter) AllowN(ctx context.Context, key string, n int64) (Result, error) {
	return l.decide(ctx, "limiter.AllowN", key, n, n)
}

// Peek reports what remains now, and whether Allow would succeed. It writes nothing.
func (l *Limiter) Peek(ctx context.Context, key string) (Result, error) {
	return l.decide(ctx, "limiter.Peek", key, 1, 0)
}

// decide checks cost, and consumes consumedCost, which is either cost or zero.
func (l *Limiter) decide(ctx context.Context, op, key string, cost, consumedCost int64) (result Result, err error) {
	if err = l.validateCall(key, cost); err == nil {
		var reply bollard.LimitReply
		if reply, err = l.store.LimitTake(ctx, l.newCheck(key, consumedCost)); err == nil {
			result.setFromReply(reply, &l.set)
			return
		}
	}
	err = l.wrapError(op, key, err)
	return
}

// setFromReply sets r from a reply whose binding rule is in set.
func (r *Result) setFromReply(reply bollard.LimitReply, set *bollard.LimitSet) {
	r.Allowed, r.Degraded, r.Blocked, r.Check, r.Rule = reply.Allowed, reply.Degraded, reply.Blocked, int(reply.Check), int(reply.Rule)
	r.Limit, r.Remaining = set.Rules[reply.Rule].Limit, reply.Remaining
	r.RetryAfter, r.ResetAfter = reply.RetryAfter, reply.ResetAfter
}

// AllowBatch is Allow for each key in turn, in few round trips. The results are independent and
// in input order.
//
// If only some keys fail, it returns the results of the others with an error that wraps a
// [bollard.BatchError]. The result of a failed key is zero: not allowed.
func (l *Limiter) AllowBatch(ctx context.Context, keys []string) ([]Result, error) {
	const op = "limiter.AllowBatch"
	if err := cmp.Or(l.scopeErr, validate.Keys("key", keys)); err != nil {
		return nil, l.wrapError(op, "", err)
	}
	checks := make([]bollard.LimitCheck, len(keys))
	for i, key := range keys {
		checks[i] = l.newCheck(key, 1)
	}
	outcomes, err := l.store.LimitTakeMany(ctx, bollard.LimitListRequest{Checks: checks})
	if err != nil {
		return nil, l.wrapError(op, "", err)
	}
	results := make([]Result, len(outcomes))
	for i := range outcomes {
		if outcomes[i].Err == nil {
			results[i].setFromReply(outcomes[i].Value, &l.set)
		}
	}
	return results, errs.WrapBatch(op, l.newCheck("", 0).Key(), keys, errs.FromOutcomes(outcomes))
}

// GetName returns the name that was given to New.
func (l *Limiter) GetName() string { return l.set.Name }

// MaxCost is the smallest limit of any rule, which is the greatest cost that could be allowed.
func (l *Limiter) MaxCost() int64 { return l.maxCost }

func (l *Limiter) validateCall(key string, cost int64) error {
	if l.scopeErr != nil {
		return l.scopeErr
	}
	if cost < 1 || cost > l.maxCost {
		return errs.Invalidf("cost is %d; it must be from 1 to the smallest limit, %d", cost, l.maxCost)
	}
	return validate.Key(key)
}

func (l *Limiter) newCheck(key string, cost int64) bollard.LimitCheck {
	return bollard.LimitCheck{LimitSet: &l.set, ID: key, Cost: cost}
}

func (l *Limiter) wrapError(op, key string, err error) error {
	if err == nil {
		return nil
	}
	return errs.Wrap(op, l.newCheck(key, 0).Key(), err)
}
