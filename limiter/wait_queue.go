package limiter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"
)

// waitQueues orders the callers of Wait inside one process. A key has a queue only from a denial
// until its last waiter leaves, so calls that are allowed at once run concurrently.
type waitQueues struct {
	lastSequence atomic.Uint64

	mu     sync.Mutex // guards queues, and each waiter's queue and isActive
	queues map[waitKey]*waitQueue
}

type waitKey struct{ scope, key string }

type waitQueue struct {
	// inactive has the waiters that await their turn, by sequence. It is not a list, because a
	// call that was in flight when the queue was created joins it late, ahead of newer ones.
	inactive    btree.Map[uint64, *waiter]
	activeCount int           // waiters that may call the store
	retryAt     time.Time     // of the latest denial of an active waiter
	recheck     chan struct{} // makes an active waiter retry at once
}

type waiter struct {
	key      waitKey
	sequence uint64 // the order of arrival
	cost     int64
	// earliestTurn is a lower bound on the turn of a waiter that was queued on arrival.
	earliestTurn time.Time
	// turn, unless it is nil, is closed when the waiter becomes active.
	turn     chan struct{}
	queue    *waitQueue // nil until the waiter is queued
	isActive bool
}

// addWaiter returns a new waiter, which is queued if its key has a queue.
func (qs *waitQueues) addWaiter(key waitKey, cost int64) *waiter {
	w := &waiter{key: key, cost: cost, sequence: qs.lastSequence.Add(1)}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if q := qs.queues[key]; q != nil {
		q.enqueueWaiter(w)
		w.earliestTurn = q.retryAt
	}
	return w
}

func (q *waitQueue) enqueueWaiter(w *waiter) {
	w.queue, w.turn = q, make(chan struct{})
	q.inactive.Set(w.sequence, w)
}

// recordDenial queues w after its first denial. It stays active if the key had no queue.
func (qs *waitQueues) recordDenial(w *waiter, retryAt time.Time) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	switch q := qs.queues[w.key]; {
	case w.isActive:
		q.retryAt = retryAt
	case q != nil:
		q.enqueueWaiter(w)
	default:
		if qs.queues == nil {
			qs.queues = map[waitKey]*waitQueue{}
		}
		w.queue, w.isActive = &waitQueue{activeCount: 1, retryAt: retryAt, recheck: make(chan struct{}, 1)}, true
		qs.queues[w.key] = w.queue
	}
}

// removeWaiter ends a wait. If w was the last active waiter, it activates the next one, and with
// it as many more as the remaining capacity allows, so a backlog is not served one round trip at
// a time.
func (qs *waitQueues) removeWaiter(w *waiter, remaining int64) {
	q := w.queue
	if q == nil {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if !w.isActive {
		q.inactive.Delete(w.sequence)
		return
	}
	if q.activeCount--; q.activeCount > 0 {
		return
	}
	q.retryAt = time.Time{}
	for {
		_, next, ok := q.inactive.Min()
		if !ok || q.activeCount > 0 && next.cost > remaining {
			break
		}
		q.inactive.PopMin()
		remaining, next.isActive, q.activeCount = remaining-next.cost, true, q.activeCount+1
		close(next.turn)
	}
	if q.activeCount == 0 {
		delete(qs.queues, w.key)
	}
}
