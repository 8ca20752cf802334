package limiter

import (
	"cmp"
	"reflect"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Rule is one of the six rules of this package. Its window or period is rounded
// up to whole milliseconds.
type Rule interface {
	compileRule() (bollard.LimitRule, error)
}

// FixedWindow allows Limit in each Window. Windows are aligned to the Unix
// epoch, so a one-minute window ends on the minute for every key.
type FixedWindow struct {
	Limit  int64
	Window time.Duration
}

// IndividualFixedWindow allows Limit in a Window that opens at a key's first hit.
type IndividualFixedWindow struct {
	Limit  int64
	Window time.Duration
}

// SlidingWindow allows Limit in any interval of length Window, exactly. It keeps
// one entry for each allowed call in the window.
type SlidingWindow struct {
	Limit  int64
	Window time.Duration
}

// SlidingCounter estimates a sliding window in constant memory: it counts the
// current fixed window, plus the share of the previous one that still overlaps.
type SlidingCounter struct {
	Limit  int64
	Window time.Duration
}

// TokenBucket holds up to Capacity tokens. It starts full, and gains Refill
// tokens spread evenly over each Per.
type TokenBucket struct {
	Capacity, Refill int64
	Per              time.Duration
}

func (r FixedWindow) compileRule() (bollard.LimitRule, error) {
	return compileWindow(bollard.LimitFixedWindow, r.Limit, r.Window)
}

func (r IndividualFixedWindow) compileRule() (bollard.LimitRule, error) {
	return compileWindow(bollard.LimitIndividualFixedWindow, r.Limit, r.Window)
}

func (r SlidingWindow) compileRule() (bollard.LimitRule, error) {
	return compileWindow(bollard.LimitSlidingWindow, r.Limit, r.Window)
}

func (r SlidingCounter) compileRule() (bollard.LimitRule, error) {
	return compileWindow(bollard.LimitSlidingCounter, r.Limit, r.Window)
}

func (r TokenBucket) compileRule() (bollard.LimitRule, error) {
	per, err := validate.Duration("TokenBucket.Per", r.Per)
	return bollard.LimitRule{Algorithm: bollard.LimitTokenBucket, Period: per, Limit: r.Capacity, Refill: r.Refill},
		cmp.Or(validate.Amount("TokenBucket.Capacity", r.Capacity), validate.Amount("TokenBucket.Refill", r.Refill), err)
}

var ruleTypeNames = [...]string{
	bollard.LimitFixedWindow: "FixedWindow", bollard.LimitIndividualFixedWindow: "IndividualFixedWindow",
	bollard.LimitSlidingWindow: "SlidingWindow", bollard.LimitSlidingCounter: "SlidingCounter",
	bollard.LimitTokenBucket: "TokenBucket", bollard.LimitCalendarWindow: "CalendarWindow",
}

func compileWindow(a bollard.LimitAlgorithm, limit int64, d time.Duration) (bollard.LimitRule, error) {
	name := ruleTypeNames[a]
	d, err := validate.Duration(name+".Window", d)
	return bollard.LimitRule{Algorithm: a, Period: d, Limit: limit}, cmp.Or(validate.Amount(name+".Limit", limit), err)
}

// maxRules bounds the work of one atomic call, over all of its checks.
const maxRules = 1000

func compileRules(rules []Rule) ([]bollard.LimitRule, error) {
	if len(rules) == 0 || len(rules) > maxRules {
		return nil, errs.Invalidf("%d rules; a limiter takes 1 to %d", len(rules), maxRules)
	}
	compiled := make([]bollard.LimitRule, len(rules))
	for i, rule := range rules {
		if !reflect.Indirect(reflect.ValueOf(rule)).IsValid() {
			return nil, errs.Invalidf("rule %d is nil", i)
		}
		var err error
		if compiled[i], err = rule.compileRule(); err != nil {
			return nil, err
		}
		if sharesState(compiled[:i], compiled[i:i+1]) {
			return nil, errs.Invalidf("rule %d is a second %T with the same period, so they would share state; keep the stricter one", i, rule)
		}
	}
	return compiled, nil
}

// sharesState reports whether a rule of a and a rule of b share state on one key.
func sharesState(a, b []bollard.LimitRule) bool {
	for _, x := range a {
		for _, y := range b {
			if x.Algorithm == y.Algorithm && x.Period == y.Period {
				return true
			}
		}
	}
	return false
}
