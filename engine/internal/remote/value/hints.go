package value

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// hints holds statistics of recent calls, which select a read path. A wrong hint costs only a
// round trip.
type hints struct {
	// hasManyMisses is set while most of the values that are read are absent or large.
	hasManyMisses atomic.Bool
	large         atomic.Pointer[hintSlots] // nil until a large value is seen
}

// hintSlots is a hash table without collision handling. A slot holds a fingerprint of a key, and
// in sizeBits the base 2 logarithm of its value's size.
type hintSlots [1 << 14]atomic.Uint32

const sizeBits = 1<<5 - 1

var hintSeed = maphash.MakeSeed()

func (h *hints) getSlot(storedKey string) (_ *atomic.Uint32, fingerprint uint32) {
	slots, hash := h.large.Load(), maphash.String(hintSeed, storedKey)
	return &slots[hash>>32%uint64(len(slots))], uint32(hash) &^ sizeBits
}

// getSize returns the approximate size of a key's value if it was large when last seen, and
// otherwise zero.
func (h *hints) getSize(storedKey string) int {
	if h.large.Load() == nil {
		return 0
	}
	slot, fingerprint := h.getSlot(storedKey)
	if content := slot.Load(); content&^sizeBits == fingerprint && content != fingerprint {
		return 1 << (content & sizeBits)
	}
	return 0
}

// recordSize records the size of a key's large value. Zero records that it is not large.
func (h *hints) recordSize(storedKey string, size int) {
	if size == 0 && h.getSize(storedKey) == 0 {
		return
	}
	if h.large.Load() == nil {
		h.large.CompareAndSwap(nil, new(hintSlots))
	}
	slot, fingerprint := h.getSlot(storedKey)
	slot.Store(fingerprint | uint32(bits.Len(uint(size))))
}

// recordMisses records whether MGET would have returned null for over half of a batch.
func (h *hints) recordMisses(items []transport.Reply) {
	missCount := 0
	for i := range items {
		if items[i].Text == "" {
			missCount++
		}
	}
	if hasManyMisses := 2*missCount > len(items); hasManyMisses != h.hasManyMisses.Load() {
		h.hasManyMisses.Store(hasManyMisses)
	}
}
