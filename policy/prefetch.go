package policy

import (
	"cmp"
	"context"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Prefetch serves Allow, AllowN and Wait on a busy key without a round trip. It reserves a batch
// of tokens from the store, hands them out inside the process, and returns those that it did not use.
//
// Tokens are charged before they are used, so no more is admitted than the store granted. A Block
// or Reset from another process takes effect within TTL.
type Prefetch struct {
	// MaxFraction bounds a batch, as a fraction of the smallest limit. The default is 0.01.
	MaxFraction float64
	// TTL is how long a batch may be used. The default is 100 ms.
	TTL time.Duration
	// MaxSize is how many keys have their demand tracked. The default is 10,000.
	MaxSize int
}

// WithPrefetch is [Wrap] with only prefetching.
func WithPrefetch(s bollard.Store, p Prefetch) (bollard.Store, error) {
	return newWrapper("policy.WithPrefetch", s, Config{Prefetch: &p})
}

const (
	// minPrefetchCallCount is how many calls a key must have had in two periods of TTL to get a
	// batch. Below that, returning unused tokens would cost more round trips than a batch saves.
	minPrefetchCallCount = 3
	// remainingDivisor bounds a batch by a share of what remains, so that batches shrink to
	// nothing near the limit, and the last tokens are not held by a process that does not need them.
	remainingDivisor = 32
	// demandMultiplier sizes a batch from the recent demand, so that a second reservation within one
	// TTL is rare although demand varies.
	demandMultiplier = 2
)

type prefetcher struct {
	wrapper     *wrapper
	maxFraction float64
	ttl         time.Duration
	seed        maphash.Seed
	shards      []prefetchShard
}

type prefetchShard struct {
	mu      sync.Mutex // guards the fields below, and their entries and batches
	entries *simplelru.LRU[prefetchKey, *prefetchEntry]
	batches map[*tokenBatch]struct{} // those not yet released; nil after Close
	// releases counts the batches whose unused tokens are being returned.
	releases sync.WaitGroup
	// firstCalls is an admission filter for entries, indexed by hash. Most keys have at most one call
	// within TTL, and it keeps those from allocating an entry and evicting that of a busy key.
	firstCalls [1024]firstCall
}

// firstCall is the latest call on a key that has no entry.
type firstCall struct {
	hash      uint64
	cost      int64
	periodEnd time.Duration
}

type prefetchKey struct{ name, scope, id string }

// prefetchEntry is the recent demand on one key, and its current batch.
type prefetchEntry struct {
	rules            []bollard.LimitRule
	periodEnd        time.Duration // of the period of length TTL that current counts
	current, earlier demand
	remaining        int64 // as the store last reported it
	isFetching       bool
	batch            *tokenBatch
}

type demand struct{ callCount, cost int64 }

func newPrefetcher(w *wrapper, c *Prefetch) (*prefetcher, error) {
	if c == nil {
		return nil, nil
	}
	ttl, ttlErr := validate.DurationOrDefault("Prefetch.TTL", c.TTL, 100*time.Millisecond)
	maxSize, sizeErr := validate.RangeOrDefault("Prefetch.MaxSize", c.MaxSize, 10_000, 100_000_000)
	p := &prefetcher{wrapper: w, maxFraction: cmp.Or(c.MaxFraction, 0.01), ttl: ttl, seed: maphash.MakeSeed()}
	if isValid := p.maxFraction > 0 && p.maxFraction <= 1; !isValid {
		return nil, errs.Invalidf("Prefetch.MaxFraction is %v; it must be above 0 and at most 1", c.MaxFraction)
	}
	if err := cmp.Or(ttlErr, sizeErr); err != nil {
		return nil, err
	}
	p.shards = make([]prefetchShard, min(maxSize, 16))
	for i := range p.shards {
		p.shards[i].batches = map[*tokenBatch]struct{}{}
		p.shards[i].entries, _ = simplelru.NewLRU[prefetchKey, *prefetchEntry](maxSize/len(p.shards), nil) // the size is positive
	}
	return p, nil
}

// hashKey returns the hash of the key of c, and its shard.
func (p *prefetcher) hashKey(c bollard.LimitCheck) (uint64, *prefetchShard) {
	hash := maphash.Comparable(p.seed, prefetchKey{c.Name, c.Scope, c.ID})
	return hash, &p.shards[hash>>32%uint64(len(p.shards))]
}

// getMaxBatchSize returns the most that one reservation may charge under rules.
func (p *prefetcher) getMaxBatchSize(rules []bollard.LimitRule) int64 {
	minLimit := rules[0].Limit
	for _, r := range rules[1:] {
		minLimit = min(minLimit, r.Limit)
	}
	return int64(float64(minLimit) * p.maxFraction)
}

// take serves check from the key's batch, from a new batch, or by itself from the store.
func (p *prefetcher) take(ctx context.Context, c *call, check bollard.LimitCheck) (reply bollard.LimitReply, err error) {
	maxExtra := p.getMaxBatchSize(check.Rules) - check.Cost
	if maxExtra < 1 {
		return c.runWithFallback(ctx, &check, bollard.Store.LimitTake, &limitTake)
	}
	hash, shard := p.hashKey(check)
	now := p.wrapper.now()
	shard.mu.Lock()
	e := shard.findOrAdmitEntry(check, hash, now, p.ttl)
	if e == nil {
		shard.mu.Unlock()
		return c.runWithFallback(ctx, &check, bollard.Store.LimitTake, &limitTake)
	}
	recent := e.recordCall(check.Cost, now, p.ttl)
	if c.event.Prefetched = e.batch.takeTokens(check.Cost, now, &reply); c.event.Prefetched {
		shard.mu.Unlock()
		return reply, nil
	}
	extra := min(demandMultiplier*recent.cost, maxExtra, (e.remaining-check.Cost)/remainingDivisor)
	shouldFetch := recent.callCount >= minPrefetchCallCount && extra >= check.Cost && !e.isFetching
	e.isFetching = e.isFetching || shouldFetch
	shard.mu.Unlock()

	isServed := false
	if shouldFetch {
		reply, isServed, err = p.fetchBatch(ctx, c, shard, e, check, extra)
	}
	if !isServed {
		if reply, err = c.runWithFallback(ctx, &check, bollard.Store.LimitTake, &limitTake); err == nil && !reply.Degraded {
			shard.mu.Lock()
			e.remaining = reply.Remaining
			shard.mu.Unlock()
		}
	}
	return reply, err
}

// findOrAdmitEntry returns the entry of the key of c, or nil if the key has none and this is its first
// call within ttl. A limiter with other rules, as after a change of plan, starts a new entry.
func (s *prefetchShard) findOrAdmitEntry(c bollard.LimitCheck, hash uint64, now, ttl time.Duration) *prefetchEntry {
	e, found := s.entries.Get(prefetchKey{c.Name, c.Scope, c.ID})
	if found && slices.Equal(e.rules, c.Rules) {
		return e
	}
	first := &s.firstCalls[hash%uint64(len(s.firstCalls))]
	if first.hash != hash || now >= first.periodEnd {
		*first = firstCall{hash, c.Cost, now + ttl}
		return nil
	}
	e = &prefetchEntry{rules: c.Rules, periodEnd: first.periodEnd, current: demand{1, first.cost}}
	// The strings are copied, because they may be slices of a large buffer.
	s.entries.Add(prefetchKey{c.Name, strings.Clone(c.Scope), strings.Clone(c.ID)}, e)
	return e
}

// recordCall counts a call, and returns the demand before it: the calls of this period and the
// previous one, and the greater of their costs.
func (e *prefetchEntry) recordCall(cost int64, now, ttl time.Duration) demand {
	if now >= e.periodEnd {
		if e.earlier = e.current; now >= e.periodEnd+ttl {
			e.earlier = demand{}
		}
		e.current, e.periodEnd = demand{}, now+ttl
	}
	recent := demand{e.current.callCount + e.earlier.callCount, max(e.current.cost, e.earlier.cost)}
	e.current = demand{e.current.callCount + 1, min(e.current.cost+cost, validate.MaxAmount)}
	return recent
}

// fetchBatch reserves the cost of check and extra tokens. isServed is false if the store denied
// that, in which case the caller's own cost may still be allowed.
func (p *prefetcher) fetchBatch(ctx context.Context, c *call, shard *prefetchShard, e *prefetchEntry, check bollard.LimitCheck, extra int64,
) (_ bollard.LimitReply, isServed bool, _ error) {
	set := &bollard.LimitSet{Name: check.Name, Scope: strings.Clone(check.Scope), Rules: check.Rules}
	reserved := bollard.LimitCheck{LimitSet: set, ID: strings.Clone(check.ID), Cost: check.Cost + extra}
	request := bollard.LimitReserveRequest{Checks: []bollard.LimitCheck{reserved}, Generation: 1 + rand.Int64N(1<<48)}
	sentAt := p.wrapper.now()
	reply, err := c.runWithFallback(ctx, &request, bollard.Store.LimitReserve, &hooks[bollard.LimitReserveRequest, bollard.LimitReserveReply]{
		// The fallback decides on the caller's own cost, and grants no batch.
		fallback: func(ctx context.Context, f Fallback, _ bollard.LimitReserveRequest) (bollard.LimitReserveReply, bool) {
			decision, ok := limitTake.fallback(ctx, f, check)
			return bollard.LimitReserveReply{LimitReply: decision}, ok
		},
	})

	shard.mu.Lock()
	defer shard.mu.Unlock()
	if e.isFetching, e.remaining = false, reply.Remaining; err != nil || reply.Charges == nil {
		return reply.LimitReply, err != nil || reply.Degraded, err
	}
	b := &tokenBatch{check: reserved, charge: reply.Charges[0], reply: reply.LimitReply, unused: extra, sentAt: sentAt, expiresAt: sentAt}
	if !reply.Degraded { // otherwise an inner wrapper's standby was charged, and gets the extra back at once
		b.expiresAt += min(p.ttl, b.getValidity())
		e.batch = b
	}
	p.trackBatch(shard, b)
	reply.Remaining += extra
	return reply.LimitReply, true, nil
}

// discardBatch stops the use of the batch on the key of c. Its timer returns the unused tokens.
func (p *prefetcher) discardBatch(c bollard.LimitCheck) {
	_, shard := p.hashKey(c)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.entries.Remove(prefetchKey{c.Name, c.Scope, c.ID})
}
