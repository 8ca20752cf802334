package differential

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

const year = 365 * 24 * time.Hour

// limitScale is the range of a scenario's numbers.
type limitScale struct {
	periods []time.Duration
	limits  []int64
	step    time.Duration // the longest advance of the clock
	// hasOneRulePerKey keeps records in the form that the scripts' fast path serves.
	hasOneRulePerKey bool
}

func TestLimit_EnginesAgree(t *testing.T) {
	t.Parallel()
	for name, scale := range map[string]limitScale{
		"small":    {[]time.Duration{7 * time.Millisecond, time.Second}, []int64{1, 3, 10, 60}, 500 * time.Millisecond, false},
		"one rule": {[]time.Duration{time.Second}, []int64{10, 60, 1000}, 500 * time.Millisecond, true},
		// Here products pass 2^53, and the totals of sliding windows wrap around.
		"huge": {[]time.Duration{time.Hour + time.Millisecond, 20 * year}, []int64{7, 1e8, 1e15 - 11, 1e15}, 2 * time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareEngines(t, scale.runScenario, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
				r.advanceClock(101 * year)
				if keys := server.ListKeys(); len(keys) != 1 {
					t.Fatalf("keys that never expire: %q", keys)
				}
			})
		})
	}
}

func (s limitScale) runScenario(r *scenarioRun) {
	var unsettled []bollard.LimitSettleRequest
	for range 1600 {
		c := s.newCheck(r, pickRandom(r, "a", "b"))
		switch n := r.IntN(135); {
		case n >= 130:
			if n > 132 {
				c.LimitSet = &bollard.LimitSet{Name: c.Name, Scope: c.Scope}
			}
			reply, err := r.store.LimitGet(r.ctx, bollard.LimitGetRequest{LimitCheck: c})
			r.recordStep("get", describeChecks(c), reply, err)
		case n >= 115 && len(unsettled) > 0:
			i := len(unsettled) - 1 - r.IntN(min(len(unsettled), 4))
			r.recordStep("settle", describeChecks(unsettled[i].Settlements[0].LimitCheck), unsettled[i].Settlements[0].ActualCost, r.store.LimitSettle(r.ctx, unsettled[i]))
			reply, err := r.store.LimitGet(r.ctx, bollard.LimitGetRequest{LimitCheck: unsettled[i].Settlements[0].LimitCheck})
			r.recordStep("after settle", reply, err)
			unsettled = slices.Delete(unsettled, i, i+1)
		case n >= 100:
			checks := []bollard.LimitCheck{c, s.newCheck(r, "c")}[:1+r.IntN(2)]
			reply, err := r.store.LimitReserve(r.ctx, bollard.LimitReserveRequest{Checks: checks, Generation: 1 + r.Int64N(1<<48)})
			r.recordStep("reserve", describeChecks(checks...), reply, err)
			var request bollard.LimitSettleRequest
			for i, charge := range reply.Charges {
				actualCost := pickRandom(r, 0, r.Int64N(checks[i].Cost), r.Int64N(checks[i].Cost), 2*checks[i].Cost)
				request.Settlements = append(request.Settlements, bollard.LimitSettlement{LimitCheck: checks[i], Charge: charge, ActualCost: actualCost})
			}
			if reply.Allowed {
				unsettled = append(unsettled, request)
			}
		case n < 20:
			r.advanceClock(time.Duration(r.Int64N(int64(s.step) >> r.IntN(12))).Truncate(time.Microsecond))
		case n < 70:
			checks := []bollard.LimitCheck{c}
			sendChecks := func() (bollard.LimitReply, error) { return r.store.LimitTake(r.ctx, checks[0]) }
			if n < 28 {
				checks[0].Cost = 0
			} else if n > 60 {
				checks = append(checks, s.newCheck(r, "c"))
				sendChecks = func() (bollard.LimitReply, error) {
					return r.store.LimitTakeAll(r.ctx, bollard.LimitListRequest{Checks: checks})
				}
			}
			reply, err := sendChecks()
			r.recordStep(describeChecks(checks...), reply, err)
			if wait := reply.RetryAfter; wait > 0 && wait <= 2*s.step && r.IntN(3) == 0 {
				r.advanceClock(wait - pickRandom(r, 0, time.Microsecond))
				reply, err = sendChecks()
				r.recordStep("retry", reply, err)
			}
		case n < 82:
			checks := append(slices.Repeat([]bollard.LimitCheck{c}, 1+r.IntN(5)), s.newCheck(r, "a"), c, c)
			if n < 76 { // one limiter over several keys, which is encoded as one repeated request
				checks = checks[:0]
				for range 2 + r.IntN(6) {
					c.ID = pickRandom(r, "a", "b", "c", "d", "e")
					checks = append(checks, c)
				}
			}
			outcomes, err := r.store.LimitTakeMany(r.ctx, bollard.LimitListRequest{Checks: checks})
			r.recordStep(describeChecks(checks...), outcomes, err)
		default:
			request := bollard.LimitAdjustRequest{LimitCheck: c, Action: bollard.LimitRefund}
			if n > 97 {
				request.Action = bollard.LimitReset
			} else if n == 95 {
				request.Action = bollard.LimitUnblock
			} else if n > 95 {
				request.Action, request.Duration = bollard.LimitBlock, s.periods[0]
			}
			r.recordStep(describeChecks(c), request.Action, r.store.LimitAdjust(r.ctx, request))
		}
	}
}

func describeChecks(checks ...bollard.LimitCheck) (text string) {
	for _, c := range checks {
		text += fmt.Sprintf("%d on %s under %v; ", c.Cost, c.ID, c.Rules)
	}
	return text
}

func (s limitScale) newCheck(r *scenarioRun, id string) bollard.LimitCheck {
	c := bollard.LimitCheck{LimitSet: &bollard.LimitSet{Name: "n", Scope: "s"}, ID: id}
	minLimit := int64(1e15)
	algorithms := r.Perm(6)[:pickRandom(r, 1, 1, 1, 2, 3)]
	if s.hasOneRulePerKey {
		algorithms = []int{pickRandom(r, 0, 1, 4, 5)}
		c.Name += strconv.Itoa(algorithms[0])
	}
	for _, algorithm := range algorithms {
		rule := bollard.LimitRule{
			Algorithm: bollard.LimitAlgorithm(algorithm + 1), Period: pickRandom(r, s.periods...), Limit: pickRandom(r, s.limits...),
		}
		if rule.Algorithm == bollard.LimitTokenBucket {
			rule.Refill = pickRandom(r, s.limits...)
		}
		if rule.Algorithm == bollard.LimitCalendarWindow {
			rule.Period, rule.AnchorDay = pickRandom(r, bollard.LimitDay, bollard.LimitWeek), uint8(1+r.IntN(7))
			rule.Location = time.FixedZone("", 1800*(r.IntN(48)-24))
			if s.hasOneRulePerKey {
				rule.Period = bollard.LimitDay
			}
		}
		c.Rules, minLimit = append(c.Rules, rule), min(minLimit, rule.Limit)
	}
	c.Cost = pickRandom(r, 1, 1+r.Int64N(minLimit), 1+r.Int64N(minLimit)/8)
	return c
}

// The memory engine's clock cannot be set back, so this is for the Lua alone;
// package rate tests the same in Go.
func TestLimit_BackwardClockAdmitsNothing(t *testing.T) {
	t.Parallel()
	r := newServerRun(t, 0, testserver.Start(t, testserver.Any))
	for _, rule := range []limiter.Rule{
		limiter.TokenBucket{Capacity: 3, Refill: 3, Per: time.Second}, limiter.FixedWindow{Limit: 3, Window: time.Second},
		limiter.IndividualFixedWindow{Limit: 3, Window: time.Second}, limiter.SlidingWindow{Limit: 3, Window: time.Second},
		limiter.SlidingCounter{Limit: 3, Window: time.Second},
	} {
		l, err := limiter.New(r.store, "n", rule)
		if err != nil {
			t.Fatal(err)
		}
		for call := range 9 {
			r.setClock(epoch.Add(time.Duration(10-call%2) * time.Second))
			if result, err := l.AllowN(r.ctx, "k", 3-2*min(int64(call), 1)); err != nil || result.Allowed != (call == 0) {
				t.Fatalf("%T, call %d: actual %+v, %v", rule, call, result, err)
			}
		}
	}
}

// In these tests the server's clock is decades from the caller's.
func TestLimit_UsesServerClock(t *testing.T) {
	t.Parallel()
	r := newServerRun(t, 0, testserver.Start(t, testserver.Any))
	r.advanceClock(15 * time.Second)
	l, err := limiter.New(r.store, "n", limiter.FixedWindow{Limit: 1, Window: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	if result, err := l.Allow(r.ctx, "k"); err != nil || result.ResetAfter != 45*time.Second {
		t.Fatalf("actual %+v, %v; expected the window to end in 45s", result, err)
	}
}

// The client's first calendar window is wrong, since the server's clock is decades from its own. The
// batch spans several pages, so the later ones are built after that estimate has been corrected.
func TestAllowBatch_KeepsOrderAcrossCalendarWindows(t *testing.T) {
	t.Parallel()
	const keyCount, repeatCount, limit = 100, 10, 3
	r := newServerRun(t, 0, testserver.Start(t, testserver.Any))
	l := testutil.Must(limiter.New(r.store, "n", limiter.CalendarWindow{Limit: limit, Unit: limiter.Day}))
	keys := make([]string, keyCount*repeatCount)
	for i := range keys {
		keys[i] = strconv.Itoa(i % keyCount)
	}
	for range 2 {
		for i, result := range testutil.Must(l.AllowBatch(r.ctx, keys)) {
			earlierCount := int64(i / keyCount)
			if result.Allowed != (earlierCount < limit) || result.Remaining != max(limit-earlierCount-1, 0) {
				t.Fatalf("item %d, after %d on its key: actual %+v", i, earlierCount, result)
			}
		}
		r.advanceClock(24 * time.Hour)
	}
}
