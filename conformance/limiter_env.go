package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/bollard-go/bollard/limiter"
)

// ruleFactory returns a rule that allows limit in each period.
type ruleFactory func(limit int64, period time.Duration) limiter.Rule

var algorithms = []ruleFactory{
	func(n int64, d time.Duration) limiter.Rule { return limiter.FixedWindow{Limit: n, Window: d} },
	func(n int64, d time.Duration) limiter.Rule { return limiter.IndividualFixedWindow{Limit: n, Window: d} },
	func(n int64, d time.Duration) limiter.Rule { return limiter.SlidingWindow{Limit: n, Window: d} },
	func(n int64, d time.Duration) limiter.Rule { return limiter.SlidingCounter{Limit: n, Window: d} },
	func(n int64, d time.Duration) limiter.Rule {
		return limiter.TokenBucket{Capacity: n, Refill: n, Per: d}
	},
}

// forEachAlgorithm returns a test that runs check for each rule type with a fixed period.
func forEachAlgorithm(check func(*env, ruleFactory)) func(*env) {
	return func(e *env) {
		for i, a := range algorithms {
			e.Run(fmt.Sprintf("%T", a(1, 1)), func(t *testing.T) {
				check(&env{T: t, ctx: e.ctx, store: e.store, name: fmt.Sprint(e.name, i)}, a)
			})
		}
	}
}

// newHourWindow returns a rule that never resets during a test case.
func newHourWindow(limit int64) limiter.Rule {
	return limiter.IndividualFixedWindow{Limit: limit, Window: time.Hour}
}

func (e *env) newLimiter(rules ...limiter.Rule) *limiter.Limiter {
	e.Helper()
	return e.newNamedLimiter("", rules...)
}

func (e *env) newNamedLimiter(suffix string, rules ...limiter.Rule) *limiter.Limiter {
	e.Helper()
	l, err := limiter.New(e.store, e.name+suffix, rules...)
	e.requireNoError(err)
	return l
}

// requireAllowed expects a cost to be allowed, and to leave remaining.
func (e *env) requireAllowed(l *limiter.Limiter, key string, cost, remaining int64) limiter.Result {
	e.Helper()
	r, err := l.AllowN(e.ctx, key, cost)
	e.requireNoError(err)
	if !r.Allowed || r.Remaining != remaining || r.RetryAfter != 0 || r.Degraded {
		e.Fatalf("cost %d on %.40q: actual %+v, expected it allowed with %d remaining", cost, key, r, remaining)
	}
	return r
}

// requireDenied expects a cost to be denied.
func (e *env) requireDenied(l *limiter.Limiter, key string, cost int64) limiter.Result {
	e.Helper()
	r, err := l.AllowN(e.ctx, key, cost)
	e.requireNoError(err)
	if r.Allowed || r.RetryAfter <= 0 || r.Remaining >= cost || r.Degraded {
		e.Fatalf("cost %d on %.40q: actual %+v, expected it denied with a RetryAfter", cost, key, r)
	}
	return r
}

// requireRemaining expects Peek to find remaining.
func (e *env) requireRemaining(l *limiter.Limiter, key string, remaining int64) {
	e.Helper()
	r, err := l.Peek(e.ctx, key)
	e.requireNoError(err)
	if r.Remaining != remaining || r.Allowed != (remaining > 0) {
		e.Fatalf("Peek of %.40q: actual %+v, expected %d remaining", key, r, remaining)
	}
}
