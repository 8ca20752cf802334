package memory

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/bollard-go/bollard"
)

// valueTag is shared by the values that have the tag. They are live until it is invalidated.
type valueTag struct {
	key           bollard.Key
	isInvalidated atomic.Bool

	// The lock of the tag's shard guards these fields. A value that expires does not decrement
	// valueCount, so that is an upper bound. persistentCount counts the values without a deadline.
	valueCount, persistentCount int
	deadline                    int64 // the latest deadline of its values
}

func getTagSize(name string) int64 { return int64(unsafe.Sizeof(valueTag{})) + int64(len(name)) }

func (rec *valueRecord) hasValidTags() bool {
	return !slices.ContainsFunc(rec.tags, func(t *valueTag) bool { return t.isInvalidated.Load() })
}

// getTagsSize returns the maximum number of bytes that the tags of r can add.
func (vs *valueState) getTagsSize(r *bollard.ValuePutRequest) (size int64) {
	for _, name := range r.Tags {
		size += vs.tags.shards[0].getBaseSize(&bollard.Key{ID: name}) + getTagSize(name)
	}
	return size
}

// retainTags returns the tags of r, and keeps them until deadline.
func (vs *valueState) retainTags(r *bollard.ValuePutRequest, deadline, now int64) []*valueTag {
	tags := make([]*valueTag, len(r.Tags))
	for i, name := range r.Tags {
		key := bollard.Key{Kind: r.Key.Kind, Name: r.Key.Name, ID: name}
		vs.tags.withEntry(key, func(sh *shard[*valueTag], hash uint64, e *entry[*valueTag]) {
			if e == nil {
				key.ID = strings.Clone(name)
				e = sh.add(hash, &key)
				e.value = &valueTag{key: key}
				sh.resize(e, getTagSize(name))
			}
			tags[i] = e.value
			updateTagCount(sh, e, 1, deadline, now)
		})
	}
	return tags
}

// releaseTags undoes retainTags.
func (vs *valueState) releaseTags(tags []*valueTag, deadline, now int64) {
	for _, t := range tags {
		vs.tags.withEntry(t.key, func(sh *shard[*valueTag], _ uint64, e *entry[*valueTag]) {
			if e != nil && e.value == t {
				updateTagCount(sh, e, -1, deadline, now)
			}
		})
	}
}

func updateTagCount(sh *shard[*valueTag], e *entry[*valueTag], delta int, deadline, now int64) {
	t := e.value
	if t.valueCount, t.deadline = t.valueCount+delta, max(t.deadline, deadline); deadline == 0 {
		t.persistentCount += delta
	}
	switch {
	case t.valueCount == 0:
		sh.remove(e)
	case t.persistentCount > 0:
		sh.setExpiry(e, 0, now)
	default:
		sh.setExpiry(e, t.deadline*1000, now)
	}
}

func (vs *valueState) invalidateTag(key bollard.Key) {
	vs.tags.withEntry(key, func(sh *shard[*valueTag], _ uint64, e *entry[*valueTag]) {
		if e != nil {
			e.value.isInvalidated.Store(true)
			sh.remove(e)
		}
	})
	vs.trackers.reportTagChange(&key)
}

// ValueInvalidate implements [bollard.ValueStore].
func (s *Store) ValueInvalidate(ctx context.Context, r bollard.ValueInvalidateRequest) error {
	if err := s.checkAvailable(ctx); err != nil {
		return err
	}
	for _, name := range r.Tags {
		s.values.invalidateTag(bollard.Key{Kind: r.Kind, Name: r.Name, ID: name})
	}
	return nil
}
