package conformance

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// requireReserved expects a reservation of cost on the key "k" to be allowed.
func (e *env) requireReserved(l *limiter.Limiter, cost int64) *limiter.Reservation {
	e.Helper()
	reservation, result, err := l.Reserve(e.ctx, "k", cost)
	e.requireNoError(err)
	requireEqual(e, "the reservation is allowed", result.Allowed && reservation != nil, true)
	return reservation
}

// requireUsed expects GetStatus to report used for the first rule on the key "k".
func (e *env) requireUsed(l *limiter.Limiter, used int64) limiter.Status {
	e.Helper()
	status, err := l.GetStatus(e.ctx, "k")
	e.requireNoError(err)
	requireEqual(e, "Used", status.Rules[0].Used, used)
	return status
}

var limiterQuotaCases = []testCase{
	{"Settle returns a surplus once, and an unsettled reservation stays charged", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(1000, longDuration))
		first, second := e.requireReserved(l, 500), e.requireReserved(l, 300)
		e.requireReserved(l, 50)
		e.requireErrorIs(first.Settle(e.ctx, 1, 2), bollard.ErrInvalid)
		e.requireErrorIs(first.Settle(e.ctx, -1), bollard.ErrInvalid)
		e.requireNoError(first.Settle(e.ctx, 100))
		e.requireUsed(l, 450)
		e.requireErrorIs(first.Settle(e.ctx, 100), bollard.ErrConflict)
		e.requireErrorIs(first.Cancel(e.ctx), bollard.ErrConflict)
		e.requireNoError(second.Cancel(e.ctx))
		e.requireAllowed(l, "k", 850, 0)
	})},

	{"an excess is recorded past the limit, on a blocked key, and under a canceled context", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(1000, longDuration))
		e.requireNoError(e.requireReserved(l, 10).Settle(e.ctx, 600))
		second := e.requireReserved(l, 10)
		e.requireNoError(l.Block(e.ctx, "k", time.Hour))
		canceled, cancel := context.WithCancel(e.ctx)
		cancel()
		e.requireNoError(second.Settle(canceled, 600))
		e.requireNoError(l.Unblock(e.ctx, "k"))
		requireEqual(e, "Remaining", e.requireUsed(l, 1200).Rules[0].Remaining, 0)
		third, result, err := l.Reserve(e.ctx, "k", 10)
		e.requireNoError(err)
		requireEqual(e, "the third reservation is denied", third == nil && !result.Allowed && result.RetryAfter > 0, true)
	})},

	{"an excess saturates", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(3, longDuration))
		for _, reservation := range []*limiter.Reservation{e.requireReserved(l, 1), e.requireReserved(l, 1), e.requireReserved(l, 1)} {
			e.requireNoError(reservation.Settle(e.ctx, math.MaxInt64))
		}
		e.requireUsed(l, 1<<51)
		e.requireDenied(l, "k", 1)
	})},

	{"no surplus returns after a Reset, but an excess is charged", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(1000, longDuration))
		first, second := e.requireReserved(l, 900), e.requireReserved(l, 100)
		e.requireNoError(l.Reset(e.ctx, "k"))
		e.requireReserved(l, 950)
		e.requireNoError(first.Settle(e.ctx, 100))
		e.requireNoError(second.Settle(e.ctx, 120))
		e.requireUsed(l, 970)
	})},

	{"no surplus returns once its charge has expired", func(e *env) {
		// The short rule expires. The long one keeps the key, and does get the surplus.
		for _, short := range []limiter.Rule{
			limiter.IndividualFixedWindow{Limit: 1000, Window: 50 * time.Millisecond},
			limiter.SlidingWindow{Limit: 1000, Window: 50 * time.Millisecond},
			limiter.TokenBucket{Capacity: 1000, Refill: 1000, Per: 50 * time.Millisecond},
		} {
			l := e.newLimiter(limiter.FixedWindow{Limit: 1e9, Window: longDuration}, short)
			// The check is valid only if it completes within one short period, so it is repeated.
			testutil.WaitUntil(e, "a settlement is observed within one period", func() bool {
				e.requireNoError(l.Reset(e.ctx, "k"))
				reservation := e.requireReserved(l, 1000)
				e.requireNoError(l.WaitN(e.ctx, "k", 1000))
				e.requireNoError(reservation.Settle(e.ctx, 100))
				return e.requireUsed(l, 1100).Rules[1].Used > 100
			})
		}
	}},

	{"ReserveAll charges and settles several limiters together", func(e *env) {
		requests, tokens := e.newNamedLimiter("requests", newHourWindow(10)), e.newNamedLimiter("tokens", newHourWindow(1000))
		var requestsResult limiter.Result
		checks := []limiter.Check{
			{Limiter: requests, Key: "k", Result: &requestsResult}, {Limiter: tokens, Key: "k", Cost: 500}, {Limiter: tokens, Key: "k", Cost: 495},
		}
		reservation, result, err := limiter.ReserveAll(e.ctx, checks...)
		e.requireNoError(err)
		requireEqual(e, "the binding check", result.Check, 1)
		requireEqual(e, "Remaining of requests", requestsResult.Remaining, 9)
		e.requireNoError(reservation.Settle(e.ctx, 2, 30, 4))
		denied, result, err := limiter.ReserveAll(e.ctx, checks...)
		e.requireNoError(err)
		requireEqual(e, "the second call is denied by tokens", denied == nil && result.Check == 1, true)
		e.requireUsed(requests, 2)
		e.requireUsed(tokens, 34)
	}},

	{"a calendar window ends at midnight in its zone, and combines with other rules", func(e *env) {
		// The zone puts the current time near noon, so no boundary passes during the test case.
		now := time.Now().UTC()
		zone := time.FixedZone("", (12-now.Hour())*3600)
		year, month, day := now.In(zone).Date()
		l := e.newLimiter(newHourWindow(100), limiter.CalendarWindow{Limit: 5, Unit: limiter.Day, Location: zone},
			limiter.CalendarWindow{Limit: 50, Unit: limiter.Month, Location: zone})
		e.requireNoError(e.requireReserved(l, 5).Settle(e.ctx, 2))
		e.requireAllowed(l, "k", 3, 0)
		requireEqual(e, "the denying rule", e.requireDenied(l, "k", 1).Rule, 1)
		status := e.requireUsed(l, 5)
		// The 30 seconds allow for a server whose clock differs.
		e.requireJustUnder("the day's ResetAfter", status.Rules[1].ResetAfter, time.Date(year, month, day+1, 0, 0, 30, 0, zone).Sub(now))
		e.requireJustUnder("the month's ResetAfter", status.Rules[2].ResetAfter, time.Date(year, month+1, 1, 0, 0, 30, 0, zone).Sub(now))
	}},

	{"Blocked tells a block from an exhausted limit, and Unblock keeps the usage", forEachAlgorithm(func(e *env, newRule ruleFactory) {
		l := e.newLimiter(newRule(5, longDuration))
		e.requireNoError(l.Unblock(e.ctx, "k"))
		e.requireAllowed(l, "k", 3, 2)
		requireEqual(e, "Blocked", e.requireDenied(l, "k", 3).Blocked, false)
		e.requireNoError(l.Block(e.ctx, "k", time.Hour))
		requireEqual(e, "Blocked", e.requireDenied(l, "k", 1).Blocked, true)
		e.requireJustUnder("BlockedFor", e.requireUsed(l, 3).BlockedFor, time.Hour)
		e.requireNoError(l.Unblock(e.ctx, "k"))
		requireEqual(e, "BlockedFor", e.requireUsed(l, 3).BlockedFor, 0)
		e.requireAllowed(l, "k", 1, 1)
	})},

	{"concurrent reservations, settlements and calls keep an exact count", func(e *env) {
		const goroutineCount, roundCount = 24, 10
		for i, rule := range []limiter.Rule{
			limiter.IndividualFixedWindow{Limit: 1e6, Window: time.Hour}, limiter.SlidingWindow{Limit: 1e6, Window: time.Hour},
			limiter.TokenBucket{Capacity: 1e6, Refill: 1, Per: time.Hour},
		} {
			l, keys := e.newNamedLimiter(strconv.Itoa(i), rule).In("tenant"), []string{"k", "other"}
			testutil.RunConcurrently(e, goroutineCount, func(index int) (err error) {
				for range roundCount {
					checks := []limiter.Check{{Limiter: l, Key: keys[index%2], Cost: 10}, {Limiter: l, Key: keys[1-index%2], Cost: 10}}
					checkCount := 1 + index/2%2
					reservation, _, reserveErr := limiter.ReserveAll(e.ctx, checks[:checkCount]...)
					_, allowErr := l.Allow(e.ctx, keys[index%2])
					err = errors.Join(err, reserveErr, allowErr, reservation.Settle(e.ctx, []int64{3, 20}[:checkCount]...))
				}
				return err
			})
			// Under policy.Prefetch, unused tokens count until they are returned.
			const expectedUsage = roundCount * (goroutineCount/2*(3+1) + goroutineCount/4*20)
			testutil.WaitUntil(e, "the usage is the sum of the calls and settlements", func() bool {
				status, err := l.GetStatus(e.ctx, "k")
				e.requireNoError(err)
				return status.Rules[0].Used == expectedUsage
			})
		}
	}},

	{"Admin reads and changes a key without knowing its rules", func(e *env) {
		l := e.newLimiter(limiter.SlidingWindow{Limit: 9, Window: time.Hour}, limiter.TokenBucket{Capacity: 9, Refill: 2, Per: 2 * time.Hour},
			limiter.CalendarWindow{Limit: 9, Unit: limiter.Month, AnchorDay: 1 + (time.Now().Day()+10)%28}).In("tenant")
		e.requireReserved(l, 4)
		admin := testutil.Must(limiter.NewAdmin(e.store, e.name)).In("tenant")
		e.requireNoError(admin.Block(e.ctx, "k", time.Hour))
		usage, err := admin.GetUsage(e.ctx, "k")
		e.requireNoError(err)
		e.requireJustUnder("BlockedFor", usage.BlockedFor, time.Hour)
		requireEqual(e, "rule count", len(usage.Rules), 3)
		e.requireJustUnder("the bucket's ResetAfter", usage.Rules[1].ResetAfter, 4*time.Hour)
		for i, expected := range []limiter.RuleUsage{
			{Type: "SlidingWindow", Period: time.Hour}, {Type: "TokenBucket", Period: 2 * time.Hour}, {Type: "CalendarWindow", Unit: limiter.Month},
		} {
			expected.Used, expected.ResetAfter = 4, usage.Rules[i].ResetAfter
			requireEqual(e, "usage", usage.Rules[i], expected)
		}
		e.requireNoError(admin.Reset(e.ctx, "k"))
		usage, err = admin.GetUsage(e.ctx, "k")
		e.requireNoError(err)
		requireEqual(e, "the key is empty", len(usage.Rules) == 0 && usage.BlockedFor == 0, true)
	}},
}
