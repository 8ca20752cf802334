package rate

import (
	"slices"
	"sort"

	"github.com/bollard-go/bollard"
)

// Log is the hits of a sliding window, oldest first. A hit holds the running total of all costs,
// so every query is a binary search, whatever the costs. The rule's State says how much of that
// total still counts. Totals may wrap around, so only their differences are compared.
type Log []hit

type hit struct{ time, total int64 }

// HitSize is the memory that one hit takes.
const HitSize = 16

// maxLaterHits bounds the hits whose totals ReturnSurplus rewrites, besides the corrected one.
const maxLaterHits = 1000

// Advance subtracts the hits that have left the window from s.
func (l Log) Advance(s *State, r *bollard.LimitRule, now int64) {
	if expiredCount := l.countExpired(s, r, now); expiredCount > 0 && s.Used > 0 {
		s.Used = s.Carry - l[expiredCount-1].total
	}
}

// countExpired returns the number of hits that no longer count.
func (l Log) countExpired(s *State, r *bollard.LimitRule, now int64) int {
	if s.Used == 0 {
		return len(l)
	}
	windowStart := now - getPeriod(r)
	if l[0].time > windowStart {
		return 0
	}
	return l.findAfter(windowStart)
}

// findAfter returns the index of the first hit that is later than t.
func (l Log) findAfter(t int64) int {
	return sort.Search(len(l), func(i int) bool { return l[i].time > t })
}

// findByUsage returns the index of the hit that brings the window's usage up to amount.
func (l Log) findByUsage(s *State, amount int64) int {
	return sort.Search(len(l), func(i int) bool { return s.Carry-l[i].total <= s.Used-amount })
}

// SetRetryTimestamp sets s.Timestamp if cost exceeds the remaining capacity.
func (l Log) SetRetryTimestamp(s *State, r *bollard.LimitRule, cost int64) {
	if excess := s.Used + cost - r.Limit; excess > 0 {
		s.Timestamp = l[l.findByUsage(s, excess)].time
	}
}

// Consume removes the expired hits and appends a new one.
func (l *Log) Consume(s *State, r *bollard.LimitRule, cost, now int64) {
	live := (*l)[l.countExpired(s, r, now):]
	if len(live) < len(*l)/2 {
		live = slices.Clone(live) // frees the array of a past burst
	}
	hitTime := max(now, s.ExpiresAt-getPeriod(r))
	s.ExpiresAt, s.Used, s.Carry = hitTime+getPeriod(r), s.Used+cost, s.Carry+cost
	*l = append(live, hit{hitTime, s.Carry})
}

// Refund subtracts cost from the newest hits.
func (l *Log) Refund(s *State, r *bollard.LimitRule, cost, now int64) {
	if cost >= s.Used {
		*s, *l = State{}, nil
		return
	}
	last := l.findByUsage(s, s.Used-cost)
	s.ExpiresAt, s.Used, s.Carry = (*l)[last].time+getPeriod(r), s.Used-cost, s.Carry-cost
	(*l)[last].total = s.Carry
	*l = (*l)[l.countExpired(s, r, now) : last+1]
}

// ReturnSurplus subtracts up to surplus from the hits at the time of charge, which expire together
// and so are interchangeable. It does nothing if more than maxLaterHits follow.
func (l Log) ReturnSurplus(s *State, r *bollard.LimitRule, charge Charge, surplus, now int64) {
	if charge.ExpiresAt <= now || s.Used == 0 {
		return
	}
	// getUsageThrough returns the usage of the hits up to time t.
	getUsageThrough := func(t int64) int64 {
		if count := l.findAfter(t); count > 0 {
			return max(s.Used-(s.Carry-l[count-1].total), 0)
		}
		return 0
	}
	hitTime := charge.ExpiresAt - getPeriod(r)
	usage := getUsageThrough(hitTime)
	if surplus = min(surplus, usage-getUsageThrough(hitTime-1)); surplus == 0 {
		return
	}
	first := l.findByUsage(s, usage-surplus+1)
	if len(l)-first-1 > maxLaterHits {
		return
	}
	correctedTotal := s.Carry - s.Used + usage - surplus
	for i := first; i < len(l); i++ {
		if l[i].time == hitTime {
			l[i].total = correctedTotal
		} else {
			l[i].total -= surplus
		}
	}
	if s.Used, s.Carry = s.Used-surplus, s.Carry-surplus; s.Used == 0 {
		*s = State{}
	}
}
