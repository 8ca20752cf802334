package rate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
)

// replyBuilder builds a reply from the states that a call left.
type replyBuilder struct {
	now     int64
	reply   bollard.LimitReply // the caller sets Allowed before the first addRule
	hasRule bool
}

// addRule considers one rule of one check. The rule with the longest wait is binding, and among
// equals the one with the least remaining. blockedUntil is when the key's block expires, or zero.
func (d *replyBuilder) addRule(checkIndex, ruleIndex int, r *bollard.LimitRule, s *State, cost, blockedUntil int64) {
	reply, remaining := &d.reply, s.GetRemaining(r, d.now)
	var wait time.Duration
	if !reply.Allowed {
		if remaining < cost {
			wait = GetTimeUntil(s.getRetryTime(r, cost), d.now)
		}
		if blockedUntil > d.now {
			wait, remaining, reply.Blocked = max(wait, GetTimeUntil(blockedUntil, d.now)), 0, true
		}
	}
	remaining = max(remaining, 0)
	if !d.hasRule || wait > reply.RetryAfter || wait == reply.RetryAfter && remaining < reply.Remaining {
		reply.Remaining, reply.Check, reply.Rule = remaining, uint16(checkIndex), uint16(ruleIndex)
		reply.RetryAfter, reply.ResetAfter = wait, GetTimeUntil(max(s.getResetTime(r), blockedUntil), d.now)
	}
	d.hasRule = true
}

// Snapshot is the state of one rule after a call, with that of its key.
type Snapshot struct {
	State
	BlockedUntil, Generation int64
}

// NewReply returns the reply to checks. snapshots has one entry for each of their rules, in order.
func NewReply(checks []bollard.LimitCheck, snapshots []Snapshot, allowed bool, now int64) bollard.LimitReply {
	d := replyBuilder{now: now, reply: bollard.LimitReply{Allowed: allowed}}
	for i, c := range checks {
		for j := range c.Rules {
			d.addRule(i, j, &c.Rules[j], &snapshots[j].State, max(c.Cost, 1), snapshots[j].BlockedUntil)
		}
		snapshots = snapshots[len(c.Rules):]
	}
	return d.reply
}

// NewReserveReply is [NewReply] for LimitReserve.
func NewReserveReply(checks []bollard.LimitCheck, snapshots []Snapshot, allowed bool, now int64) bollard.LimitReserveReply {
	reply := bollard.LimitReserveReply{LimitReply: NewReply(checks, snapshots, allowed, now)}
	for i, c := range checks {
		reply.CheckReplies = append(reply.CheckReplies, NewReply(checks[i:i+1], snapshots, allowed, now))
		if allowed {
			charge := bollard.LimitCharge{Generation: snapshots[0].Generation, ChargedAt: now, ExpiresAt: make([]int64, len(c.Rules))}
			for j := range c.Rules {
				charge.ExpiresAt[j] = snapshots[j].ExpiresAt
			}
			reply.Charges = append(reply.Charges, charge)
		}
		snapshots = snapshots[len(c.Rules):]
	}
	return reply
}

// NewGetReply returns the reply to LimitGet for one or more rules.
func NewGetReply(rules []bollard.LimitRule, snapshots []Snapshot, now int64) bollard.LimitGetReply {
	reply := bollard.LimitGetReply{BlockedFor: GetTimeUntil(snapshots[0].BlockedUntil, now)}
	for i := range rules {
		r, s := &rules[i], &snapshots[i]
		reply.Usage = append(reply.Usage, bollard.LimitUsage{
			Used: r.Limit - s.GetRemaining(r, now), ResetAfter: GetTimeUntil(s.getResetTime(r), now),
		})
	}
	return reply
}

// InsertStoredRule adds the rule that the stored state s belongs to, keeping the order of
// [bollard.LimitGetReply.StoredRules].
func InsertStoredRule(rules []bollard.LimitRule, algorithm bollard.LimitAlgorithm, period time.Duration, s State) []bollard.LimitRule {
	r := bollard.LimitRule{Algorithm: algorithm, Period: period}
	switch algorithm {
	case bollard.LimitCalendarWindow:
		r.AnchorDay, r.Location = 1, time.UTC // they only matter once the stored window has expired
	case bollard.LimitTokenBucket:
		tokens := float64(s.Used)*float64(getPeriod(&r)) - float64(s.Carry)
		r.Refill = int64(min(max(math.Round(tokens/float64(max(s.ExpiresAt-s.Timestamp, 1))), 1), MaxUsed))
	default:
	}
	i, _ := slices.BinarySearchFunc(rules, r, func(a, b bollard.LimitRule) int { return cmp.Compare(GetStateID(&a), GetStateID(&b)) })
	return slices.Insert(rules, i, r)
}

// TryConsume is a whole call of one rule that needs no log, on a key that is not blocked. A denial
// leaves s unchanged.
func (s *State) TryConsume(r *bollard.LimitRule, cost, now int64) bollard.LimitReply {
	if isWindow := r.Algorithm <= bollard.LimitIndividualFixedWindow; isWindow && now < s.ExpiresAt && s.Used+cost <= r.Limit {
		s.Used += cost // an open window needs no Advance
		return newAllowedReply(r.Limit-s.Used, s.ExpiresAt-now)
	}
	next := *s
	next.Advance(r, now)
	remaining := next.GetRemaining(r, now) - cost
	if remaining < 0 {
		d := replyBuilder{now: now}
		d.addRule(0, 0, r, &next, cost, 0)
		return d.reply
	}
	next.Consume(r, cost)
	*s = next
	return newAllowedReply(remaining, s.ExpiresAt-now)
}

func newAllowedReply(remaining, resetAfter int64) bollard.LimitReply {
	return bollard.LimitReply{Allowed: true, Remaining: remaining, ResetAfter: time.Duration(resetAfter) * time.Microsecond}
}

// GetTimeUntil returns the time from now to t, or zero if t has passed.
func GetTimeUntil(t, now int64) time.Duration { return time.Duration(max(t-now, 0)) * time.Microsecond }

// getRetryTime returns the first moment at which a cost that is denied now would be allowed.
func (s *State) getRetryTime(r *bollard.LimitRule, cost int64) int64 {
	period := getPeriod(r)
	switch r.Algorithm {
	case bollard.LimitSlidingWindow:
		return s.Timestamp + period
	case bollard.LimitTokenBucket:
		// ExpiresAt is earlier if Refill was lowered after the state was written.
		return min(s.getRefillTime(r, s.Used+cost-r.Limit), s.ExpiresAt)
	case bollard.LimitSlidingCounter:
		// The weight of decaying falls linearly, and reaches zero at decayEnd.
		capacity, decaying, decayEnd := r.Limit-cost, s.Used, s.ExpiresAt
		if s.Used <= capacity {
			capacity, decaying, decayEnd = capacity-s.Used, s.Carry, decayEnd-period
		}
		timeBeforeEnd, _ := mulDiv(capacity, period, 0, decaying)
		return decayEnd - timeBeforeEnd
	default:
		return s.ExpiresAt
	}
}

// getResetTime returns when the whole limit is available again, or zero if it is now.
func (s *State) getResetTime(r *bollard.LimitRule) int64 {
	switch {
	case s.Used > 0 && r.Algorithm == bollard.LimitTokenBucket:
		return min(s.getRefillTime(r, s.Used), s.ExpiresAt)
	case s.Used > 0:
		return s.ExpiresAt
	case s.Carry > 0 && r.Algorithm == bollard.LimitSlidingCounter:
		return s.ExpiresAt - getPeriod(r)
	default:
		return 0
	}
}
