package memory

import (
	"context"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/rate"
)

// LimitTake implements [bollard.LimitStore]. Its fast path takes no shard lock, and serves one
// rule on a record that has only that rule.
func (s *Store) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	// Cache misses take most of the time, and reading the clock waits for every load before it.
	// In this order, each miss overlaps with other work.
	hash := hashKey(s.limits.seed, c.Name, c.Scope, c.ID)
	e := s.limits.getShard(hash).getChainHead(hash)
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.LimitReply{}, err
	}
	if len(c.Rules) != 1 || c.Cost == 0 || c.Rules[0].Algorithm == bollard.LimitSlidingWindow {
		return s.consumeAll(c)
	}
	now := s.clock.now()
	for ; e != nil; e = e.next.Load() {
		if prefetchRecord(e); e.hash == hash {
			break
		}
	}
	if e == nil || e.key.Name != c.Name || !e.hasScopeAndID(c.Scope, c.ID) {
		return s.consumeAll(c)
	}
	record, rule := &e.value, &c.Rules[0]
	record.mu.Lock()
	if record.first.id != rate.GetStateID(rule) || record.overflow != nil {
		record.mu.Unlock()
		return s.consumeAll(c)
	}
	if now < record.lastCallAt { // a call that read the clock later took the lock first
		now = s.clock.now()
	}
	record.lastCallAt = now
	reply := record.first.TryConsume(rule, c.Cost, now)
	record.mu.Unlock()
	return reply, nil
}

// LimitTakeAll implements [bollard.LimitStore].
func (s *Store) LimitTakeAll(ctx context.Context, r bollard.LimitListRequest) (bollard.LimitReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.LimitReply{}, err
	}
	return s.consumeAll(r.Checks...)
}

// LimitTakeMany implements [bollard.LimitStore].
func (s *Store) LimitTakeMany(ctx context.Context, r bollard.LimitListRequest) ([]bollard.Outcome[bollard.LimitReply], error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	outcomes := make([]bollard.Outcome[bollard.LimitReply], len(r.Checks))
	for i := range r.Checks {
		outcomes[i].Value, outcomes[i].Err = s.LimitTake(ctx, r.Checks[i])
	}
	return outcomes, nil
}

// consumeAll is the general path of LimitTake and LimitTakeAll.
func (s *Store) consumeAll(checks ...bollard.LimitCheck) (bollard.LimitReply, error) {
	// With a callback, as in updateLimits, this storage would be allocated on the heap.
	var targetStorage [2]limitTarget
	var stateStorage [4]rate.Snapshot
	for {
		tx := s.beginLimits(checks, targetStorage[:0])
		states, allowed := tx.readStates(stateStorage[:0])
		isApplied := !allowed || checks[0].Cost == 0 || tx.consumeCosts(s, states, 0)
		if tx.unlockAll(s); isApplied {
			return rate.NewReply(checks, states, allowed, tx.now), nil
		}
		if !s.freeMemory() {
			return bollard.LimitReply{}, errFull
		}
	}
}

// LimitReserve implements [bollard.LimitStore].
func (s *Store) LimitReserve(ctx context.Context, r bollard.LimitReserveRequest) (reply bollard.LimitReserveReply, _ error) {
	err := s.updateLimits(ctx, r.Checks, func(tx limitTransaction) bool {
		states, allowed := tx.readStates(nil)
		if allowed && !tx.consumeCosts(s, states, r.Generation) {
			return false
		}
		reply = rate.NewReserveReply(r.Checks, states, allowed, tx.now)
		return true
	})
	return reply, err
}

// LimitSettle implements [bollard.LimitStore].
func (s *Store) LimitSettle(ctx context.Context, r bollard.LimitSettleRequest) error {
	checks := make([]bollard.LimitCheck, len(r.Settlements))
	for i := range checks {
		checks[i] = r.Settlements[i].LimitCheck
	}
	return s.updateLimits(ctx, checks, func(tx limitTransaction) bool {
		var growth int64
		for i, settlement := range r.Settlements {
			if settlement.ActualCost > settlement.Cost {
				growth += tx.getMaxGrowth(i)
			}
		}
		if !s.budget.reserve(growth) {
			return false
		}
		defer s.budget.release(growth)
		for i := range r.Settlements {
			settlement := &r.Settlements[i]
			if excess := settlement.ActualCost - settlement.Cost; excess > 0 {
				tx.findOrAddRecord(i).consumeExcess(settlement.Rules, excess, tx.now)
			} else if record := tx.findRecord(i); record.getGeneration(tx.now) == settlement.Charge.Generation {
				record.returnSurplus(settlement, tx.now)
			}
		}
		tx.commit()
		return true
	})
}

// LimitGet implements [bollard.LimitStore].
func (s *Store) LimitGet(ctx context.Context, r bollard.LimitGetRequest) (reply bollard.LimitGetReply, _ error) {
	err := s.updateLimits(ctx, []bollard.LimitCheck{r.LimitCheck}, func(tx limitTransaction) bool {
		if record := tx.findRecord(0); len(r.Rules) == 0 {
			reply = bollard.LimitGetReply{BlockedFor: rate.GetTimeUntil(record.getBlockedUntil(), tx.now), StoredRules: record.listRules(tx.now)}
		} else {
			states, _ := tx.readStates(nil)
			reply = rate.NewGetReply(r.Rules, states, tx.now)
		}
		return true
	})
	return reply, err
}

// LimitAdjust implements [bollard.LimitStore].
func (s *Store) LimitAdjust(ctx context.Context, r bollard.LimitAdjustRequest) error {
	return s.updateLimits(ctx, []bollard.LimitCheck{r.LimitCheck}, func(tx limitTransaction) bool {
		switch record := tx.findRecord(0); {
		case r.Action == bollard.LimitBlock:
			growth := tx.getRecordGrowth(0) + record.getOverflowGrowth()
			if !s.budget.reserve(growth) {
				return false
			}
			defer s.budget.release(growth)
			overflow := tx.findOrAddRecord(0).getOverflow()
			overflow.blockedUntil = max(overflow.blockedUntil, tx.now+r.Duration.Microseconds())
		case record == &emptyRecord:
		case r.Action == bollard.LimitUnblock:
			record.getOverflow().blockedUntil = 0
		case r.Action == bollard.LimitReset:
			record.first, record.overflow = ruleState{}, nil
		case r.Action == bollard.LimitRefund:
			for i := range r.Rules {
				record.refund(&r.Rules[i], r.Cost, tx.now)
			}
		}
		tx.commit()
		return true
	})
}
