package memory

import (
	"slices"

	"github.com/bollard-go/bollard"
)

type leaseHolder struct {
	token     bollard.LeaseToken
	expiresAt int64
	fence     int64 // zero while the permit is reserved for a waiter
	label     string
}

// maxUnindexedHolders is the number of holders up to which findHolder searches linearly.
const maxUnindexedHolders = 32

// leaseHolders is the holders of one key.
type leaseHolders struct {
	holders   []leaseHolder              // a min-heap by expiry
	indexes   map[bollard.LeaseToken]int // into holders; nil until they exceed maxUnindexedHolders
	maxExpiry int64                      // no holder expires later
}

func (l *leaseHolders) findHolder(token bollard.LeaseToken) int {
	if l.indexes == nil {
		return slices.IndexFunc(l.holders, func(h leaseHolder) bool { return h.token == token })
	}
	if i, ok := l.indexes[token]; ok {
		return i
	}
	return -1
}

func (l *leaseHolders) insertHolder(h leaseHolder) {
	if l.indexes == nil && len(l.holders) == maxUnindexedHolders {
		l.indexes = map[bollard.LeaseToken]int{}
		for i, other := range l.holders {
			l.indexes[other.token] = i
		}
	}
	l.holders, l.maxExpiry = append(l.holders, h), max(l.maxExpiry, h.expiresAt)
	l.siftHolder(len(l.holders)-1, h)
}

func (l *leaseHolders) removeHolder(i int) leaseHolder {
	removed, last := l.holders[i], l.holders[len(l.holders)-1]
	delete(l.indexes, removed.token)
	if l.holders = slices.Delete(l.holders, len(l.holders)-1, len(l.holders)); i < len(l.holders) {
		l.siftHolder(i, last)
	}
	if len(l.holders) == 0 {
		l.maxExpiry = 0
	}
	return removed
}

// siftHolder overwrites index i with h, and restores the heap order. container/heap would
// allocate on every lease operation.
func (l *leaseHolders) siftHolder(i int, h leaseHolder) {
	for ; i > 0 && l.holders[(i-1)/2].expiresAt > h.expiresAt; i = (i - 1) / 2 {
		l.setHolder(i, l.holders[(i-1)/2])
	}
	for child := 2*i + 1; child < len(l.holders); i, child = child, 2*child+1 {
		if child+1 < len(l.holders) && l.holders[child+1].expiresAt < l.holders[child].expiresAt {
			child++
		}
		if l.holders[child].expiresAt >= h.expiresAt {
			break
		}
		l.setHolder(i, l.holders[child])
	}
	l.setHolder(i, h)
}

func (l *leaseHolders) setHolder(i int, h leaseHolder) {
	if l.holders[i] = h; l.indexes != nil {
		l.indexes[h.token] = i
	}
}
