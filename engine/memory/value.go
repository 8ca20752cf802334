package memory

import (
	"cmp"
	"context"
	"strings"

	"github.com/bollard-go/bollard"
)

// valueState holds the values, their tags and their indexes. A value's shard is locked before the
// shard of its index or of a tag, and at most one of those is locked at a time.
type valueState struct {
	store *Store
	// Cache entries have a separate table, because only they may be evicted.
	cacheEntries, otherValues *table[valueRecord]
	tags                      *table[*valueTag]
	indexes                   *table[valueIndex]
	trackers                  valueTrackers
}

type valueRecord struct {
	bollard.Value
	tokenHash  string
	tags       []*valueTag
	lastUsedAt int64 // when it was last read or written
}

func (vs *valueState) init(s *Store) {
	vs.store, vs.cacheEntries, vs.otherValues = s, newTable[valueRecord](s), newTable[valueRecord](s)
	vs.tags, vs.indexes = newTable[*valueTag](s), newTable[valueIndex](s)
}

func (vs *valueState) getTable(kind bollard.Kind) *table[valueRecord] {
	if kind == bollard.KindCache {
		return vs.cacheEntries
	}
	return vs.otherValues
}

// lockedValue gives access to one key while its shard is locked.
type lockedValue struct {
	*valueState
	sh    *shard[valueRecord]
	hash  uint64
	entry *entry[valueRecord] // nil unless the value is live
	now   int64
}

// lockValue locks the shard of key, and removes its value if that is not live. The caller must
// unlock the shard.
func (vs *valueState) lockValue(key *bollard.Key) lockedValue {
	t := vs.getTable(key.Kind)
	locked := lockedValue{valueState: vs, hash: t.hashKey(key)}
	locked.sh = t.getShard(locked.hash)
	locked.sh.Lock()
	locked.entry, locked.now = locked.sh.find(locked.hash, key), vs.store.clock.now()
	if e := locked.entry; e != nil && (e.expiresAt != 0 && e.expiresAt <= locked.now || !e.value.hasValidTags() || !vs.isIndexed(key)) {
		locked.remove()
	}
	return locked
}

func (locked *lockedValue) remove() {
	e := locked.entry
	locked.entry = nil
	locked.sh.remove(e)
	locked.releaseTags(e.value.tags, e.value.Deadline, locked.now)
	locked.removeFromIndex(&e.key)
	locked.trackers.reportValueChange(&e.key)
	if e.value.Pending {
		locked.publishChange(&e.key)
	}
}

func (vs *valueState) publishChange(key *bollard.Key) {
	vs.store.hub.Notify(topic{key.Kind, key.Name}, key.ID)
}

// restartIdleTimeout sets the value's expiry to its idle timeout from now, or to its deadline if
// that is earlier.
func (locked *lockedValue) restartIdleTimeout() {
	v := &locked.entry.value
	if v.Expires = v.Deadline; v.Idle > 0 {
		v.Expires = min(v.Deadline, locked.now/1000+v.Idle.Milliseconds())
	}
	locked.sh.setExpiry(locked.entry, v.Expires*1000, locked.now)
}

// ValueGet implements [bollard.ValueStore].
func (s *Store) ValueGet(ctx context.Context, r bollard.ValueGetRequest) (bollard.Value, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.Value{}, err
	}
	locked := s.values.lockValue(&r.Key)
	defer locked.sh.Unlock()
	if locked.entry == nil {
		s.values.removeFromIndex(&r.Key)
		return bollard.Value{}, nil
	}
	rec := &locked.entry.value
	if r.TokenHash != "" && r.TokenHash != rec.tokenHash {
		return bollard.Value{}, nil
	}
	if rec.lastUsedAt = locked.now; r.Touch && rec.Deadline != 0 {
		rec.Idle = cmp.Or(r.Idle, rec.Idle)
		locked.restartIdleTimeout()
	}
	v := rec.Value
	if r.NoData {
		v.Data = ""
	}
	if r.Tracked {
		v.Tracking = rec.newTrackingInfo(locked.now)
	}
	return v, nil
}

// ValueGetMany implements [bollard.ValueStore].
func (s *Store) ValueGetMany(ctx context.Context, r bollard.ValueGetManyRequest) ([]bollard.Outcome[bollard.Value], error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	outcomes := make([]bollard.Outcome[bollard.Value], len(r.Keys))
	for i, key := range r.Keys {
		outcomes[i].Value, outcomes[i].Err = s.ValueGet(ctx, bollard.ValueGetRequest{Key: key, Tracked: r.Tracked})
	}
	return outcomes, nil
}

// ValuePut implements [bollard.ValueStore].
func (s *Store) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	r.Data = strings.Clone(r.Data) // a substring would retain its whole backing array
	var requiredBytes int64
	stored, err := retryAfterEviction(ctx, s, func() (stored, done bool) {
		stored, requiredBytes = s.values.put(&r)
		// A value that exceeds the whole budget must not evict anything.
		return stored, requiredBytes == 0 || requiredBytes > s.budget.maxBytes
	})
	if requiredBytes > 0 {
		return false, errFull
	}
	return stored, err
}

// put writes a value. If the budget is insufficient, it changes nothing and returns the size of
// the value in requiredBytes.
func (vs *valueState) put(r *bollard.ValuePutRequest) (stored bool, requiredBytes int64) {
	locked := vs.lockValue(&r.Key)
	defer locked.sh.Unlock()
	var old valueRecord
	var oldSize int64
	if locked.entry != nil {
		old, oldSize = locked.entry.value, locked.entry.size
	}
	v := bollard.Value{Version: r.Version, Data: r.Data, Pending: r.Pending, Idle: r.Idle, Created: cmp.Or(r.Created, locked.now/1000)}
	if r.KeepTimes {
		v.Idle, v.Created, v.Expires, v.Deadline = old.Idle, old.Created, old.Expires, old.Deadline
	} else if v.Deadline = r.Deadline; v.Deadline == 0 && r.Lifetime > 0 {
		v.Deadline = locked.now/1000 + r.Lifetime.Milliseconds()
	}
	if r.Conditional && old.Version != r.IfVersion || v.Deadline != 0 && v.Deadline <= locked.now/1000 {
		return false, 0
	}

	payloadSize := int64(len(r.Data) + len(r.TokenHash) + 8*len(r.Tags))
	size := locked.sh.getBaseSize(&r.Key) + payloadSize + vs.getTagsSize(r)
	if locked.entry == nil {
		size += vs.getIndexingSize(&r.Key)
	}
	if !r.IsRenewal() {
		if !vs.store.budget.reserve(size - oldSize) {
			return false, size
		}
		defer vs.store.budget.release(size - oldSize)
	}

	// Invalidate does not lock values. Checking the old tags after retaining the new ones guarantees
	// that a concurrent Invalidate applies to either the old value or the new one.
	tags := vs.retainTags(r, v.Deadline, locked.now)
	if r.Conditional && !old.hasValidTags() {
		vs.releaseTags(tags, v.Deadline, locked.now)
		return false, 0
	}
	vs.releaseTags(old.tags, old.Deadline, locked.now)
	if locked.entry == nil {
		locked.entry = locked.sh.add(locked.hash, &r.Key)
	}
	locked.entry.value = valueRecord{Value: v, tokenHash: r.TokenHash, tags: tags, lastUsedAt: locked.now}
	locked.sh.resize(locked.entry, payloadSize)
	if !r.KeepTimes {
		locked.restartIdleTimeout()
		vs.addToIndex(&r.Key, v.Deadline, locked.now)
	}
	vs.trackers.reportValueChange(&r.Key)
	if old.Pending && old.Version != r.Version {
		vs.publishChange(&r.Key)
	}
	return true, 0
}

// ValueDelete implements [bollard.ValueStore].
func (s *Store) ValueDelete(ctx context.Context, r bollard.ValueDeleteRequest) ([]bollard.Outcome[bool], error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	outcomes := make([]bollard.Outcome[bool], len(r.Targets))
	for i := range r.Targets {
		outcomes[i].Value = s.values.delete(&r.Targets[i])
	}
	return outcomes, nil
}

func (vs *valueState) delete(t *bollard.ValueTarget) bool {
	if t.Key.ID == "" {
		return vs.deleteIndex(t.Key)
	}
	locked := vs.lockValue(&t.Key)
	defer locked.sh.Unlock()
	if locked.entry == nil {
		vs.removeFromIndex(&t.Key)
		return false
	}
	rec := &locked.entry.value
	if t.TokenHash != "" && t.TokenHash != rec.tokenHash || t.IfVersion != 0 && t.IfVersion != rec.Version {
		return false
	}
	locked.remove()
	return !rec.Pending
}
