package memory

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/bollard-go/bollard"
)

// dedupState has a queue's deduplication entries and its rate limit log, which all expire.
type dedupState struct {
	dedupEntries map[dedupKey]*dedupEntry
	byExpiry     *btree.BTreeG[*dedupEntry]
	entryCount   int64    // entries created so far
	starts       startLog // for the MaxStarts of the whole queue
}

// dedupKey names a block of nonces, a claimer, a reserved ID, or the start log of a group.
type dedupKey struct {
	block   bollard.Nonce
	claimer uint64
	id      string
	isGroup bool // id is the name of a group
}

type dedupEntry struct {
	key                 dedupKey
	expiresAt, sequence int64
	nonceBits           [bollard.NonceBlockSize / 64]uint64 // a bit for each nonce of a block
	serial              uint64                              // of a claimer's latest claim
	ids                 []string                            // the jobs of that claim
	starts              *startLog                           // of a group
}

const dedupEntrySize = 256

func newDedupState() dedupState {
	return dedupState{dedupEntries: map[dedupKey]*dedupEntry{}, byExpiry: newTree(func(a, b *dedupEntry) bool {
		return a.expiresAt < b.expiresAt || a.expiresAt == b.expiresAt && a.sequence < b.sequence
	})}
}

// getDedupEntry returns nil for an entry that is absent or expired.
func (q *jobQueue) getDedupEntry(key dedupKey) *dedupEntry {
	if m := q.dedupEntries[key]; m != nil && m.expiresAt > q.now {
		return m
	}
	return nil
}

func (q *jobQueue) deleteDedupEntry(key dedupKey) {
	if m := q.dedupEntries[key]; m != nil {
		q.byExpiry.Delete(m)
		delete(q.dedupEntries, key)
		q.addUsage(-dedupEntrySize - int64(len(key.id)))
	}
}

func (q *jobQueue) setDedupEntry(key dedupKey, expiresAt int64) *dedupEntry {
	q.deleteDedupEntry(key)
	q.entryCount++
	m := &dedupEntry{key: key, expiresAt: expiresAt, sequence: q.entryCount}
	q.dedupEntries[key] = m
	q.byExpiry.Set(m)
	q.addUsage(dedupEntrySize + int64(len(key.id)))
	return m
}

// refreshDedupEntry returns an entry that lasts for at least NonceTTL, with its nonces preserved.
func (q *jobQueue) refreshDedupEntry(key dedupKey) *dedupEntry {
	old := q.getDedupEntry(key)
	if old != nil && old.expiresAt >= q.now+bollard.NonceTTL.Microseconds() {
		return old
	}
	m := q.setDedupEntry(key, q.now+(bollard.NonceTTL+time.Minute).Microseconds())
	if old != nil {
		m.nonceBits = old.nonceBits
	}
	return m
}

func (q *jobQueue) deleteExpiredEntries() (freed bool) {
	for m, ok := q.byExpiry.Min(); ok && m.expiresAt <= q.now; m, ok = q.byExpiry.Min() {
		q.deleteDedupEntry(m.key)
		freed = true
	}
	return freed
}

func getNonceBit(n bollard.Nonce) (key dedupKey, word, bit uint64) {
	key.block = bollard.Nonce{Source: n.Source, Serial: 1 + n.Serial/bollard.NonceBlockSize}
	return key, n.Serial % bollard.NonceBlockSize / 64, 1 << (n.Serial % 64)
}

func (q *jobQueue) hasNonce(n bollard.Nonce) bool {
	key, word, bit := getNonceBit(n)
	m := q.getDedupEntry(key)
	return m != nil && m.nonceBits[word]&bit != 0
}

func (q *jobQueue) recordNonce(n bollard.Nonce) {
	if n != (bollard.Nonce{}) {
		key, word, bit := getNonceBit(n)
		q.refreshDedupEntry(key).nonceBits[word] |= bit
	}
}

// startLog has the starts that count against a rate limit.
type startLog struct {
	entries    []startLogEntry // oldest first
	startCount int64           // including the starts that have expired
}

type startLogEntry struct{ expiresAt, earlierStartCount int64 }

func (l *startLog) addStarts(count, expiresAt int64) {
	l.entries = append(l.entries, startLogEntry{expiresAt, l.startCount})
	l.startCount += count
}

// getCapacity returns how many more jobs may start in this period, and when that
// number next goes up.
func (l *startLog) getCapacity(maxStarts, now int64) (capacity, risesAt int64) {
	for len(l.entries) > 0 && l.entries[0].expiresAt <= now {
		l.entries = l.entries[1:]
	}
	if len(l.entries) == 0 {
		return maxStarts, 0
	}
	return maxStarts - (l.startCount - l.entries[0].earlierStartCount), l.entries[0].expiresAt
}
