package limiter_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/limiter"
)

// boundedRule is a rule, and the maximum that it may admit in any interval.
type boundedRule struct {
	rule           limiter.Rule
	getMaxAdmitted func(interval time.Duration) int64
}

func drawRule(t *rapid.T, kind int, limit int64) boundedRule {
	period := time.Duration(rapid.IntRange(1, 50).Draw(t, "period")) * time.Millisecond
	// An interval overlaps at most this many windows, if they do not slide.
	windows := func(interval time.Duration) int64 { return limit * int64((interval+period-1)/period+1) }
	switch kind {
	case 0:
		return boundedRule{limiter.FixedWindow{Limit: limit, Window: period}, windows}
	case 1:
		return boundedRule{limiter.IndividualFixedWindow{Limit: limit, Window: period}, windows}
	case 2:
		return boundedRule{limiter.SlidingCounter{Limit: limit, Window: period}, windows}
	case 3:
		return boundedRule{limiter.SlidingWindow{Limit: limit, Window: period},
			func(interval time.Duration) int64 { return limit * int64(interval/period+1) }}
	default:
		refill := rapid.Int64Range(1, 30).Draw(t, "refill")
		return boundedRule{limiter.TokenBucket{Capacity: limit, Refill: refill, Per: period},
			func(interval time.Duration) int64 { return limit + refill*int64(interval)/int64(period) }}
	}
}

type attempt struct {
	after time.Duration
	cost  int64
}

func TestAllowN_AdmissionIsBoundedAndRetryAfterIsExact(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		minLimit := rapid.Int64Range(1, 20).Draw(rt, "minimum limit")
		var rules []boundedRule
		for _, kind := range rapid.SliceOfNDistinct(rapid.IntRange(0, 4), 1, 3, rapid.ID).Draw(rt, "kinds") {
			rules = append(rules, drawRule(rt, kind, minLimit+rapid.Int64Range(0, 5).Draw(rt, "more")))
		}
		attempts := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) attempt {
			return attempt{time.Duration(rapid.IntRange(0, 20_000).Draw(t, "after")) * time.Microsecond, rapid.Int64Range(1, minLimit).Draw(t, "cost")}
		}), 20, 80).Draw(rt, "attempts")
		var err error
		synctest.Test(t, func(*testing.T) { err = runAttempts(rules, attempts) })
		if err != nil {
			rt.Fatal(err)
		}
	})
}

// runAttempts makes each attempt, and after a denial retries just before and at its
// RetryAfter.
func runAttempts(rules []boundedRule, attempts []attempt) error {
	s := memory.New(memory.Options{})
	defer s.Close()
	var limiterRules []limiter.Rule
	for _, r := range rules {
		limiterRules = append(limiterRules, r.rule)
	}
	l, err := limiter.New(s, "n", limiterRules...)
	if err != nil {
		return err
	}
	var times []time.Time
	for i, a := range attempts {
		allowAfter := func(after time.Duration) limiter.Result {
			time.Sleep(after)
			r, _ := l.AllowN(context.Background(), "k", a.cost)
			return r
		}
		if r := allowAfter(a.after); !r.Allowed {
			if early := allowAfter(r.RetryAfter - time.Microsecond); early.RetryAfter != time.Microsecond || !allowAfter(time.Microsecond).Allowed {
				return fmt.Errorf("attempt %d: RetryAfter of %+v is not exact; a microsecond before it: %+v", i, r, early)
			}
		}
		times = append(times, time.Now())
		for first, total := i, int64(0); first >= 0; first-- {
			total += attempts[first].cost
			for _, r := range rules {
				if interval := time.Since(times[first]); total > r.getMaxAdmitted(interval) {
					return fmt.Errorf("%+v admitted %d in %v", r.rule, total, interval)
				}
			}
		}
	}
	return nil
}
