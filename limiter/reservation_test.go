package limiter_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

func requireReserved(t *testing.T, l *limiter.Limiter, cost int64) *limiter.Reservation {
	t.Helper()
	reservation, result, err := l.Reserve(t.Context(), "k", cost)
	testutil.RequireNoError(t, err)
	testutil.RequireEqual(t, result.Allowed, true, "Allowed")
	return reservation
}

func getUsed(t *testing.T, l *limiter.Limiter) int64 {
	return testutil.Must(l.GetStatus(t.Context(), "k")).Rules[0].Used
}

func TestSettle_ReturnsSurplusOnlyToItsCharge(t *testing.T) {
	const limit, minute = 1000, time.Minute
	for name, c := range map[string]struct {
		rule         limiter.Rule
		delay        time.Duration // between the reservation of 1,000 and the later call
		laterCost    int64
		expectedUsed int64 // after settling at 100
	}{
		"fixed window, rolled":           {limiter.FixedWindow{Limit: limit, Window: minute}, minute, 1000, 1000},
		"individual window, rolled":      {limiter.IndividualFixedWindow{Limit: limit, Window: minute}, minute, 1000, 1000},
		"calendar window, rolled":        {limiter.CalendarWindow{Limit: limit, Unit: limiter.Day}, 24 * time.Hour, 1000, 1000},
		"sliding window, expired":        {limiter.SlidingWindow{Limit: limit, Window: minute}, minute, 1000, 1000},
		"sliding counter, next window":   {limiter.SlidingCounter{Limit: limit, Window: minute}, minute * 3 / 2, 500, 500 + 100/2},
		"sliding counter, expired":       {limiter.SlidingCounter{Limit: limit, Window: minute}, 2 * minute, 1000, 1000},
		"bucket, 400 refilled":           {limiter.TokenBucket{Capacity: limit, Refill: 400, Per: minute}, minute, 400, 400},
		"bucket, refilled past the cost": {limiter.TokenBucket{Capacity: limit, Refill: 400, Per: minute}, 3 * minute, 1000, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter(t, c.rule)
				reservation := requireReserved(t, l, 1000)
				time.Sleep(c.delay)
				requireReserved(t, l, c.laterCost)
				testutil.RequireNoError(t, reservation.Settle(t.Context(), 100))
				testutil.RequireEqual(t, getUsed(t, l), c.expectedUsed)
			})
		})
	}
}

func TestSettle_CorrectsOriginalSlidingHit(t *testing.T) {
	for laterHitCount, expectedSurplus := range map[int]int64{1000: 400, 1001: 0} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, limiter.SlidingWindow{Limit: 5000, Window: time.Minute})
			reservation := requireReserved(t, l, 500)
			time.Sleep(time.Second)
			countAdmitted(t, l, laterHitCount)
			testutil.RequireNoError(t, reservation.Settle(t.Context(), 100))
			testutil.RequireEqual(t, getUsed(t, l), 500-expectedSurplus+int64(laterHitCount))
			time.Sleep(59 * time.Second)
			testutil.RequireEqual(t, getUsed(t, l), int64(laterHitCount), "after the first hit expired")
		})
	}
}

func TestSettle_UnderPolicies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		primary, standby := memory.New(memory.Options{}), memory.New(memory.Options{})
		defer primary.Close()
		defer standby.Close()
		newOn := func(s bollard.Store, c policy.Config) *limiter.Limiter {
			return testutil.Must(limiter.New(testutil.Must(policy.Wrap(s, c)), "n", limiter.FixedWindow{Limit: 100, Window: time.Hour}))
		}
		cached := newOn(primary, policy.Config{DenyCache: &policy.DenyCache{}})
		held := requireReserved(t, cached, 100)
		testutil.RequireEqual(t, countAdmitted(t, cached, 2), 0)

		primary.SetError(errors.New("down"))
		testutil.RequireErrorIs(t, held.Settle(t.Context(), 40), bollard.ErrUnavailable)
		failedOpen := requireReserved(t, newOn(primary, policy.Config{Fallback: policy.FailOpen()}), 10)
		onStandby := requireReserved(t, newOn(primary, policy.Config{Fallback: policy.FailTo(standby)}), 10)
		primary.SetError(nil)

		testutil.RequireNoError(t, errors.Join(held.Settle(t.Context(), 40), failedOpen.Settle(t.Context(), 50), onStandby.Settle(t.Context(), 70)))
		testutil.RequireEqual(t, getUsed(t, newOn(standby, policy.Config{})), 70, "on the standby")
		testutil.RequireEqual(t, countAdmitted(t, cached, 100), 60, "the cached denial was dropped")
	})
}

// Each reservation counts its actual cost, but at most its estimate, at the time when it was
// admitted. Any further cost is the recorded excess.
func TestReserve_AdmitsAtMostLimitPlusExcess(t *testing.T) {
	type step struct {
		after            time.Duration
		estimate, actual int64
		settleDelay      int // in steps
	}
	rapid.Check(t, func(rt *rapid.T) {
		limit := rapid.Int64Range(5, 30).Draw(rt, "limit")
		rule := drawRule(rt, rapid.IntRange(0, 4).Draw(rt, "kind"), limit)
		steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
			return step{
				time.Duration(rapid.IntRange(0, 9000).Draw(t, "after")) * time.Microsecond, rapid.Int64Range(1, limit).Draw(t, "estimate"),
				rapid.Int64Range(0, limit+5).Draw(t, "actual"), rapid.IntRange(0, 12).Draw(t, "settle delay"),
			}
		}), 30, 100).Draw(rt, "steps")
		var err error
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, rule.rule)
			reservations, times := make([]*limiter.Reservation, len(steps)), make([]time.Time, len(steps))
			for i, s := range steps {
				time.Sleep(s.after)
				reservations[i], _, _ = l.Reserve(t.Context(), "k", s.estimate)
				times[i] = time.Now()
				var total int64
				for j := i; j >= 0; j-- {
					if reservations[j] == nil {
						continue
					}
					if total += min(steps[j].estimate, steps[j].actual); total > rule.getMaxAdmitted(time.Since(times[j])) {
						err = fmt.Errorf("%+v admitted %d from step %d to %d", rule.rule, total, j, i)
					}
					if j+steps[j].settleDelay == i {
						testutil.RequireNoError(t, reservations[j].Settle(t.Context(), steps[j].actual))
					}
				}
			}
		})
		if err != nil {
			rt.Fatal(err)
		}
	})
}
