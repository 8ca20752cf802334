package memory

import (
	"container/list"
	"time"

	"github.com/bollard-go/bollard"
)

// leaseRecord is the holders and the waiters of one key.
type leaseRecord struct {
	leaseHolders
	isShared  bool            // the holders are readers
	labelSize int64           // of all holders and waiters, in bytes
	waitQueue *leaseWaitQueue // nil if there are no waiters
}

type leaseWaitQueue struct {
	order     list.List // of *leaseWaiter
	elements  map[bollard.LeaseToken]*list.Element
	expiresAt int64 // no waiter expires later
}

type leaseWaiter struct {
	token     bollard.LeaseToken
	permits   int // zero for a reader
	label     string
	expiresAt int64
	pollAt    int64 // the time of its next request, unless it is notified
}

// Estimated bytes per holder and waiter, including container overhead.
const leaseHolderSize, leaseWaiterSize = 80, 176

// leaseTransaction is a locked record, from beginLease to commit.
type leaseTransaction struct {
	leaseRecord
	request  *bollard.LeaseRequest
	store    *Store
	shard    *shard[leaseRecord]
	entry    *entry[leaseRecord] // nil if the key was absent
	hash     uint64
	now      int64
	reserved int64 // of the budget
}

func (s *Store) beginLease(r *bollard.LeaseRequest) leaseTransaction {
	tx := s.lockLease(r)
	tx.reservePermits()
	return tx
}

// lockLease locks the record, and removes its expired holders.
func (s *Store) lockLease(r *bollard.LeaseRequest) leaseTransaction {
	tx := leaseTransaction{request: r, store: s, hash: s.leases.records.hashKey(&r.Key)}
	tx.shard = s.leases.records.getShard(tx.hash)
	tx.shard.Lock()
	tx.now = s.clock.now()
	if tx.entry = tx.shard.find(tx.hash, &r.Key); tx.entry != nil {
		tx.leaseRecord = tx.entry.value
	}
	for len(tx.holders) > 0 && tx.holders[0].expiresAt <= tx.now {
		tx.labelSize -= int64(len(tx.removeHolder(0).label))
	}
	return tx
}

// acquire reports false, and changes nothing, if that would exceed the budget.
func (tx *leaseTransaction) acquire() bool {
	r := tx.request
	i := tx.findHolder(r.Token)
	switch {
	case i >= 0 && tx.holders[i].fence != 0:
		return true
	case i >= 0:
		tx.labelSize -= int64(len(tx.removeHolder(i).label))
	case tx.isBusy():
		return r.HeartbeatInterval == 0 || tx.refreshWaiter()
	case !tx.reserve(leaseHolderSize + int64(len(r.Label))):
		return false
	default:
		tx.isShared = r.Shared
	}
	tx.insertHolder(leaseHolder{r.Token, tx.now + r.TTL.Microseconds(), tx.store.leases.allocateFence(&r.Key, tx.now), r.Label})
	tx.labelSize += int64(len(r.Label))
	return true
}

func (tx *leaseTransaction) refreshWaiter() bool {
	r, interval := tx.request, tx.request.HeartbeatInterval.Microseconds()
	w := &leaseWaiter{r.Token, tx.getPermits(), r.Label, tx.now + bollard.LeaseMissedHeartbeats*interval, min(tx.now+interval, tx.holders[0].expiresAt)}
	if tx.waitQueue != nil {
		if element := tx.waitQueue.elements[r.Token]; element != nil && element.Value.(*leaseWaiter).expiresAt > tx.now {
			element.Value, tx.waitQueue.expiresAt = w, max(tx.waitQueue.expiresAt, w.expiresAt)
			return true
		}
	}
	if !tx.reserve(leaseWaiterSize + int64(len(r.Label))) {
		return false
	}
	tx.removeWaiter(r.Token)
	tx.labelSize += int64(len(r.Label))
	if tx.waitQueue == nil {
		tx.waitQueue = &leaseWaitQueue{elements: map[bollard.LeaseToken]*list.Element{}}
	}
	tx.waitQueue.elements[r.Token], tx.waitQueue.expiresAt = tx.waitQueue.order.PushBack(w), max(tx.waitQueue.expiresAt, w.expiresAt)
	return true
}

func (tx *leaseTransaction) reserve(size int64) bool {
	if tx.entry == nil {
		size += tx.shard.getBaseSize(&tx.request.Key)
	}
	fits := tx.store.budget.reserve(size)
	if fits {
		tx.reserved = size
	}
	return fits
}

// reservePermits removes expired waiters, and reserves the free permits for the first waiters.
func (tx *leaseTransaction) reservePermits() {
	for tx.waitQueue != nil {
		w := tx.waitQueue.getHead()
		if w.expiresAt > tx.now {
			if !tx.canAdmit(w.permits) {
				return
			}
			tx.insertHolder(leaseHolder{token: w.token, expiresAt: w.expiresAt, label: w.label})
			tx.isShared, tx.labelSize = w.permits == 0, tx.labelSize+int64(len(w.label))
			tx.notifyWaiter(w)
		}
		tx.removeWaiter(w.token)
	}
}

// commit stores the record, unlocks it, and returns the request's view of it.
func (tx *leaseTransaction) commit() bollard.LeaseReply {
	defer tx.shard.Unlock()
	tx.reservePermits()
	if len(tx.holders) == 0 {
		if tx.entry != nil {
			tx.shard.remove(tx.entry)
		}
		return bollard.LeaseReply{}
	}

	expiresAt, size := tx.maxExpiry, tx.labelSize+int64(len(tx.holders))*leaseHolderSize
	if tx.waitQueue != nil {
		expiresAt, size = max(expiresAt, tx.waitQueue.expiresAt), size+int64(len(tx.waitQueue.elements))*leaseWaiterSize
		if w := tx.waitQueue.getHead(); tx.holders[0].expiresAt < w.pollAt {
			tx.notifyWaiter(w) // it would otherwise sleep past the expiry of a newer lease
		}
	}
	if tx.entry == nil {
		tx.entry = tx.shard.add(tx.hash, &tx.request.Key)
	}
	tx.entry.value = tx.leaseRecord
	tx.shard.resize(tx.entry, size)
	tx.store.budget.release(tx.reserved)
	tx.shard.setExpiry(tx.entry, expiresAt, tx.now)

	reply := bollard.LeaseReply{Busy: tx.isBusy()}
	if i := tx.findHolder(tx.request.Token); i >= 0 && tx.holders[i].fence != 0 {
		reply.Shared = tx.isShared
		reply.Held, reply.Fence, reply.TTL = true, tx.holders[i].fence, tx.getRemaining(i)
	} else if reply.Busy {
		reply.RetryAfter = tx.getRemaining(0)
	}
	return reply
}

func (tx *leaseTransaction) isBusy() bool {
	return tx.waitQueue != nil || !tx.canAdmit(tx.getPermits())
}

// getPermits returns the request's Permits, or zero for a reader.
func (tx *leaseTransaction) getPermits() int {
	if tx.request.Shared {
		return 0
	}
	return tx.request.Permits
}

// canAdmit reports whether the holders leave room for a caller with permits, which is zero for a reader.
func (r *leaseRecord) canAdmit(permits int) bool {
	if r.isShared {
		return len(r.holders) == 0 || permits == 0
	}
	return len(r.holders) == 0 || len(r.holders) < permits
}

func (tx *leaseTransaction) getRemaining(i int) time.Duration {
	return time.Duration(tx.holders[i].expiresAt-tx.now) * time.Microsecond
}

func (tx *leaseTransaction) notifyWaiter(w *leaseWaiter) {
	key := bollard.LeaseRequest{Key: tx.request.Key, Token: w.token}.WatchKey()
	tx.store.hub.Notify(topic{key.Kind, key.Name}, key.ID)
}

func (r *leaseRecord) removeWaiter(token bollard.LeaseToken) {
	if r.waitQueue == nil || r.waitQueue.elements[token] == nil {
		return
	}
	r.labelSize -= int64(len(r.waitQueue.order.Remove(r.waitQueue.elements[token]).(*leaseWaiter).label))
	if delete(r.waitQueue.elements, token); len(r.waitQueue.elements) == 0 {
		r.waitQueue = nil
	}
}

func (l *leaseWaitQueue) getHead() *leaseWaiter { return l.order.Front().Value.(*leaseWaiter) }
