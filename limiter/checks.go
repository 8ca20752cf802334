package limiter

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// Check is one limiter's part in [AllowAll] or [ReserveAll].
type Check struct {
	Limiter *Limiter
	Key     string
	Cost    int64 // zero means 1
	// Result, unless it is nil, receives the binding rule of this check alone, even if another
	// check binds the call. Its Allowed is that of the call.
	Result *Result
}

// AllowAll consumes the cost of every check, or of none, in one round trip.
//
// The limiters must have the same store and the same scope, so that a Cluster keeps their keys
// together. [Limiter.In] sets a scope; without one, a key is its own scope. The key "acme" of
// tenants can therefore be checked with users.In("acme"). Checks of one limiter and key add their
// costs.
func AllowAll(ctx context.Context, checks ...Check) (Result, error) {
	const op = "limiter.AllowAll"
	if slices.ContainsFunc(checks, func(c Check) bool { return c.Result != nil }) {
		// Only LimitReserve replies for each check. An unsettled reservation stays charged.
		_, result, err := reserveChecks(ctx, op, checks)
		return result, err
	}
	m, err := mergeChecks(checks)
	if err != nil {
		return Result{}, &bollard.Error{Op: op, Err: err}
	}
	reply, err := checks[0].Limiter.store.LimitTakeAll(ctx, bollard.LimitListRequest{Checks: m.checks})
	if err != nil {
		return Result{}, errs.Wrap(op, m.checks[0].Key(), err)
	}
	return m.newResult(reply), nil
}

// mergedChecks is a caller's checks, with those on the same state joined.
type mergedChecks struct {
	checks []bollard.LimitCheck
	// indexes has, for each of the caller's checks, its index in checks.
	indexes []int
}

func (m mergedChecks) newResult(reply bollard.LimitReply) (result Result) {
	result.setFromReply(reply, m.checks[reply.Check].LimitSet)
	result.Check = slices.Index(m.indexes, int(reply.Check))
	return result
}

// mergeChecks validates checks, and joins those on the same state.
func mergeChecks(checks []Check) (m mergedChecks, _ error) {
	if len(checks) == 0 || len(checks) > maxRules {
		return m, errs.Invalidf("%d checks; a call takes 1 to %d", len(checks), maxRules)
	}
	m = mergedChecks{make([]bollard.LimitCheck, 0, len(checks)), make([]int, 0, len(checks))}
	ruleCount := 0
	for i, c := range checks {
		if err := c.validateWith(checks[0]); err != nil {
			return m, fmt.Errorf("check %d: %w", i, err)
		}
		next := c.Limiter.newCheck(c.Key, cmp.Or(c.Cost, 1))
		if ruleCount += len(next.Rules); ruleCount > maxRules {
			return m, errs.Invalidf("the checks have more than %d rules in total", maxRules)
		}
		index := slices.IndexFunc(m.checks, func(other bollard.LimitCheck) bool {
			return other.Key() == next.Key() && sharesState(other.Rules, next.Rules)
		})
		switch {
		case index < 0:
			index, m.checks = len(m.checks), append(m.checks, next)
		case !slices.Equal(m.checks[index].Rules, next.Rules):
			return m, errs.Invalidf("checks %d and %d apply different rules of one type and period "+
				"to one name and key; give the limiters different names", slices.Index(m.indexes, index), i)
		default:
			m.checks[index].Cost += next.Cost
			if err := c.Limiter.validateCall(c.Key, m.checks[index].Cost); err != nil {
				return m, fmt.Errorf("checks %d and %d together: %w", slices.Index(m.indexes, index), i, err)
			}
		}
		m.indexes = append(m.indexes, index)
	}
	return m, nil
}

// validateWith validates c by itself, and against the call's first check.
func (c Check) validateWith(first Check) error {
	if c.Limiter == nil {
		return errs.Invalidf("Limiter is nil")
	}
	if err := c.Limiter.validateCall(c.Key, cmp.Or(c.Cost, 1)); err != nil {
		return err
	}
	if c.Limiter != first.Limiter && !isSameStore(c.Limiter.store, first.Limiter.store) {
		return errs.Invalidf("its limiter has another store, or other policies, than that of check 0")
	}
	if c.getScope() != first.getScope() {
		return errs.Invalidf("its scope is %s, but that of check 0 is %s; put the limiters in one scope with In",
			bollard.HashKey(c.getScope()), bollard.HashKey(first.getScope()))
	}
	return nil
}

func (c Check) getScope() string { return cmp.Or(c.Limiter.set.Scope, c.Key) }

// isSameStore is a == b, which would panic on a wrapper that holds a func or a map by value. Two
// such wrappers are compared only by type.
func isSameStore(a, b bollard.Store) bool {
	return reflect.TypeOf(a) == reflect.TypeOf(b) && (!reflect.ValueOf(a).Comparable() || a == b)
}
