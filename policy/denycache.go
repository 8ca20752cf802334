package policy

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// DenyCache caches a limiter's denials in this process, so that repeating a denied request costs
// no round trip. An entry matches only the same keys, rules and costs. Reset, Refund and Block
// invalidate it if they use the same wrapper; otherwise they take effect within TTL. Peek always
// calls the store.
type DenyCache struct {
	// MaxSize is the maximum number of entries. The default is 10,000.
	MaxSize int
	// TTL is the maximum lifetime of an entry, which also expires with its RetryAfter. The
	// default is 1 s.
	TTL time.Duration
}

// denyCache is a sharded LRU cache of denials. Its times are on the wrapper's clock.
type denyCache struct {
	ttl    time.Duration
	seed   maphash.Seed
	shards []denialShard
	// Each limiter key hashes to a stripe, whose version increases when the key's denials are
	// invalidated. An entry is valid only while the versions equal those read before the store
	// was called, so an invalidation also covers a denial that was in flight. Keys that share a
	// stripe invalidate each other's entries, which costs at most a round trip.
	stripes [4096]stripe
}

type denialShard struct {
	// newest is the most recently used entry, and is nil only if the shard is empty. A lookup
	// of a hot key, or in an empty shard, therefore takes no lock.
	newest  atomic.Pointer[denial]
	mu      sync.Mutex // guards entries, and writes to newest
	entries *simplelru.LRU[uint64, *denial]
	_       [40]byte // pads the shard to a cache line
}

// removedDenial is the value of newest after that entry was removed from a non-empty shard.
var removedDenial denial

type stripe struct {
	version atomic.Uint32
	// hasRemaining is set if a cached denial has Remaining > 0. A request with a smaller cost
	// can then be allowed, which makes the cached Remaining stale.
	hasRemaining atomic.Bool
}

// denial is a cache entry. It is immutable once stored.
type denial struct {
	checks                []bollard.LimitCheck
	reply                 bollard.LimitReply
	hash                  uint64
	version               uint32 // the sum of the versions of the checks' stripes
	receivedAt, expiresAt time.Duration
}

// lookupState is what get computed before the store was called. put needs it after a miss.
type lookupState struct {
	hash        uint64
	version     uint32
	firstStripe *stripe // of the first check
	requestedAt time.Duration
}

func newDenyCache(c *DenyCache) (*denyCache, error) {
	if c == nil {
		return nil, nil
	}
	size, sizeErr := validate.RangeOrDefault("DenyCache.MaxSize", c.MaxSize, 10_000, math.MaxInt)
	ttl, ttlErr := validate.DurationOrDefault("DenyCache.TTL", c.TTL, time.Second)
	if err := cmp.Or(sizeErr, ttlErr); err != nil {
		return nil, err
	}
	// A small cache has one shard, so that all of MaxSize is usable.
	d := &denyCache{ttl: ttl, seed: maphash.MakeSeed(), shards: make([]denialShard, min(max(size/512, 1), 16))}
	for i := range d.shards {
		d.shards[i].entries, _ = simplelru.NewLRU[uint64, *denial](size/len(d.shards), nil) // the size is positive
	}
	return d, nil
}

// hashMultiplier is 2^64 divided by the golden ratio, as in Fibonacci hashing.
const hashMultiplier = 0x9e3779b97f4a7c15

func (d *denyCache) hashKey(c bollard.LimitCheck) (uint64, *stripe) {
	hash := maphash.String(d.seed, c.Name)*hashMultiplier + maphash.String(d.seed, c.ID)
	if c.Scope != "" {
		hash = hash*hashMultiplier + maphash.String(d.seed, c.Scope)
	}
	return hash, &d.stripes[hash%uint64(len(d.stripes))]
}

func (d *denyCache) getShard(lookup *lookupState) *denialShard {
	return &d.shards[lookup.hash>>32*uint64(len(d.shards))>>32]
}

// addCheck mixes c into the hash and the version of lookup, and returns the stripe of c.
func (d *denyCache) addCheck(lookup *lookupState, c bollard.LimitCheck) *stripe {
	hash, s := d.hashKey(c)
	lookup.hash = ((lookup.hash^hash)*hashMultiplier + uint64(c.Cost)) * hashMultiplier
	for i := range c.Rules {
		r := &c.Rules[i]
		lookup.hash = (((lookup.hash^uint64(r.Period)+uint64(r.Algorithm))*hashMultiplier^uint64(r.Limit))*hashMultiplier ^ uint64(r.Refill)) * hashMultiplier
	}
	lookup.version += s.version.Load()
	return s
}

// get sets reply and returns true on a hit. On a miss it initializes lookup for put.
func (d *denyCache) get(checks []bollard.LimitCheck, now time.Duration, lookup *lookupState, reply *bollard.LimitReply) bool {
	lookup.requestedAt, lookup.firstStripe = now, d.addCheck(lookup, checks[0])
	for _, c := range checks[1:] {
		d.addCheck(lookup, c)
	}
	e := d.getShard(lookup).findEntry(lookup)
	if e == nil || !slices.EqualFunc(e.checks, checks, isSameCheck) { // another request may have the same hash
		return false
	}
	age := max(now-e.receivedAt, 0)
	*reply = e.reply
	reply.RetryAfter, reply.ResetAfter = e.reply.RetryAfter-age, max(e.reply.ResetAfter-age, 0)
	return true
}

func (s *denialShard) findEntry(lookup *lookupState) *denial {
	if e := s.newest.Load(); e == nil || e.isValidFor(lookup) {
		return e
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.entries.Get(lookup.hash)
	if found && e.isValidFor(lookup) {
		s.newest.Store(e)
		return e
	}
	// Each miss evicts the oldest entry if it has expired, so the cache empties without a timer.
	if !found {
		if _, e, found = s.entries.GetOldest(); !found || lookup.requestedAt < e.expiresAt {
			return nil
		}
	}
	s.entries.Remove(e.hash)
	if s.newest.CompareAndSwap(e, &removedDenial); s.entries.Len() == 0 {
		s.newest.Store(nil)
	}
	return nil
}

func (e *denial) isValidFor(lookup *lookupState) bool {
	return e.hash == lookup.hash && e.version == lookup.version && lookup.requestedAt < e.expiresAt
}

func isSameCheck(a, b bollard.LimitCheck) bool {
	return a.ID == b.ID && a.Cost == b.Cost && a.Name == b.Name && a.Scope == b.Scope && slices.Equal(a.Rules, b.Rules)
}

// put updates the cache with the store's reply to a request that get missed.
func (d *denyCache) put(checks []bollard.LimitCheck, now func() time.Duration, lookup *lookupState, reply *bollard.LimitReply) {
	if reply.Degraded {
		return
	}
	if reply.Allowed {
		lookup.firstStripe.recordConsumption()
		for _, c := range checks[1:] {
			_, s := d.hashKey(c)
			s.recordConsumption()
		}
		return
	}
	// The store decided between requestedAt and receivedAt. Expiry counts from the former, so
	// the entry never outlives the denial. RetryAfter counts down from the latter, so waiting
	// for it is always sufficient.
	e := &denial{reply: *reply, hash: lookup.hash, version: lookup.version}
	e.receivedAt, e.expiresAt = now(), lookup.requestedAt+min(d.ttl, reply.RetryAfter)
	if e.expiresAt <= e.receivedAt {
		return
	}
	for _, c := range checks {
		e.checks = append(e.checks, d.cloneCheck(c, reply.Remaining > 0))
	}
	shard := d.getShard(lookup)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.entries.Add(lookup.hash, e)
	shard.newest.Store(e)
}

// cloneCheck copies c for an entry, because its strings may be slices of a large buffer.
func (d *denyCache) cloneCheck(c bollard.LimitCheck, hasRemaining bool) bollard.LimitCheck {
	if hasRemaining {
		_, s := d.hashKey(c)
		s.hasRemaining.Store(true)
	}
	set := &bollard.LimitSet{Name: c.Name, Scope: strings.Clone(c.Scope), Rules: c.Rules}
	return bollard.LimitCheck{LimitSet: set, ID: strings.Clone(c.ID), Cost: c.Cost}
}

// recordConsumption invalidates the denials whose Remaining an allowed request has made stale.
func (s *stripe) recordConsumption() {
	if s.hasRemaining.Load() && s.hasRemaining.Swap(false) {
		s.version.Add(1)
	}
}

// invalidate invalidates every denial that involves the key of c.
func (d *denyCache) invalidate(c bollard.LimitCheck) {
	_, s := d.hashKey(c)
	s.version.Add(1)
}
