package memory

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
)

// LeaseInspect implements [bollard.LeaseStore].
func (s *Store) LeaseInspect(ctx context.Context, r bollard.LeaseInspectRequest) (entries []bollard.LeaseEntry, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	tx := s.beginLease(&bollard.LeaseRequest{Key: r.Key})
	defer tx.commit()
	for i, h := range tx.holders {
		entries = append(entries, bollard.LeaseEntry{Label: h.label, Shared: tx.isShared, Fence: h.fence, TTL: tx.getRemaining(i)})
	}
	if tx.waitQueue == nil {
		return entries, nil
	}
	for element, count := tx.waitQueue.order.Front(), 0; element != nil && count < r.MaxWaiters; element, count = element.Next(), count+1 {
		if w := element.Value.(*leaseWaiter); w.expiresAt > tx.now {
			entries = append(entries, bollard.LeaseEntry{Label: w.label, Shared: w.permits == 0, TTL: time.Duration(w.expiresAt-tx.now) * time.Microsecond})
		}
	}
	return entries, nil
}

// LeaseForceRelease implements [bollard.LeaseStore].
func (s *Store) LeaseForceRelease(ctx context.Context, r bollard.LeaseForceReleaseRequest) (releasedCount int, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return 0, err
	}
	tx := s.lockLease(&bollard.LeaseRequest{Key: r.Key})
	defer tx.commit()
	for _, h := range slices.Clone(tx.holders) {
		if h.fence != 0 {
			tx.labelSize -= int64(len(tx.removeHolder(tx.findHolder(h.token)).label))
			releasedCount++
		}
	}
	return releasedCount, nil
}

// LeaseList implements [bollard.LeaseStore].
func (s *Store) LeaseList(ctx context.Context, r bollard.LeaseListRequest) (ids []string, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	now := s.clock.now()
	isUnexpired := func(h leaseHolder) bool { return h.expiresAt > now }
	for i := range s.leases.records.shards {
		s.leases.records.shards[i].forEachEntry(0, func(e *entry[leaseRecord]) bool {
			if e.key.Name == r.Key.Name && slices.ContainsFunc(e.value.holders, isUnexpired) {
				ids = append(ids, strings.Clone(e.key.ID))
			}
			return true
		})
	}
	slices.Sort(ids)
	return ids, nil
}
