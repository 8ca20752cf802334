package memory

import (
	"context"
	"sync/atomic"

	"github.com/bollard-go/bollard"
)

type leaseState struct {
	records        *table[leaseRecord]
	revocations    *table[struct{}] // by newRevocationKey; locked after records
	hasRevocations atomic.Bool      // set once an acquire must check revocations
	fences         [bollard.PartitionCount]atomic.Int64
}

func (l *leaseState) init(s *Store) {
	l.records, l.revocations = newTable[leaseRecord](s), newTable[struct{}](s)
}

// LeaseAcquire implements [bollard.LeaseStore].
func (s *Store) LeaseAcquire(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return retryAfterEviction(ctx, s, func() (bollard.LeaseReply, bool) {
		tx := s.beginLease(&r)
		fits := s.leases.isRevoked(&r, tx.now) || tx.acquire()
		return tx.commit(), fits
	})
}

// LeaseExtend implements [bollard.LeaseStore]. The store has no replica to lose a
// lease to, so it waits for none.
func (s *Store) LeaseExtend(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.LeaseReply{}, err
	}
	tx := s.beginLease(&r)
	if i := tx.findHolder(r.Token); i >= 0 && tx.holders[i].fence != 0 {
		h := tx.removeHolder(i)
		h.expiresAt = max(h.expiresAt, tx.now+r.TTL.Microseconds())
		tx.insertHolder(h)
	}
	if r.RevokeToken {
		s.leases.revokeToken(&r, tx.now)
	}
	return tx.commit(), nil
}

// LeaseRelease implements [bollard.LeaseStore].
func (s *Store) LeaseRelease(ctx context.Context, r bollard.LeaseRequest) (reply bollard.LeaseReply, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return reply, err
	}
	tx := s.beginLease(&r)
	defer tx.commit()
	if i := tx.findHolder(r.Token); i >= 0 {
		h := tx.removeHolder(i)
		reply.Held, tx.labelSize = h.fence != 0, tx.labelSize-int64(len(h.label))
	}
	tx.removeWaiter(r.Token)
	if r.RevokeToken {
		s.leases.revokeToken(&r, tx.now)
	}
	return reply, nil
}

// LeaseGet implements [bollard.LeaseStore].
func (s *Store) LeaseGet(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.LeaseReply{}, err
	}
	tx := s.beginLease(&r)
	return tx.commit(), nil
}

// allocateFence returns a fence above every earlier one, including those of an earlier
// process unless the clock stepped back.
func (l *leaseState) allocateFence(key *bollard.Key, now int64) int64 {
	for last := &l.fences[key.Partition()]; ; {
		if old := last.Load(); last.CompareAndSwap(old, max(old+1, now)) {
			return max(old+1, now)
		}
	}
}

func newRevocationKey(r *bollard.LeaseRequest) bollard.Key {
	return bollard.Key{Kind: r.Key.Kind, Name: r.Key.Name, ID: string(r.Token[:])}
}

// revokeToken may exceed MaxBytes, since a release or extension is never rejected.
func (l *leaseState) revokeToken(r *bollard.LeaseRequest, now int64) {
	l.hasRevocations.Store(true)
	key := newRevocationKey(r)
	l.revocations.withEntry(key, func(sh *shard[struct{}], hash uint64, _ *entry[struct{}]) {
		sh.setExpiry(sh.findOrAdd(hash, &key), now+bollard.LeaseRevocationTTL.Microseconds(), now)
	})
}

func (l *leaseState) isRevoked(r *bollard.LeaseRequest, now int64) (isRevoked bool) {
	if l.hasRevocations.Load() {
		l.revocations.withEntry(newRevocationKey(r), func(_ *shard[struct{}], _ uint64, e *entry[struct{}]) { isRevoked = e != nil && e.expiresAt > now })
	}
	return isRevoked
}
