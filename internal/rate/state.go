// Package rate is the limiter's arithmetic. The memory engine changes state with it, the Lua
// scripts mirror those changes, and every engine derives its replies with it. Times are
// microseconds since the Unix epoch.
package rate

import (
	"math/bits"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// State is what one rule stores for one key. It never includes the limit.
type State struct {
	// ExpiresAt is when the state becomes irrelevant: the end of a fixed or calendar window,
	// the end of the window after a sliding counter's current one, the expiry of a sliding
	// window's newest hit, or the moment at which a bucket is full again.
	ExpiresAt int64
	// Used is the consumed cost.
	Used int64
	// Carry is a sliding counter's previous window, the fraction of a token that a bucket has
	// refilled (in units of 1/period), or a sliding window's running total.
	Carry int64
	// Timestamp is when a bucket last refilled. For a sliding window that denies a call, it is
	// the time of the hit whose expiry frees enough capacity.
	Timestamp int64
}

// MaxUsed is where Used saturates when an excess is settled. It is above every limit, and keeps
// all arithmetic exact in Lua's doubles.
const MaxUsed = 1 << 51

// GetStateID identifies a rule's state among those of its key. It is never zero.
func GetStateID(r *bollard.LimitRule) int64 { return int64(r.Period) + int64(r.Algorithm) }

func getPeriod(r *bollard.LimitRule) int64 { return int64(r.Period / time.Microsecond) }

// Advance updates s to now. If the clock went back, nothing changes. A sliding window also needs
// [Log.Advance].
func (s *State) Advance(r *bollard.LimitRule, now int64) {
	switch {
	case s.ExpiresAt <= now:
		s.startPeriod(r, now)
	case r.Algorithm == bollard.LimitTokenBucket && now > s.Timestamp:
		tokens, fraction := mulDiv(now-s.Timestamp, r.Refill, s.Carry, getPeriod(r))
		if tokens >= s.Used {
			tokens, fraction = s.Used, 0
		}
		s.Used, s.Carry, s.Timestamp = s.Used-tokens, fraction, now
	case r.Algorithm == bollard.LimitSlidingCounter && now >= s.ExpiresAt-getPeriod(r):
		*s = State{ExpiresAt: s.ExpiresAt + getPeriod(r), Carry: s.Used}
	}
}

func (s *State) startPeriod(r *bollard.LimitRule, now int64) {
	period := getPeriod(r)
	*s = State{}
	switch r.Algorithm {
	case bollard.LimitFixedWindow:
		s.ExpiresAt = now - now%period + period
	case bollard.LimitIndividualFixedWindow:
		s.ExpiresAt = now + period
	case bollard.LimitSlidingCounter:
		s.ExpiresAt = now - now%period + 2*period
	case bollard.LimitTokenBucket:
		s.Timestamp = now
	case bollard.LimitCalendarWindow:
		_, s.ExpiresAt = GetCalendarWindow(r, now)
	case bollard.LimitSlidingWindow:
	}
}

// GetRemaining returns the cost that the rule still allows. It is negative after the limit was
// lowered or an excess was settled.
func (s *State) GetRemaining(r *bollard.LimitRule, now int64) int64 {
	if r.Algorithm == bollard.LimitSlidingCounter {
		return r.Limit - s.Used - s.getWeightedPrevious(r, now)
	}
	return r.Limit - s.Used
}

// getWeightedPrevious returns the share of a sliding counter's previous window that still counts,
// rounded up.
func (s *State) getWeightedPrevious(r *bollard.LimitRule, now int64) int64 {
	period := getPeriod(r)
	share, _ := mulDiv(s.Carry, min(period, s.ExpiresAt-period-now), period-1, period)
	return share
}

// Consume adds cost. A sliding window needs [Log.Consume] instead.
func (s *State) Consume(r *bollard.LimitRule, cost int64) {
	s.Used += cost
	if r.Algorithm == bollard.LimitTokenBucket {
		s.ExpiresAt = s.getRefillTime(r, s.Used)
	}
}

// Refund subtracts up to cost, and clears the state if no usage remains. A sliding window needs
// [Log.Refund] instead.
func (s *State) Refund(r *bollard.LimitRule, cost int64) {
	switch {
	case cost < s.Used:
		s.Consume(r, -cost)
	case r.Algorithm == bollard.LimitSlidingCounter && cost < s.Used+s.Carry:
		s.Used, s.Carry = 0, s.Used+s.Carry-cost
	default:
		*s = State{}
	}
}

// Charge is one rule's part of a reservation.
type Charge struct {
	Cost, ChargedAt int64
	ExpiresAt       int64 // of the state just after the charge
}

// ReturnSurplus subtracts up to surplus from what still counts of charge. It is for a state that
// is advanced to now. A sliding window needs [Log.ReturnSurplus] instead.
func (s *State) ReturnSurplus(r *bollard.LimitRule, charge Charge, surplus, now int64) {
	switch {
	case r.Algorithm == bollard.LimitTokenBucket:
		refilled, _ := mulDiv(max(now-charge.ChargedAt, 0), r.Refill, 0, getPeriod(r))
		if surplus = min(surplus, charge.Cost-refilled); surplus > 0 {
			s.Refund(r, surplus)
		}
	case s.ExpiresAt == charge.ExpiresAt:
		s.Used -= min(surplus, s.Used)
	case r.Algorithm == bollard.LimitSlidingCounter && s.ExpiresAt == charge.ExpiresAt+getPeriod(r):
		s.Carry -= min(surplus, s.Carry)
	}
}

// getRefillTime returns when a bucket will have gained tokenCount tokens.
func (s *State) getRefillTime(r *bollard.LimitRule, tokenCount int64) int64 {
	period := getPeriod(r)
	delay, _ := mulDiv(tokenCount-1, period, period-s.Carry+r.Refill-1, r.Refill)
	return s.Timestamp + min(delay, int64(validate.MaxDuration/time.Microsecond))
}

// maxQuotient is above every amount and duration, and exact in Lua's doubles.
const maxQuotient = 1 << 52

// mulDiv divides a*b+addend by divisor without overflow. The quotient saturates at maxQuotient.
func mulDiv(a, b, addend, divisor int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(addend), 0)
	if hi += carry; hi >= uint64(divisor) {
		return maxQuotient, 0
	} else if hi == 0 && lo < uint64(divisor) {
		return 0, int64(lo) // avoids the division
	}
	q, rem := bits.Div64(hi, lo, uint64(divisor))
	return int64(min(q, maxQuotient)), int64(rem)
}
