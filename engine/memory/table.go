package memory

import (
	"hash/maphash"
	"math/bits"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/bollard-go/bollard"
)

// shardCount equals the number of bits in the mask that lockAll takes.
const shardCount = 64

// table maps keys to values that may expire. Each operation family has its own.
//
// It is not a Go map because a key is hashed once for both its shard and its
// bucket, because it can be searched without a lock, and because it must shrink
// when a burst of keys has expired.
type table[V any] struct {
	seed   maphash.Seed
	shards [shardCount]shard[V]
}

type shard[V any] struct {
	// buckets points to the hash chains, whose number is a power of two, or is nil. It has a
	// separate cache line, so that lock-free readers are not slowed by writes to the mutex.
	buckets atomic.Pointer[[]atomic.Pointer[entry[V]]]
	_       [56]byte

	sync.Mutex // guards the fields below, changes to the chains, and the entries

	store   *Store
	count   int
	expiry  expiryHeap[V]
	timer   *time.Timer
	timerAt int64 // when timer fires; zero if it is not armed
	closed  bool
	// refreshExpiry, if set, may extend the expiry of e just before a sweep examines it.
	refreshExpiry func(e *entry[V], now int64)
	_             [48]byte
}

type entry[V any] struct {
	hash uint64
	next atomic.Pointer[entry[V]]
	id   [23]byte // backs a short key.ID, which saves an allocation and a cache miss
	// unscopedIDLength is the length of key.ID if id holds it and key has no scope, and otherwise zero.
	// Such a key can be compared within the first cache line, which ends after key.Name.
	unscopedIDLength uint8
	key              bollard.Key

	size      int64 // bytes charged to the budget
	checkAt   int64 // the heap key: when a sweep next examines the entry, never after expiresAt
	heapIndex int   // -1 if it is not in the heap
	expiresAt int64 // zero means never; written by setExpiry

	// value starts the third cache line, so that a write to it does not invalidate key in the
	// caches of other cores.
	value V
}

func (e *entry[V]) hasScopeAndID(scope, id string) bool {
	if e.unscopedIDLength > 0 {
		return scope == "" && string(e.id[:e.unscopedIDLength]) == id
	}
	return e.key.Scope == scope && e.key.ID == id
}

// sweeper is the part of table that does not depend on the value type.
type sweeper interface {
	sweep() (freed bool)
	close()
}

func newTable[V any](s *Store) *table[V] {
	t := &table[V]{seed: maphash.MakeSeed()}
	for i := range t.shards {
		t.shards[i].store = s
	}
	s.tables = append(s.tables, t)
	return t
}

func (t *table[V]) hashKey(key *bollard.Key) uint64 {
	return hashKey(t.seed, key.Name, key.Scope, key.ID)
}

func hashKey(seed maphash.Seed, name, scope, id string) uint64 {
	h := maphash.String(seed, id) + bits.RotateLeft64(maphash.String(seed, name), 21)
	if scope != "" {
		h += bits.RotateLeft64(maphash.String(seed, scope), 42)
	}
	return h
}

func getShardIndex(hash uint64) uint64 { return hash >> 58 }

func (t *table[V]) getShard(hash uint64) *shard[V] { return &t.shards[getShardIndex(hash)] }

// withEntry calls f with the shard of key locked. e is the entry of key, or nil.
func (t *table[V]) withEntry(key bollard.Key, f func(sh *shard[V], hash uint64, e *entry[V])) {
	hash := t.hashKey(&key)
	sh := t.getShard(hash)
	sh.Lock()
	defer sh.Unlock()
	f(sh, hash, sh.find(hash, &key))
}

// lockAll locks the shards whose bits are set, lowest first so that two callers
// cannot deadlock.
func (t *table[V]) lockAll(mask uint64) {
	for ; mask != 0; mask &= mask - 1 {
		t.shards[bits.TrailingZeros64(mask)].Lock()
	}
}

func (t *table[V]) unlockAll(mask uint64) {
	for ; mask != 0; mask &= mask - 1 {
		t.shards[bits.TrailingZeros64(mask)].Unlock()
	}
}

func (t *table[V]) close() {
	for i := range t.shards {
		sh := &t.shards[i]
		sh.Lock()
		if sh.timer != nil {
			sh.timer.Stop()
		}
		sh.buckets.Store(nil)
		sh.count, sh.expiry, sh.timer, sh.closed = 0, nil, nil, true
		sh.Unlock()
	}
}

// find returns the entry of key, even if it has expired, or nil.
func (sh *shard[V]) find(hash uint64, key *bollard.Key) *entry[V] {
	e := sh.getChainHead(hash)
	for e != nil && (e.hash != hash || e.key != *key) {
		e = e.next.Load()
	}
	return e
}

// getChainHead returns the first entry of the chain for hash, or nil. A search without the lock may
// miss an entry, or find one that is being removed.
func (sh *shard[V]) getChainHead(hash uint64) *entry[V] {
	if chains := sh.getChains(); chains != nil {
		return chains[hash&uint64(len(chains)-1)].Load()
	}
	return nil
}

// add inserts an entry for key, which must not have one. The entry does not expire until setExpiry
// is called.
func (sh *shard[V]) add(hash uint64, key *bollard.Key) *entry[V] {
	if n := len(sh.getChains()); 2*sh.count >= n {
		sh.rehash(max(8, 2*n))
	}
	e := &entry[V]{hash: hash, heapIndex: -1}
	// The strings are copied because they may be slices of a large buffer.
	e.key = bollard.Key{Kind: key.Kind, Name: key.Name, Scope: strings.Clone(key.Scope)}
	if len(key.ID) <= len(e.id) {
		e.key.ID = unsafe.String(&e.id[0], copy(e.id[:], key.ID))
		if key.Scope == "" {
			e.unscopedIDLength = uint8(len(key.ID))
		}
	} else {
		e.key.ID = strings.Clone(key.ID)
	}
	sh.link(e)
	sh.count++
	sh.resize(e, 0)
	return e
}

func (sh *shard[V]) findOrAdd(hash uint64, key *bollard.Key) *entry[V] {
	if e := sh.find(hash, key); e != nil {
		return e
	}
	return sh.add(hash, key)
}

func (sh *shard[V]) remove(e *entry[V]) {
	link := sh.getBucket(e.hash)
	for link.Load() != e {
		link = &link.Load().next
	}
	link.Store(e.next.Load())
	sh.unschedule(e)
	sh.store.budget.addUsage(-e.size)
	sh.count--
	if n := len(sh.getChains()); n > 8 && sh.count < n/16 {
		sh.rehash(n / 2)
	}
}

// getBaseSize estimates the bytes of an entry, excluding any memory that its value references.
func (*shard[V]) getBaseSize(key *bollard.Key) int64 {
	const slotBytes = 32 // its share of the buckets and the heap
	return int64(unsafe.Sizeof(entry[V]{})) + slotBytes + int64(len(key.Scope)+len(key.ID))
}

// resize updates the budget after e's value changed to reference extraBytes.
func (sh *shard[V]) resize(e *entry[V], extraBytes int64) {
	size := sh.getBaseSize(&e.key) + extraBytes
	sh.store.budget.addUsage(size - e.size)
	e.size = size
}

func (sh *shard[V]) getChains() []atomic.Pointer[entry[V]] {
	if chains := sh.buckets.Load(); chains != nil {
		return *chains
	}
	return nil
}

func (sh *shard[V]) getBucket(hash uint64) *atomic.Pointer[entry[V]] {
	chains := sh.getChains()
	return &chains[hash&uint64(len(chains)-1)]
}

func (sh *shard[V]) link(e *entry[V]) {
	head := sh.getBucket(e.hash)
	e.next.Store(head.Load())
	head.Store(e)
}

func (sh *shard[V]) rehash(n int) {
	old, chains := sh.getChains(), make([]atomic.Pointer[entry[V]], n)
	sh.buckets.Store(&chains)
	for i := range old {
		for e := old[i].Load(); e != nil; {
			next := e.next.Load()
			sh.link(e)
			e = next
		}
	}
}

// forEachEntry locks sh and calls f for each entry until f returns false. It starts at startBucket
// and wraps around.
func (sh *shard[V]) forEachEntry(startBucket uint64, f func(*entry[V]) bool) {
	sh.Lock()
	defer sh.Unlock()
	for i := range uint64(len(sh.getChains())) {
		for e := sh.getBucket(startBucket + i).Load(); e != nil; e = e.next.Load() {
			if !f(e) {
				return
			}
		}
	}
}
