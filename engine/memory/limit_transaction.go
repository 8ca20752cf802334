package memory

import (
	"context"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/rate"
)

// limitTransaction is exclusive access to the records of some checks, at one instant.
type limitTransaction struct {
	shardMask uint64
	targets   []limitTarget // one for each check
	now       int64
}

// limitTarget is a check, and the location of its key.
type limitTarget struct {
	key      bollard.Key
	rules    []bollard.LimitRule
	cost     int64
	hash     uint64
	shard    *shard[limitRecord]
	entry    *entry[limitRecord] // nil if the key is absent
	ownsLock bool                // this target locked the entry, which later targets may share
}

// beginLimits locks the keys of checks. It appends their targets to storage.
func (s *Store) beginLimits(checks []bollard.LimitCheck, storage []limitTarget) limitTransaction {
	tx := limitTransaction{targets: storage}
	for _, c := range checks {
		key := c.Key()
		hash := s.limits.hashKey(&key)
		tx.targets = append(tx.targets, limitTarget{key: key, rules: c.Rules, cost: max(c.Cost, 1), hash: hash, shard: s.limits.getShard(hash)})
		tx.shardMask |= 1 << getShardIndex(hash)
	}
	s.limits.lockAll(tx.shardMask)
	for i := range tx.targets {
		t := &tx.targets[i]
		tx.lockEntry(i, t.shard.find(t.hash, &t.key))
	}
	tx.now = s.clock.now()
	return tx
}

// unlockAll ends the transaction.
func (tx limitTransaction) unlockAll(s *Store) {
	for i := range tx.targets {
		if t := &tx.targets[i]; t.ownsLock {
			t.entry.value.lastCallAt = tx.now
			t.entry.value.mu.Unlock()
		}
	}
	s.limits.unlockAll(tx.shardMask)
}

// updateLimits runs update in a transaction on the keys of checks. update reports false, and
// changes nothing, if the memory budget cannot hold its result; it then runs again after an eviction.
func (s *Store) updateLimits(ctx context.Context, checks []bollard.LimitCheck, update func(limitTransaction) bool) error {
	_, err := retryAfterEviction(ctx, s, func() (struct{}, bool) {
		tx := s.beginLimits(checks, nil)
		defer tx.unlockAll(s)
		return struct{}{}, update(tx)
	})
	return err
}

// lockEntry makes e the entry of the target at index, and locks it unless an earlier target has.
func (tx limitTransaction) lockEntry(index int, e *entry[limitRecord]) {
	t := &tx.targets[index]
	t.entry, t.ownsLock = e, e != nil
	for i := range index {
		t.ownsLock = t.ownsLock && tx.targets[i].entry != e
	}
	if t.ownsLock {
		e.value.mu.Lock()
	}
}

// findRecord returns the record of the target at index, or emptyRecord.
func (tx limitTransaction) findRecord(index int) *limitRecord {
	if e := tx.targets[index].entry; e != nil {
		return &e.value
	}
	return &emptyRecord
}

func (tx limitTransaction) findOrAddRecord(index int) *limitRecord {
	if t := &tx.targets[index]; t.entry == nil {
		tx.lockEntry(index, t.shard.findOrAdd(t.hash, &t.key)) // an earlier target may have added it
	}
	return tx.findRecord(index)
}

// getRecordGrowth returns the bytes that findOrAddRecord would add.
func (tx limitTransaction) getRecordGrowth(index int) int64 {
	if t := &tx.targets[index]; t.entry == nil {
		return t.shard.getBaseSize(&t.key)
	}
	return 0
}

// getMaxGrowth returns the most bytes that consuming on the target at index can add.
func (tx limitTransaction) getMaxGrowth(index int) int64 {
	return tx.getRecordGrowth(index) + tx.findRecord(index).getMaxGrowth(tx.targets[index].rules)
}

// readStates appends the state of each target's rules to states, and reports whether every rule
// allows its cost.
func (tx limitTransaction) readStates(states []rate.Snapshot) (_ []rate.Snapshot, allowed bool) {
	allowed = true
	for i := range tx.targets {
		t, record := &tx.targets[i], tx.findRecord(i)
		for j := range t.rules {
			rule := &t.rules[j]
			state := record.readState(rule, tx.now)
			if state.GetRemaining(rule, tx.now) < t.cost {
				if allowed = false; rule.Algorithm == bollard.LimitSlidingWindow {
					_, log := record.findState(rule)
					log.SetRetryTimestamp(&state, rule, t.cost)
				}
			}
			states = append(states, rate.Snapshot{State: state, BlockedUntil: record.getBlockedUntil()})
		}
		allowed = allowed && record.getBlockedUntil() <= tx.now
	}
	return states, allowed
}

// consumeCosts adds each target's cost to its states and stores them. A generation other than zero
// makes it a reservation. It reports false, and changes nothing, if the budget is exceeded.
func (tx limitTransaction) consumeCosts(s *Store, states []rate.Snapshot, generation int64) bool {
	var growth int64
	for i := range tx.targets {
		if growth += tx.getMaxGrowth(i); generation != 0 {
			growth += tx.findRecord(i).getOverflowGrowth()
		}
	}
	if !s.budget.reserve(growth) {
		return false
	}
	defer s.budget.release(growth)
	for i := range tx.targets {
		t, record := &tx.targets[i], tx.findOrAddRecord(i)
		for j := range t.rules {
			state := &states[j].State
			if record.consume(state, &t.rules[j], t.cost, tx.now); generation != 0 {
				states[j].Generation = record.extendGeneration(generation, state.ExpiresAt, tx.now)
			}
		}
		states = states[len(t.rules):]
	}
	tx.commit()
	return true
}

// commit updates the expiry and the size of each record after a write.
func (tx limitTransaction) commit() {
	for i := range tx.targets {
		if t := &tx.targets[i]; t.ownsLock {
			commitRecord(t.shard, t.entry, tx.now)
		}
	}
}
