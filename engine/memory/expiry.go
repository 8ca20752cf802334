package memory

import (
	"container/heap"
	"time"
)

const (
	// minSweepInterval is the minimum time between two sweeps of a shard, in microseconds.
	minSweepInterval = 1_000_000
	// sweepBatchSize is the number of entries that a sweep handles before it yields the lock.
	sweepBatchSize = 512
)

// setExpiry sets when e is deleted; zero means never. Extending an expiry, as most writes do, does
// not update the heap: the sweep reschedules the entry when it reaches checkAt.
func (sh *shard[V]) setExpiry(e *entry[V], at, now int64) {
	e.expiresAt = at
	if at == 0 || e.heapIndex < 0 || at < e.checkAt {
		sh.schedule(e, now)
	}
}

func (sh *shard[V]) schedule(e *entry[V], now int64) {
	sh.unschedule(e)
	if e.expiresAt != 0 {
		e.checkAt = e.expiresAt
		heap.Push(&sh.expiry, e)
		sh.armTimer(now)
	}
}

func (sh *shard[V]) unschedule(e *entry[V]) {
	if e.heapIndex >= 0 {
		heap.Remove(&sh.expiry, e.heapIndex)
	}
}

// armTimer ensures that a sweep is scheduled for the earliest checkAt.
func (sh *shard[V]) armTimer(now int64) {
	if len(sh.expiry) == 0 || sh.closed {
		return
	}
	at := max(sh.expiry[0].checkAt, now+minSweepInterval)
	if sh.timerAt != 0 && sh.timerAt <= at {
		return
	}
	sh.timerAt = at
	delay := time.Duration(at-now) * time.Microsecond
	if sh.timer == nil {
		sh.timer = time.AfterFunc(delay, sh.handleTimer)
	} else {
		sh.timer.Reset(delay)
	}
}

func (sh *shard[V]) handleTimer() {
	sh.sweep()
	sh.Lock()
	defer sh.Unlock()
	sh.timerAt = 0
	sh.armTimer(sh.store.clock.now())
}

// sweep removes the entries that have expired.
func (sh *shard[V]) sweep() (freed bool) {
	now := sh.store.clock.now()
	sh.Lock()
	defer sh.Unlock()
	for step := 1; len(sh.expiry) > 0 && sh.expiry[0].checkAt <= now; step++ {
		e := sh.expiry[0]
		if sh.refreshExpiry != nil {
			sh.refreshExpiry(e, now)
		}
		if e.expiresAt <= now {
			sh.remove(e)
			freed = true
		} else {
			e.checkAt = e.expiresAt
			heap.Fix(&sh.expiry, 0)
		}
		if step%sweepBatchSize == 0 {
			sh.Unlock()
			sh.Lock() // waiting callers can acquire the lock in between
		}
	}
	if len(sh.expiry) < cap(sh.expiry)/4 {
		sh.expiry = append(expiryHeap[V](nil), sh.expiry...)
	}
	return freed
}

func (t *table[V]) sweep() (freed bool) {
	for i := range t.shards {
		freed = t.shards[i].sweep() || freed
	}
	return freed
}

// expiryHeap orders entries by checkAt, for container/heap.
type expiryHeap[V any] []*entry[V]

func (h *expiryHeap[V]) Len() int           { return len(*h) }
func (h *expiryHeap[V]) Less(i, j int) bool { return (*h)[i].checkAt < (*h)[j].checkAt }

func (h *expiryHeap[V]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = i, j
}

func (h *expiryHeap[V]) Push(x any) {
	e := x.(*entry[V])
	e.heapIndex = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap[V]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	e.heapIndex = -1
	return e
}
