package conformance

import (
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// limiterAlgorithmCases are about the five kinds of rule, one at a time.
var limiterAlgorithmCases = []testCase{
	{"a denial consumes nothing", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(10, longDuration))
		requireEqual(e, "Limit", e.requireAllowed(l, "k", 8, 2).Limit, 10)
		requireEqual(e, "Remaining", e.requireDenied(l, "k", 5).Remaining, 2)
		e.requireAllowed(l, "k", 2, 0)
		e.requireDenied(l, "k", 1)
		e.requireAllowed(l, "other", 1, 9)
	})},

	{"concurrent calls admit exactly the limit, each with its own remainder", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		const limit = 50
		l := e.newLimiter(newRule(limit, longDuration))
		var seen [limit]atomic.Int32
		testutil.RunConcurrently(e, 200, func(int) error {
			r, err := l.Allow(e.ctx, "k")
			if r.Allowed {
				seen[r.Remaining%limit].Add(1)
			}
			return err
		})
		for i := range seen {
			requireEqual(e, "allowed calls with one Remaining", seen[i].Load(), 1)
		}
	})},

	{"waiting RetryAfter is enough", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		const period = 40 * time.Millisecond
		l := e.newLimiter(newRule(3, period))
		var r limiter.Result
		testutil.WaitUntil(e, "a call is denied", func() bool {
			var err error
			r, err = l.AllowN(e.ctx, "k", 2)
			e.requireNoError(err)
			return !r.Allowed
		})
		if r.RetryAfter <= 0 || r.RetryAfter > r.ResetAfter || r.ResetAfter > 2*period {
			e.Fatalf("actual %+v, expected 0 < RetryAfter <= ResetAfter <= %v", r, 2*period)
		}
		time.Sleep(r.RetryAfter)
		r, err := l.AllowN(e.ctx, "k", 2)
		e.requireNoError(err)
		requireEqual(e, "allowed after RetryAfter", r.Allowed, true)
	})},

	{"a new limit applies at once to what was used", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		e.requireAllowed(e.newLimiter(newRule(100, longDuration)), "k", 1, 99)
		e.requireAllowed(e.newLimiter(newRule(10, longDuration)), "k", 1, 8)
		e.requireDenied(e.newLimiter(newRule(1, longDuration)), "k", 1)
		e.requireAllowed(e.newLimiter(newRule(20, longDuration)), "k", 1, 17)
	})},

	{"Peek consumes nothing", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(2, longDuration))
		for left := int64(2); left > 0; left-- {
			e.requireRemaining(l, "k", left)
			e.requireRemaining(l, "k", left)
			e.requireAllowed(l, "k", 1, left-1)
		}
		e.requireRemaining(l, "k", 0)
	})},

	{"Refund credits usage, but never above the limit", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(10, longDuration))
		e.requireNoError(l.Refund(e.ctx, "k", 5))
		e.requireAllowed(l, "k", 4, 6)
		e.requireAllowed(l, "k", 6, 0)
		e.requireDenied(l, "k", 1)
		e.requireNoError(l.Refund(e.ctx, "k", 7))
		e.requireAllowed(l, "k", 1, 6)
		e.requireNoError(l.Refund(e.ctx, "k", 1000))
		e.requireAllowed(l, "k", 10, 0)
		e.requireDenied(l, "k", 1)
	})},

	{"Reset restores the limit and removes a block", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(3, longDuration))
		e.requireNoError(l.Reset(e.ctx, "k"))
		e.requireAllowed(l, "k", 2, 1)
		e.requireAllowed(l, "other", 2, 1)
		e.requireNoError(l.Block(e.ctx, "k", time.Hour))
		e.requireJustUnder("RetryAfter", e.requireDenied(l, "k", 1).RetryAfter, time.Hour)
		e.requireNoError(l.Reset(e.ctx, "k"))
		e.requireAllowed(l, "k", 1, 2)
		e.requireRemaining(l, "other", 1)
	})},

	{"a cost that can never fit is ErrInvalid", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newHourWindow(100), newRule(10, longDuration))
		for _, cost := range []int64{11, 0, -1} {
			e.requireErrorIs(testutil.ErrorOf(l.AllowN(e.ctx, "k", cost)), bollard.ErrInvalid)
			e.requireErrorIs(l.WaitN(e.ctx, "k", cost), bollard.ErrInvalid)
		}
		e.requireAllowed(l, "k", 10, 0)
	})},

	{"a limit or a period of zero is ErrInvalid", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		for _, r := range []limiter.Rule{newRule(0, time.Second), newRule(-1, time.Second), newRule(1, 0), newRule(1, -time.Second)} {
			e.requireErrorIs(testutil.ErrorOf(limiter.New(e.store, e.name, r)), bollard.ErrInvalid)
		}
	})},

	{"amounts up to 10^15 are exact", func(e *env) {
		const most = 1_000_000_000_000_000
		l := e.newLimiter(algorithms[0](most, longDuration), algorithms[1](most, longDuration), algorithms[2](most, longDuration),
			algorithms[3](most, longDuration), limiter.TokenBucket{Capacity: most, Refill: 1, Per: longDuration})
		e.requireAllowed(l, "k", 100_000_000, most-100_000_000)
		e.requireAllowed(l, "k", most-100_000_001, 1)
		e.requireDenied(l, "k", 2)
		e.requireAllowed(l, "k", 1, 0)
	}},

	{"a fixed window is aligned to the epoch, for every key", func(e *env) {
		l := e.newLimiter(limiter.FixedWindow{Limit: 1, Window: longDuration})
		first := e.requireAllowed(l, "a", 1, 0).ResetAfter
		time.Sleep(20 * time.Millisecond)
		if second := e.requireAllowed(l, "b", 1, 0).ResetAfter; first-second < 19*time.Millisecond || first > longDuration-50*365*24*time.Hour {
			e.Fatalf("windows end after %v and, 20 ms later, %v; expected one end, counted from 1970", first, second)
		}
	}},

	{"an individual window opens at a key's first hit, and later hits do not move it", func(e *env) {
		l := e.newLimiter(newHourWindow(5))
		requireEqual(e, "first ResetAfter", e.requireAllowed(l, "k", 1, 4).ResetAfter, time.Hour)
		time.Sleep(20 * time.Millisecond)
		e.requireJustUnder("second ResetAfter", e.requireAllowed(l, "k", 1, 3).ResetAfter, time.Hour-19*time.Millisecond)
	}},

	{"a sliding window waits for just the hits that must expire", func(e *env) {
		l := e.newLimiter(limiter.SlidingWindow{Limit: 3, Window: time.Hour})
		e.requireAllowed(l, "k", 1, 2)
		time.Sleep(50 * time.Millisecond)
		e.requireAllowed(l, "k", 2, 0)
		second, first := e.requireDenied(l, "k", 2), e.requireDenied(l, "k", 1)
		e.requireJustUnder("RetryAfter of the first hit", first.RetryAfter, second.RetryAfter-49*time.Millisecond)
		requireEqual(e, "RetryAfter of the last hit", second.RetryAfter, second.ResetAfter)
	}},

	{"a bucket starts full and refills one token at a time", func(e *env) {
		l := e.newLimiter(limiter.TokenBucket{Capacity: 10, Refill: 4, Per: 4 * time.Hour})
		requireEqual(e, "ResetAfter", e.requireAllowed(l, "k", 10, 0).ResetAfter, 10*time.Hour)
		e.requireJustUnder("RetryAfter of 1", e.requireDenied(l, "k", 1).RetryAfter, time.Hour)
		e.requireJustUnder("RetryAfter of 3", e.requireDenied(l, "k", 3).RetryAfter, 3*time.Hour)
	}},

	{"a bucket under load admits no more than its capacity and its refill", func(e *env) {
		l := e.newLimiter(limiter.TokenBucket{Capacity: 3, Refill: 3, Per: 30 * time.Millisecond})
		var admitted atomic.Int64
		start := time.Now()
		testutil.RunConcurrently(e, 4, func(int) error {
			for time.Since(start) < 100*time.Millisecond {
				r, err := l.Allow(e.ctx, "k")
				if err != nil {
					return err
				} else if r.Allowed {
					admitted.Add(1)
				}
			}
			return nil
		})
		if most := 3 + int64(time.Since(start)/(10*time.Millisecond)); admitted.Load() > most {
			e.Fatalf("admitted %d, expected at most %d", admitted.Load(), most)
		}
	}},
}
