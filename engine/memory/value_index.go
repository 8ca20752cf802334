package memory

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// valueIndex lists the values of one scope.
type valueIndex struct {
	deadlines map[string]int64 // by ID
	size      int64
	pruneAt   int // the member count at which expired members are removed
}

func getIndexMemberSize(id string) int64 { return 64 + int64(len(id)) }

// withIndex calls f with the index of key, unless key has no scope.
func (vs *valueState) withIndex(key *bollard.Key, f func(sh *shard[valueIndex], hash uint64, e *entry[valueIndex])) {
	if key.Scope != "" {
		vs.indexes.withEntry(bollard.Key{Kind: key.Kind, Name: key.Name, Scope: key.Scope}, f)
	}
}

// getIndexingSize returns the maximum number of bytes that indexing key can add.
func (vs *valueState) getIndexingSize(key *bollard.Key) int64 {
	if key.Scope == "" {
		return 0
	}
	return vs.indexes.shards[0].getBaseSize(key) + getIndexMemberSize(key.ID)
}

func (vs *valueState) isIndexed(key *bollard.Key) bool {
	isMember := key.Scope == ""
	vs.withIndex(key, func(_ *shard[valueIndex], _ uint64, e *entry[valueIndex]) {
		isMember = e != nil && e.value.deadlines[key.ID] != 0
	})
	return isMember
}

func (vs *valueState) addToIndex(key *bollard.Key, deadline, now int64) {
	vs.withIndex(key, func(sh *shard[valueIndex], hash uint64, e *entry[valueIndex]) {
		if e == nil {
			e = sh.add(hash, &bollard.Key{Kind: key.Kind, Name: key.Name, Scope: key.Scope})
			e.value.deadlines = map[string]int64{}
		}
		index := &e.value
		if len(index.deadlines) >= index.pruneAt {
			for id, deadline := range index.deadlines {
				if deadline <= now/1000 {
					index.removeMember(id)
				}
			}
			index.pruneAt = 2 * len(index.deadlines)
		}
		index.removeMember(key.ID)
		index.deadlines[strings.Clone(key.ID)] = deadline
		index.size += getIndexMemberSize(key.ID)
		sh.resize(e, index.size)
		sh.setExpiry(e, max(e.expiresAt, deadline*1000), now)
	})
}

func (index *valueIndex) removeMember(id string) {
	if _, isMember := index.deadlines[id]; isMember {
		delete(index.deadlines, id)
		index.size -= getIndexMemberSize(id)
	}
}

func (vs *valueState) removeFromIndex(key *bollard.Key) {
	vs.withIndex(key, func(sh *shard[valueIndex], _ uint64, e *entry[valueIndex]) {
		if e == nil {
			return
		}
		if e.value.removeMember(key.ID); len(e.value.deadlines) == 0 {
			sh.remove(e)
		} else {
			sh.resize(e, e.value.size)
		}
	})
}

func (vs *valueState) deleteIndex(key bollard.Key) (existed bool) {
	vs.withIndex(&key, func(sh *shard[valueIndex], _ uint64, e *entry[valueIndex]) {
		if existed = e != nil; existed {
			sh.remove(e)
		}
	})
	return existed
}

// ValueList implements [bollard.ValueStore].
func (s *Store) ValueList(ctx context.Context, r bollard.ValueListRequest) (page bollard.Page, _ error) {
	if err := s.checkAvailable(ctx); err != nil {
		return page, err
	}
	s.values.withIndex(&r.Key, func(_ *shard[valueIndex], _ uint64, e *entry[valueIndex]) {
		if e != nil {
			page.IDs = slices.Collect(maps.Keys(e.value.deadlines))
		}
	})
	return page, nil
}

// Scan implements [bollard.ValueStore]. A page is one or more shards.
func (s *Store) Scan(ctx context.Context, r bollard.ScanRequest) (page bollard.Page, err error) {
	const sizeLimit = 1000
	if err := s.checkAvailable(ctx); err != nil {
		return page, err
	}
	var next uint64
	if r.Cursor != "" {
		if next, err = strconv.ParseUint(r.Cursor, 10, 8); err != nil {
			return page, errs.Invalidf("the cursor is not from Scan")
		}
	}
	for ; next < shardCount && len(page.IDs) < sizeLimit; next++ {
		s.values.getTable(r.Kind).shards[next].forEachEntry(0, func(e *entry[valueRecord]) bool {
			if k := &e.key; k.Kind == r.Kind && k.Name == r.Name && k.Scope == "" && strings.HasPrefix(k.ID, r.Prefix) {
				page.IDs = append(page.IDs, strings.Clone(k.ID))
			}
			return true
		})
	}
	if next < shardCount {
		page.Cursor = strconv.FormatUint(next, 10)
	}
	return page, nil
}
