package conformance

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// limiterCases are about rules and limiters in combination, and the calls that do
// not depend on the kind of rule.
var limiterCases = []testCase{
	{"several rules consume together or not at all", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		wide := newRule(10, longDuration)
		l := e.newLimiter(wide, newHourWindow(3))
		testutil.RunConcurrently(e, 5, func(int) error { return testutil.ErrorOf(l.Allow(e.ctx, "k")) })
		requireEqual(e, "Rule", e.requireDenied(l, "k", 1).Rule, 1)
		e.requireRemaining(e.newLimiter(wide), "k", 7)
	})},

	{"windows of different lengths share no state", func(e *env) {
		l := e.newLimiter(limiter.IndividualFixedWindow{Limit: 5, Window: time.Millisecond}, newHourWindow(10))
		for range 10 {
			r, err := l.Allow(e.ctx, "k")
			e.requireNoError(err)
			requireEqual(e, "Allowed", r.Allowed, true)
			time.Sleep(2 * time.Millisecond)
		}
		requireEqual(e, "Rule", e.requireDenied(l, "k", 1).Rule, 1)
	}},

	{"the least remaining binds an allowed call, and the longest wait a denied one", func(e *env) {
		l := e.newLimiter(newHourWindow(100), limiter.SlidingWindow{Limit: 4, Window: 2 * time.Hour},
			limiter.IndividualFixedWindow{Limit: 5, Window: 3 * time.Hour})
		r := e.requireAllowed(l, "k", 3, 1)
		requireEqual(e, "Rule and Limit", [2]int64{int64(r.Rule), r.Limit}, [2]int64{1, 4})
		requireEqual(e, "Rule when only one denies", e.requireDenied(l, "k", 2).Rule, 1)
		r = e.requireDenied(l, "k", 3)
		requireEqual(e, "Rule and Limit when two deny", [2]int64{int64(r.Rule), r.Limit}, [2]int64{2, 5})
		e.requireJustUnder("RetryAfter", r.RetryAfter, 3*time.Hour)
	}},

	{"state follows a rule's kind and period, not its position", func(e *env) {
		log := limiter.SlidingWindow{Limit: 20, Window: time.Hour}
		e.requireAllowed(e.newLimiter(newHourWindow(10)), "k", 4, 6)
		e.requireAllowed(e.newLimiter(log, newHourWindow(10)), "k", 1, 5)
		e.requireAllowed(e.newLimiter(newHourWindow(10), log), "k", 1, 4)
		e.requireRemaining(e.newLimiter(log), "k", 18)
		e.requireRemaining(e.newNamedLimiter("other", log), "k", 20)
		e.requireErrorIs(testutil.ErrorOf(limiter.New(e.store, e.name, newHourWindow(1), newHourWindow(2))), bollard.ErrInvalid)
	}},

	{"Reset deletes the rules that other limiters of the name have", func(e *env) {
		log := e.newLimiter(limiter.SlidingWindow{Limit: 3, Window: time.Hour})
		e.requireAllowed(log, "k", 2, 1)
		e.requireNoError(e.newLimiter(newHourWindow(1)).Reset(e.ctx, "k"))
		e.requireAllowed(log, "k", 3, 0)
		e.requireDenied(log, "k", 1)
	}},

	{"a block outlasts the windows, however often the key is called", func(e *env) {
		const period = 30 * time.Millisecond
		l := e.newLimiter(limiter.FixedWindow{Limit: 100, Window: period})
		start := time.Now()
		e.requireNoError(l.Block(e.ctx, "k", 3*period))
		testutil.WaitUntil(e, "the block ends", func() bool {
			r, err := l.Allow(e.ctx, "k")
			e.requireNoError(err)
			return r.Allowed
		})
		if took := time.Since(start); took < 3*period-time.Millisecond {
			e.Fatalf("allowed after %v, expected %v", took, 3*period)
		}
	}},

	{"a refund works on a key that is over a lowered limit", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(5, longDuration))
		for left := int64(4); left >= 0; left-- {
			e.requireAllowed(l, "k", 1, left)
		}
		e.requireNoError(e.newLimiter(newRule(2, longDuration)).Refund(e.ctx, "k", 2))
		e.requireRemaining(l, "k", 2)
	})},

	{"a shorter block or a refund does not end a block", func(e *env) {
		l := e.newLimiter(newHourWindow(5))
		e.requireAllowed(l, "k", 1, 4)
		e.requireNoError(l.Block(e.ctx, "k", 2*time.Hour))
		e.requireNoError(l.Block(e.ctx, "k", time.Millisecond))
		e.requireNoError(l.Refund(e.ctx, "k", 5))
		e.requireJustUnder("RetryAfter", e.requireDenied(l, "k", 1).RetryAfter, 2*time.Hour)
		e.requireRemaining(l, "k", 0)
	}},

	{"AllowBatch gives independent results in input order", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(2, longDuration))
		const distinct = 150 // with each three times, more than one page
		keys := make([]string, 3*distinct)
		for i := range keys {
			keys[i] = strconv.Itoa(i % distinct)
		}
		results, err := l.AllowBatch(e.ctx, append([]string{"twin", "twin", "twin"}, keys...))
		e.requireNoError(err)
		requireEqual(e, "results", len(results), 3+len(keys))
		for i, r := range results {
			turn := i
			if i >= 3 {
				turn = (i - 3) / distinct
			}
			if r.Allowed != (turn < 2) || r.Remaining != max(1-int64(turn), 0) || r.Allowed != (r.RetryAfter == 0) {
				e.Fatalf("item %d, call %d on its key: actual %+v", i, turn+1, r)
			}
		}
	})},

	{"AllowBatch with one bad key consumes nothing, and with none does nothing", func(e *env) {
		l := e.newLimiter(newHourWindow(2))
		e.requireErrorIs(testutil.ErrorOf(l.AllowBatch(e.ctx, []string{"k", ""})), bollard.ErrInvalid)
		e.requireRemaining(l, "k", 2)
		results, err := l.AllowBatch(e.ctx, nil)
		e.requireNoError(err)
		requireEqual(e, "results", len(results), 0)
	}},

	{"AllowAll consumes from every limiter or from none", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		tenants, users := e.newNamedLimiter("tenants", newRule(10, longDuration)), e.newNamedLimiter("users", newRule(3, longDuration)).In("acme")
		for call := range 5 {
			r, err := limiter.AllowAll(e.ctx, limiter.Check{Limiter: tenants, Key: "acme"}, limiter.Check{Limiter: users, Key: "ann"})
			e.requireNoError(err)
			if r.Allowed != (call < 3) || r.Check != 1 || r.Limit != 3 {
				e.Fatalf("call %d: actual %+v, expected the user's limit to bind", call+1, r)
			}
		}
		e.requireRemaining(tenants, "acme", 7)
	})},

	{"concurrent AllowAll calls never exceed the limiter they share", func(e *env) {
		tenants, users := e.newNamedLimiter("tenants", newHourWindow(40)).In("acme"), e.newNamedLimiter("users", newHourWindow(3)).In("acme")
		var spent [20]atomic.Int64
		testutil.RunConcurrently(e, 100, func(i int) error {
			r, err := limiter.AllowAll(e.ctx,
				limiter.Check{Limiter: users, Key: strconv.Itoa(i % 20)}, limiter.Check{Limiter: tenants, Key: "all"})
			if r.Allowed {
				spent[i%20].Add(1)
			}
			return err
		})
		var total int64
		for i := range spent {
			total += spent[i].Load()
			e.requireRemaining(users, strconv.Itoa(i), 3-spent[i].Load())
		}
		requireEqual(e, "allowed calls", total, 40)
	}},

	{"AllowAll adds the costs of checks on one key", func(e *env) {
		l, other := e.newLimiter(newHourWindow(5)), e.newLimiter(limiter.SlidingWindow{Limit: 9, Window: longDuration})
		checks := []limiter.Check{{Limiter: other, Key: "k"}, {Limiter: l, Key: "k", Cost: 2}, {Limiter: l, Key: "k"}}
		for _, allowed := range []bool{true, false} {
			r, err := limiter.AllowAll(e.ctx, checks...)
			e.requireNoError(err)
			if r.Allowed != allowed || r.Remaining != 2 || r.Check != 1 {
				e.Fatalf("actual %+v, expected Allowed %v by check 1, with 2 remaining", r, allowed)
			}
		}
		e.requireRemaining(other, "k", 8)
	}},

	{"AllowAll over mixed scopes is ErrInvalid", func(e *env) {
		l := e.newLimiter(newHourWindow(5))
		for _, second := range []limiter.Check{{Limiter: l.In("b"), Key: "a"}, {Limiter: l, Key: "b"}} {
			e.requireErrorIs(testutil.ErrorOf(limiter.AllowAll(e.ctx, limiter.Check{Limiter: l.In("a"), Key: "k"}, second)), bollard.ErrInvalid)
			e.requireErrorIs(testutil.ErrorOf(limiter.AllowAll(e.ctx, limiter.Check{Limiter: l, Key: "a"}, second)), bollard.ErrInvalid)
		}
		e.requireRemaining(l.In("a"), "k", 5)
	}},

	{"Wait blocks until the call is allowed", func(e *env) {
		const gap = 20 * time.Millisecond
		l := e.newLimiter(limiter.TokenBucket{Capacity: 1, Refill: 1, Per: gap})
		start := time.Now()
		testutil.RunConcurrently(e, 4, func(int) error { return l.Wait(e.ctx, "k") })
		if took := time.Since(start); took < 3*gap-time.Millisecond {
			e.Fatalf("four calls took %v, expected at least %v", took, 3*gap)
		}
	}},

	{"Wait returns at once if its deadline cannot be met", func(e *env) {
		l := e.newLimiter(newHourWindow(3))
		e.requireAllowed(l, "k", 2, 1)
		ctx, cancel := context.WithTimeout(e.ctx, 30*time.Second)
		defer cancel()
		e.requireErrorIs(l.WaitN(ctx, "k", 2), context.DeadlineExceeded)
		e.requireNoError(ctx.Err())
		e.requireRemaining(l, "k", 1)
	}},
}
