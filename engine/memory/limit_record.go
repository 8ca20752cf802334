package memory

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/rate"
)

// limitRecord is the state of one key under one limiter name. The common record has a single
// rule, and fills one cache line.
type limitRecord struct {
	// mu guards the fields below. A call that changes only lastCallAt and the state of first takes
	// no other lock, so cores that use different keys share none. Any other call takes the shard's
	// lock first.
	mu         sync.Mutex
	lastCallAt int64
	first      ruleState // unused if its id is zero, as in a removed record; never a sliding window's
	overflow   *overflowState
}

type ruleState struct {
	id int64
	rate.State
}

// overflowState is the state that most records do not have.
type overflowState struct {
	blockedUntil                    int64
	generation, generationExpiresAt int64
	rules                           []loggedState
}

type loggedState struct {
	ruleState
	log rate.Log // of a sliding window
}

const (
	overflowSize    = int64(unsafe.Sizeof(overflowState{}))
	loggedStateSize = int64(unsafe.Sizeof(loggedState{}))
)

// emptyRecord is the record of an absent key. It is only read.
var emptyRecord limitRecord

// getOverflow returns the record's overflowState, which it allocates if necessary.
func (r *limitRecord) getOverflow() *overflowState {
	if r.overflow == nil {
		r.overflow = new(overflowState)
	}
	return r.overflow
}

// getOverflowGrowth returns the bytes that getOverflow would add.
func (r *limitRecord) getOverflowGrowth() int64 {
	if r.overflow == nil {
		return overflowSize
	}
	return 0
}

func (r *limitRecord) getBlockedUntil() int64 {
	if r.overflow == nil {
		return 0
	}
	return r.overflow.blockedUntil
}

// getGeneration returns the generation of the key's reservations, or zero.
func (r *limitRecord) getGeneration(now int64) int64 {
	if r.overflow == nil || r.overflow.generationExpiresAt <= now {
		return 0
	}
	return r.overflow.generation
}

// extendGeneration makes the key's generation last until at least expiresAt, and returns it. A
// key that has none gets newGeneration.
func (r *limitRecord) extendGeneration(newGeneration, expiresAt, now int64) int64 {
	overflow := r.getOverflow()
	if r.getGeneration(now) == 0 {
		overflow.generation = newGeneration
	}
	overflow.generationExpiresAt = max(overflow.generationExpiresAt, expiresAt)
	return overflow.generation
}

// findState returns the stored state of rule and its log, or nil.
func (r *limitRecord) findState(rule *bollard.LimitRule) (*rate.State, *rate.Log) {
	id := rate.GetStateID(rule)
	if r.first.id == id {
		return &r.first.State, nil
	}
	if r.overflow != nil {
		for i := range r.overflow.rules {
			if s := &r.overflow.rules[i]; s.id == id {
				return &s.State, &s.log
			}
		}
	}
	return nil, nil
}

// readState returns the state of rule as of now. It changes nothing.
func (r *limitRecord) readState(rule *bollard.LimitRule, now int64) (s rate.State) {
	stored, log := r.findState(rule)
	if stored != nil {
		s = *stored
	}
	s.Advance(rule, now)
	if rule.Algorithm == bollard.LimitSlidingWindow && s.Used > 0 {
		log.Advance(&s, rule, now)
	}
	return s
}

// listRules returns the rules that have unexpired state.
func (r *limitRecord) listRules(now int64) (rules []bollard.LimitRule) {
	states := []loggedState{{ruleState: r.first}}
	if r.overflow != nil {
		states = append(states, r.overflow.rules...)
	}
	for _, s := range states {
		if period := time.Duration(s.id).Truncate(time.Millisecond); s.ExpiresAt > now {
			rules = rate.InsertStoredRule(rules, bollard.LimitAlgorithm(s.id-int64(period)), period, s.State)
		}
	}
	return rules
}

// getMaxGrowth returns the most bytes that consuming on rules can add.
func (r *limitRecord) getMaxGrowth(rules []bollard.LimitRule) (bytes int64) {
	for i := range rules {
		hasLog := rules[i].Algorithm == bollard.LimitSlidingWindow
		if hasLog {
			bytes += rate.HitSize
		}
		if stored, _ := r.findState(&rules[i]); stored == nil && (hasLog || i > 0 || r.first.id != 0) {
			bytes += overflowSize + loggedStateSize
		}
	}
	return bytes
}

// consume adds cost to s, which readState returned, and stores it.
func (r *limitRecord) consume(s *rate.State, rule *bollard.LimitRule, cost, now int64) {
	hasLog := rule.Algorithm == bollard.LimitSlidingWindow
	stored, log := r.findState(rule)
	if stored == nil {
		if added := (ruleState{id: rate.GetStateID(rule)}); r.first.id == 0 && !hasLog {
			r.first = added
		} else {
			overflow := r.getOverflow()
			overflow.rules = append(overflow.rules, loggedState{ruleState: added})
		}
		stored, log = r.findState(rule)
	}
	if hasLog {
		log.Consume(s, rule, cost, now)
	} else {
		s.Consume(rule, cost)
	}
	*stored = *s
}

// consumeExcess adds excess to every rule, whatever its limit.
func (r *limitRecord) consumeExcess(rules []bollard.LimitRule, excess, now int64) {
	for i := range rules {
		state := r.readState(&rules[i], now)
		r.consume(&state, &rules[i], min(excess, rate.MaxUsed-state.Used), now)
	}
}

// returnSurplus subtracts what settlement did not use from its charge on each rule.
func (r *limitRecord) returnSurplus(settlement *bollard.LimitSettlement, now int64) {
	for i := range settlement.Rules {
		rule, surplus := &settlement.Rules[i], settlement.Cost-settlement.ActualCost
		stored, log := r.findState(rule)
		if stored == nil || stored.ExpiresAt <= now {
			continue
		}
		charge := rate.Charge{Cost: settlement.Cost, ChargedAt: settlement.Charge.ChargedAt, ExpiresAt: settlement.Charge.ExpiresAt[i]}
		if *stored = r.readState(rule, now); rule.Algorithm == bollard.LimitSlidingWindow {
			log.ReturnSurplus(stored, rule, charge, surplus, now)
		} else {
			stored.ReturnSurplus(rule, charge, surplus, now)
		}
	}
}

func (r *limitRecord) refund(rule *bollard.LimitRule, cost, now int64) {
	stored, log := r.findState(rule)
	if stored == nil {
		return
	}
	if *stored = r.readState(rule, now); rule.Algorithm == bollard.LimitSlidingWindow {
		log.Refund(stored, rule, cost, now)
	} else {
		stored.Refund(rule, cost)
	}
}

// prefetchRecord starts to load the cache line of e's record, in parallel with those of its key.
// Locking the record would start that only after the key has been compared. It reads the mutex,
// which is the only field that may be read while another goroutine holds the lock.
func prefetchRecord(e *entry[limitRecord]) { atomic.LoadInt32((*int32)(unsafe.Pointer(&e.value.mu))) }

func newLimitTable(s *Store) *table[limitRecord] {
	t := newTable[limitRecord](s)
	for i := range t.shards {
		t.shards[i].refreshExpiry = refreshLimitExpiry
	}
	return t
}

// refreshLimitExpiry applies the expiry that the fast path could not set without the shard's lock.
// If that has passed too, it clears the state, so that the fast path skips the record while it is removed.
func refreshLimitExpiry(e *entry[limitRecord], now int64) {
	r := &e.value
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.expiresAt = max(e.expiresAt, r.first.ExpiresAt); e.expiresAt <= now {
		r.first = ruleState{}
	}
}

// commitRecord follows a write: it deletes expired state, and sets the entry's expiry and size.
func commitRecord(sh *shard[limitRecord], e *entry[limitRecord], now int64) {
	r := &e.value
	if r.first.ExpiresAt <= now {
		r.first = ruleState{}
	}
	var overflowExpiresAt, extraSize int64
	if overflow := r.overflow; overflow != nil {
		overflow.rules = slices.DeleteFunc(overflow.rules, func(s loggedState) bool { return s.ExpiresAt <= now })
		overflowExpiresAt, extraSize = max(overflow.blockedUntil, overflow.generationExpiresAt), overflowSize
		for i := range overflow.rules {
			overflowExpiresAt = max(overflowExpiresAt, overflow.rules[i].ExpiresAt)
			extraSize += loggedStateSize + int64(len(overflow.rules[i].log))*rate.HitSize
		}
		if overflowExpiresAt <= now {
			r.overflow, extraSize = nil, 0
		}
	}
	if expiresAt := max(r.first.ExpiresAt, overflowExpiresAt); expiresAt > now {
		sh.setExpiry(e, expiresAt, now)
		sh.resize(e, extraSize)
	} else {
		sh.remove(e)
	}
}
