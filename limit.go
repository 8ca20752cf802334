package bollard

import (
	"context"
	"time"
)

// LimitStore is the family of operations under package limiter.
type LimitStore interface {
	// LimitTake consumes a check's cost if all of its rules have the capacity. A cost of
	// zero peeks: it decides as for a cost of 1, and consumes nothing.
	LimitTake(ctx context.Context, c LimitCheck) (LimitReply, error)
	// LimitTakeAll consumes the cost of every check, or of none. Their keys are in one
	// partition, and no two of their rules share state.
	LimitTakeAll(ctx context.Context, r LimitListRequest) (LimitReply, error)
	// LimitTakeMany is LimitTake for each check separately, in order.
	LimitTakeMany(ctx context.Context, r LimitListRequest) ([]Outcome[LimitReply], error)
	// LimitReserve is LimitTakeAll that also identifies the charges, for LimitSettle.
	LimitReserve(ctx context.Context, r LimitReserveRequest) (LimitReserveReply, error)
	// LimitSettle corrects the charges of one LimitReserve, atomically. A network engine
	// runs it on a full server.
	LimitSettle(ctx context.Context, r LimitSettleRequest) error
	// LimitGet reads a key's usage and block.
	LimitGet(ctx context.Context, r LimitGetRequest) (LimitGetReply, error)
	// LimitAdjust refunds, blocks, unblocks or resets a key.
	LimitAdjust(ctx context.Context, r LimitAdjustRequest) error
}

// LimitAlgorithm is a type of rule. Its values are part of the stored format.
type LimitAlgorithm uint8

// The algorithms. Package limiter describes each.
const (
	LimitFixedWindow LimitAlgorithm = iota + 1
	LimitIndividualFixedWindow
	LimitSlidingWindow
	LimitSlidingCounter
	LimitTokenBucket
	LimitCalendarWindow
)

// The Period of a [LimitCalendarWindow] rule names its unit. The real length varies.
const (
	LimitDay   = 24 * time.Hour
	LimitWeek  = 7 * LimitDay
	LimitMonth = 30 * LimitDay
)

// LimitRule is one rule. Its state on a key is identified by Algorithm and Period alone.
type LimitRule struct {
	Algorithm LimitAlgorithm
	// AnchorDay is the day on which a calendar window starts: 1 (Monday) to 7 for a week,
	// and 1 to 31 for a month.
	AnchorDay uint8
	Period    time.Duration // whole milliseconds
	Limit     int64
	Refill    int64          // tokens per Period, for a token bucket
	Location  *time.Location // of a calendar window
}

// LimitSet is a limiter's name, scope and rules. It never changes once it is passed, so a
// store may keep it.
type LimitSet struct {
	Name, Scope string
	Rules       []LimitRule
}

// LimitCheck is a cost against the rules of one key.
//
// It and LimitReply each have at most four words, and at most four fields in each struct,
// so the compiler keeps them in registers. Copying larger ones would take a third of a call
// on the memory engine.
type LimitCheck struct {
	*LimitSet
	ID   string
	Cost int64 // at most the smallest Limit
}

// Key returns the key that the check applies to.
func (c LimitCheck) Key() Key { return Key{Kind: KindLimit, Name: c.Name, Scope: c.Scope, ID: c.ID} }

// IsIdempotent reports whether the check is safe to send twice.
func (c LimitCheck) IsIdempotent() bool { return c.Cost == 0 }

// LimitReply is the result of a check. limiter.Result describes its fields.
type LimitReply struct {
	LimitDecision
	Remaining              int64
	RetryAfter, ResetAfter time.Duration
}

// LimitDecision is the decision in a LimitReply, and the indexes of the binding rule.
type LimitDecision struct {
	LimitFlags
	Check, Rule uint16
}

// LimitFlags is the boolean part of a LimitDecision.
type LimitFlags struct {
	Allowed, Degraded, Blocked bool
}

// LimitListRequest is a list of checks, each with a positive cost.
type LimitListRequest struct {
	Checks []LimitCheck
}

// IsIdempotent reports whether the request is safe to send twice.
func (LimitListRequest) IsIdempotent() bool { return false }

// LimitReserveRequest has checks as for LimitTakeAll.
type LimitReserveRequest struct {
	Checks []LimitCheck
	// Generation is a random number from 1 to 2^48. A key that has no generation takes it, and
	// keeps it until it is reset or all of its reserved charges have expired.
	Generation int64
}

// IsIdempotent reports whether the request is safe to send twice.
func (LimitReserveRequest) IsIdempotent() bool { return false }

// LimitReserveReply is the result of a LimitReserve.
type LimitReserveReply struct {
	LimitReply
	// CheckReplies has the binding rule of each check by itself, with the overall Allowed.
	CheckReplies []LimitReply
	// Charges has one entry for each check. It is nil if nothing was charged.
	Charges []LimitCharge
}

// LimitCharge identifies what one check consumed. Times are Unix microseconds on the
// store's clock.
type LimitCharge struct {
	Generation int64
	ChargedAt  int64
	// ExpiresAt has, for each rule, when its state was to expire just after the charge.
	ExpiresAt []int64
}

// LimitSettlement corrects one charge from the check's Cost to ActualCost.
//
// An excess is consumed now, even past the limit or on a blocked key. A surplus returns only
// to the original charge, and only if the key still has the charge's generation.
type LimitSettlement struct {
	LimitCheck
	Charge     LimitCharge
	ActualCost int64
}

// LimitSettleRequest has settlements for checks of one LimitReserve.
type LimitSettleRequest struct {
	Settlements []LimitSettlement
	// Degraded is that of the LimitReserveReply. It tells a wrapper that its standby store
	// has the charges.
	Degraded bool
}

// IsIdempotent reports whether the request is safe to send twice.
func (LimitSettleRequest) IsIdempotent() bool { return false }

// LimitGetRequest names a key, and the rules to report on. There may be none, and Cost is unused.
type LimitGetRequest struct {
	LimitCheck
}

// IsIdempotent reports whether the request is safe to send twice.
func (LimitGetRequest) IsIdempotent() bool { return true }

// LimitGetReply is the state of a key.
type LimitGetReply struct {
	// Usage has one entry for each rule of the request.
	Usage      []LimitUsage
	BlockedFor time.Duration
	// StoredRules, if the request had no rules, lists those that have state on the key, ordered
	// by Period and then Algorithm. Each has no Limit, and a bucket's Refill is derived from its state.
	StoredRules []LimitRule
}

// LimitUsage is what counts against one rule now.
type LimitUsage struct {
	Used       int64
	ResetAfter time.Duration
}

// LimitAction is what a [LimitAdjustRequest] does.
type LimitAction uint8

// The actions.
const (
	// LimitRefund credits Cost to each rule, but no more than the rule's current usage.
	LimitRefund LimitAction = iota + 1
	// LimitBlock denies the key for Duration, unless it is blocked for longer.
	LimitBlock
	// LimitReset deletes the key's block, its generation and the state of every rule.
	LimitReset
	// LimitUnblock deletes only the key's block.
	LimitUnblock
)

// LimitAdjustRequest changes a key's state directly.
type LimitAdjustRequest struct {
	LimitCheck
	Action   LimitAction
	Duration time.Duration // whole milliseconds
}

// IsIdempotent reports whether the request is safe to send twice. Even a second reset is not:
// it would delete the usage since the first.
func (LimitAdjustRequest) IsIdempotent() bool { return false }
