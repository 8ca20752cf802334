package limiter

import (
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// Admin inspects and changes the keys of a limiter whose rules it does not know, as an operator's
// tool must. It is safe for concurrent use.
type Admin struct {
	limiter *Limiter // with no rules
}

// Usage is what the store holds for one key. Limits are not stored.
type Usage struct {
	// Rules has the rules that have state, by ascending period.
	Rules      []RuleUsage
	BlockedFor time.Duration
}

// RuleUsage is the usage of one rule.
type RuleUsage struct {
	// Type is the name of the rule's type, such as "TokenBucket".
	Type string
	// Period is the rule's Window or Per. It is zero for a CalendarWindow, which has a Unit.
	Period     time.Duration
	Unit       CalendarUnit
	Used       int64
	ResetAfter time.Duration
}

// NewAdmin returns an Admin for the limiters with the given name. It does no I/O.
func NewAdmin(s bollard.Store, name string) (*Admin, error) {
	l := &Limiter{store: s, set: bollard.LimitSet{Name: name}, maxCost: 1}
	if err := validate.StoreAndName(s, name); err != nil {
		return nil, l.wrapError("limiter.NewAdmin", "", err)
	}
	return &Admin{l}, nil
}

// In is [Limiter.In].
func (a *Admin) In(scope string) *Admin { return &Admin{a.limiter.In(scope)} }

// loadStoredRules returns a limiter with the rules that have state on key, and the key's block.
func (a *Admin) loadStoredRules(ctx context.Context, op, key string) (*Limiter, time.Duration, error) {
	reply, err := a.limiter.getState(ctx, op, key)
	l := *a.limiter
	l.set.Rules = slices.Clone(reply.StoredRules[:min(len(reply.StoredRules), maxRules)])
	for i := range l.set.Rules {
		l.set.Rules[i].Limit = validate.MaxAmount
	}
	return &l, reply.BlockedFor, err
}

// GetUsage returns the usage and the block of key, in two round trips.
func (a *Admin) GetUsage(ctx context.Context, key string) (Usage, error) {
	const op = "limiter.GetUsage"
	l, blockedFor, err := a.loadStoredRules(ctx, op, key)
	if err != nil || len(l.set.Rules) == 0 {
		return Usage{BlockedFor: blockedFor}, err
	}
	reply, err := l.getState(ctx, op, key)
	usage := Usage{BlockedFor: reply.BlockedFor}
	for i, stored := range reply.Usage {
		rule := l.set.Rules[i]
		ruleUsage := RuleUsage{Type: ruleTypeNames[rule.Algorithm], Period: rule.Period, Used: stored.Used, ResetAfter: stored.ResetAfter}
		if rule.Algorithm == bollard.LimitCalendarWindow {
			ruleUsage.Period, ruleUsage.Unit = 0, CalendarUnit(slices.Index(calendarPeriods[:], rule.Period))
		}
		usage.Rules = append(usage.Rules, ruleUsage)
	}
	return usage, err
}

// Block is [Limiter.Block].
func (a *Admin) Block(ctx context.Context, key string, d time.Duration) error {
	return a.limiter.Block(ctx, key, d)
}

// Unblock is [Limiter.Unblock].
func (a *Admin) Unblock(ctx context.Context, key string) error { return a.limiter.Unblock(ctx, key) }

// Reset is [Limiter.Reset].
func (a *Admin) Reset(ctx context.Context, key string) error {
	// The rules name the sliding windows' logs. If they cannot be read, the record is still
	// deleted, and a log without its record counts for nothing.
	l, _, _ := a.loadStoredRules(ctx, "limiter.Reset", key)
	return l.Reset(ctx, key)
}
