package limiter_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/limiter"
)

// These tests need an exact clock, so they run on the memory engine in fake time.
// The differential tests carry their results over to the scripts.

func newLimiter(t *testing.T, rules ...limiter.Rule) *limiter.Limiter {
	t.Helper()
	s := memory.New(memory.Options{})
	t.Cleanup(func() { _ = s.Close() })
	l, err := limiter.New(s, "test", rules...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// countAdmitted makes n calls and counts those that are allowed.
func countAdmitted(t *testing.T, l *limiter.Limiter, n int) (count int) {
	t.Helper()
	for range n {
		if r, err := l.Allow(t.Context(), "k"); err != nil {
			t.Fatal(err)
		} else if r.Allowed {
			count++
		}
	}
	return count
}

func TestRules_AdmitExpectedCountsOverTime(t *testing.T) {
	type step struct {
		after               time.Duration
		callCount, expected int
	}
	repeatStep := func(n int, s step) []step { return slices.Repeat([]step{s}, n) }
	for name, c := range map[string]struct {
		rules []limiter.Rule
		steps []step
	}{
		"a fixed window resets on the minute": {
			[]limiter.Rule{limiter.FixedWindow{Limit: 3, Window: time.Minute}},
			[]step{{59 * time.Second, 5, 3}, {time.Second - time.Microsecond, 1, 0}, {time.Microsecond, 5, 3}},
		},
		"an individual window resets a minute after its first hit": {
			[]limiter.Rule{limiter.IndividualFixedWindow{Limit: 3, Window: time.Minute}},
			[]step{{59 * time.Second, 1, 1}, {59 * time.Second, 5, 2}, {time.Second, 5, 3}},
		},
		"a sliding window frees each hit a minute after it": {
			[]limiter.Rule{limiter.SlidingWindow{Limit: 3, Window: time.Minute}},
			[]step{{0, 1, 1}, {30 * time.Second, 5, 2}, {30 * time.Second, 5, 1}, {29 * time.Second, 5, 0}, {time.Second, 5, 2}},
		},
		"a sliding counter at 50 and 10, a tenth in, allows 45 more": {
			[]limiter.Rule{limiter.SlidingCounter{Limit: 100, Window: time.Minute}},
			[]step{{0, 50, 50}, {time.Minute, 10, 10}, {6 * time.Second, 100, 45}},
		},
		"a bucket keeps fractions of a token": {
			[]limiter.Rule{limiter.TokenBucket{Capacity: 5, Refill: 2, Per: 3 * time.Second}},
			[]step{{0, 9, 5}, {time.Second, 9, 0}, {time.Second, 9, 1}, {time.Second, 9, 1}, {time.Hour, 9, 5}},
		},
		"at one call in 2 s, the minute rule denies the 11th": {
			[]limiter.Rule{limiter.FixedWindow{Limit: 5, Window: time.Second}, limiter.FixedWindow{Limit: 10, Window: time.Minute}},
			append(repeatStep(10, step{2 * time.Second, 1, 1}), step{2 * time.Second, 1, 0}),
		},
		"a month passes at once": {
			[]limiter.Rule{limiter.IndividualFixedWindow{Limit: 1, Window: 30 * 24 * time.Hour}},
			[]step{{0, 2, 1}, {29 * 24 * time.Hour, 1, 0}, {24 * time.Hour, 2, 1}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter(t, c.rules...)
				for i, s := range c.steps {
					time.Sleep(s.after)
					if actual := countAdmitted(t, l, s.callCount); actual != s.expected {
						t.Fatalf("step %d admitted %d, expected %d", i, actual, s.expected)
					}
				}
			})
		})
	}
}

func TestTokenBucket_Admits33InTenSecondsUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.TokenBucket{Capacity: 3, Refill: 3, Per: time.Second})
		total := countAdmitted(t, l, 5)
		for range 10_000 {
			time.Sleep(time.Millisecond)
			total += countAdmitted(t, l, 2)
		}
		if total != 33 {
			t.Fatalf("admitted %d", total)
		}
	})
}

func TestWait_SleepsUntilAllowedOrCanceled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newLimiter(t, limiter.TokenBucket{Capacity: 4, Refill: 1, Per: time.Minute}), time.Now()
		if err := errors.Join(l.WaitN(t.Context(), "k", 4), l.WaitN(t.Context(), "k", 3)); err != nil || time.Since(start) != 3*time.Minute {
			t.Fatalf("actual %v after %v, expected nil after 3m", err, time.Since(start))
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := l.Wait(ctx, "k"); !errors.Is(err, context.Canceled) || time.Since(start) != 3*time.Minute+time.Second {
			t.Fatalf("actual %v after %v, expected Canceled after 3m1s", err, time.Since(start))
		}
	})
}

func TestInvalidInput_NamesCause(t *testing.T) {
	ctx, s := t.Context(), memory.New(memory.Options{})
	defer s.Close()
	rule := limiter.FixedWindow{Limit: 5, Window: time.Hour}
	newErr := func(name string, rules ...limiter.Rule) error {
		_, err := limiter.New(s, name, rules...)
		return err
	}
	allErr := func(checks ...limiter.Check) error {
		_, err := limiter.AllowAll(ctx, checks...)
		return err
	}
	l, _ := limiter.New(s, "n", rule)
	looser, _ := limiter.New(s, "n", limiter.FixedWindow{Limit: 9, Window: time.Hour})
	check := limiter.Check{Limiter: l, Key: "k", Cost: 3}
	for cause, err := range map[string]error{
		"name has 0 bytes":                          newErr("", rule),
		"0 rules":                                   newErr("n"),
		"rule 0 is nil":                             newErr("n", (*limiter.FixedWindow)(nil)),
		"rule 1 is nil":                             newErr("n", rule, nil),
		"TokenBucket.Refill is 0":                   newErr("n", limiter.TokenBucket{Capacity: 1, Per: time.Second}),
		"would share state":                         newErr("n", limiter.SlidingWindow{Limit: 1, Window: 1}, limiter.SlidingWindow{Limit: 2, Window: time.Millisecond}),
		"CalendarWindow.Unit is 0":                  newErr("n", limiter.CalendarWindow{Limit: 1}),
		"AnchorDay is 8; for a week":                newErr("n", limiter.CalendarWindow{Limit: 1, Unit: limiter.Week, AnchorDay: 8}),
		"AnchorDay is 1; for a day":                 newErr("n", limiter.CalendarWindow{Limit: 1, Unit: limiter.Day, AnchorDay: 1}),
		"the reservation is nil":                    (*limiter.Reservation)(nil).Cancel(ctx),
		"its scope is " + bollard.HashKey("secret"): allErr(check, limiter.Check{Limiter: l, Key: "secret"}),
		"scope has 0 bytes":                         l.In("").Reset(ctx, "k"),
		"refund is -1":                              l.Refund(ctx, "k", -1),
		"0 checks":                                  allErr(),
		"Limiter is nil":                            allErr(limiter.Check{Key: "k"}),
		"cost is -1":                                allErr(limiter.Check{Limiter: l, Key: "k", Cost: -1}),
		"checks 0 and 1 together":                   allErr(check, check),
		"different names":                           allErr(check, limiter.Check{Limiter: looser, Key: "k"}),
		"another store":                             allErr(check, limiter.Check{Limiter: newLimiter(t, rule), Key: "k"}),
	} {
		if !errors.Is(err, bollard.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("actual %v, expected ErrInvalid that says %q", err, cause)
		}
	}
	if _, err := limiter.New((*memory.Store)(nil), "n", rule); !errors.Is(err, bollard.ErrNoStore) {
		t.Errorf("actual %v, expected ErrNoStore", err)
	}
}

func TestAllowAll_AcceptsIncomparableWrapper(t *testing.T) {
	type hooked struct {
		bollard.Store
		_ func()
	}
	s := struct{ bollard.Store }{hooked{Store: memory.New(memory.Options{})}}
	defer s.Close()
	var checks []limiter.Check
	for _, name := range []string{"a", "b"} {
		l, err := limiter.New(s, name, limiter.FixedWindow{Limit: 1, Window: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		checks = append(checks, limiter.Check{Limiter: l, Key: "k", Cost: 1})
	}
	if r, err := limiter.AllowAll(t.Context(), checks...); err != nil || !r.Allowed {
		t.Fatalf("actual %+v, %v", r, err)
	}
}
