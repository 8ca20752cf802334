package memory

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/bollard-go/bollard"
)

var errFull = fmt.Errorf("%w: the memory engine has reached MaxBytes", bollard.ErrFull)

// budget counts bytes against Options.MaxBytes. Without a cap it counts nothing, which avoids
// contention on usedBytes.
type budget struct {
	maxBytes  int64
	usedBytes atomic.Int64
}

// reserve adds n bytes for a write that is about to happen, or returns false if they would exceed
// maxBytes. The caller releases them after it has resized its entries.
func (b *budget) reserve(n int64) bool {
	if b.maxBytes == 0 || n <= 0 {
		return true
	}
	if b.usedBytes.Add(n) > b.maxBytes {
		b.usedBytes.Add(-n)
		return false
	}
	return true
}

func (b *budget) release(n int64) { b.addUsage(-max(n, 0)) }

func (b *budget) addUsage(n int64) {
	if b.maxBytes != 0 {
		b.usedBytes.Add(n)
	}
}

// freeMemory deletes expired entries, or else evicts cache entries, and reports whether it removed
// any. The caller must hold no lock.
func (s *Store) freeMemory() bool {
	freed := false
	for _, t := range s.tables {
		freed = t.sweep() || freed
	}
	return freed || s.values.evict()
}

// retryAfterEviction runs an operation that may allocate memory. If the budget rejects it, attempt
// must return false with nothing changed and no lock held; it is then retried until it succeeds or
// nothing more can be freed.
func retryAfterEviction[R any](ctx context.Context, s *Store, attempt func() (R, bool)) (none R, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return none, err
	}
	for {
		if reply, fits := attempt(); fits {
			return reply, nil
		}
		if !s.freeMemory() {
			return none, errFull
		}
	}
}
