package queue

import (
	"context"
	"sync"
	"time"

	"github.com/bollard-go/bollard/internal/notify"
)

// slotAllocator divides a pool's handler slots among its queues. Each free slot goes to the
// queue that has demand and holds the fewest; a tie goes to the least recently served.
//
// A queue's demand persists while its claim is in flight. Otherwise a queue of short jobs,
// which is claiming most of the time, would lose each slot to a queue of long jobs.
type slotAllocator struct {
	mu         sync.Mutex // guards the fields below and those of every account
	freeCount  int
	grantCount uint64
	accounts   []*slotAccount
}

// slotAccount is one queue's share of a slotAllocator.
type slotAccount struct {
	allocator *slotAllocator
	grants    chan struct{} // signaled when grantedCount becomes positive
	maxSlots  int

	demand       int       // slots that the next claim can use; zero while the queue has no ready job
	grantedCount int       // slots assigned to the next claim
	heldCount    int       // grantedCount plus the slots of claims in flight and of running handlers
	lastGrant    uint64    // the allocator's grantCount at the latest grant
	blockedSince time.Time // zero unless reserve is waiting
}

// addAccount must be called for every queue before any of them reserves a slot.
func (s *slotAllocator) addAccount(maxSlots, demand int) *slotAccount {
	account := &slotAccount{allocator: s, grants: make(chan struct{}, 1), maxSlots: maxSlots, demand: demand}
	s.accounts = append(s.accounts, account)
	return account
}

// grantFreeSlots requires s.mu.
func (s *slotAllocator) grantFreeSlots() {
	for ; s.freeCount > 0; s.freeCount-- {
		var next *slotAccount
		for _, a := range s.accounts {
			if a.grantedCount < a.demand && a.heldCount < a.maxSlots &&
				(next == nil || a.heldCount < next.heldCount || a.heldCount == next.heldCount && a.lastGrant < next.lastGrant) {
				next = a
			}
		}
		if next == nil {
			return
		}
		s.grantCount++
		next.lastGrant = s.grantCount
		next.heldCount++
		if next.grantedCount++; next.grantedCount == 1 {
			notify.Signal(next.grants)
		}
	}
}

// reserve waits for at least one slot and returns how many it reserved, up to maxCount. It
// returns zero once ctx is done.
func (a *slotAccount) reserve(ctx context.Context, maxCount int) int {
	for ctx.Err() == nil {
		if count := a.tryReserve(maxCount); count > 0 {
			return count
		}
		select {
		case <-a.grants:
		case <-ctx.Done():
		}
	}
	return 0
}

func (a *slotAccount) tryReserve(maxCount int) (count int) {
	a.allocator.mu.Lock()
	defer a.allocator.mu.Unlock()
	a.setDemand(maxCount)
	if count, a.grantedCount = a.grantedCount, 0; count > 0 {
		a.blockedSince = time.Time{}
	} else if a.blockedSince.IsZero() {
		a.blockedSince = time.Now()
	}
	return count
}

// clearDemand passes the queue's granted slots to other queues, and stops further grants until
// the next call of reserve.
func (a *slotAccount) clearDemand() {
	a.allocator.mu.Lock()
	defer a.allocator.mu.Unlock()
	a.setDemand(0)
}

// setDemand requires the allocator's mutex.
func (a *slotAccount) setDemand(demand int) {
	excess := max(a.grantedCount-demand, 0)
	a.demand = demand
	a.grantedCount -= excess
	a.heldCount -= excess
	a.allocator.freeCount += excess
	a.allocator.grantFreeSlots()
}

// release frees count reserved slots.
func (a *slotAccount) release(count int) {
	a.allocator.mu.Lock()
	defer a.allocator.mu.Unlock()
	a.heldCount -= count
	a.allocator.freeCount += count
	a.allocator.grantFreeSlots()
}

// isBlockedFor reports whether reserve has been waiting for at least duration.
func (a *slotAccount) isBlockedFor(duration time.Duration) bool {
	a.allocator.mu.Lock()
	defer a.allocator.mu.Unlock()
	return !a.blockedSince.IsZero() && time.Since(a.blockedSince) >= duration
}
