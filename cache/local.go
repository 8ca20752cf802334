package cache

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/maypok86/otter/v2/stats"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache/internal/deepcopy"
	"github.com/bollard-go/bollard/cache/internal/local"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const (
	defaultLocalMaxBytes = 64 << 20
	defaultMaxStaleness  = time.Second
	// heartbeatsPerStaleness leaves three quarters of MaxStaleness for a heartbeat's round trip.
	heartbeatsPerStaleness = 4
)

// Local configures the in-process tier of a Cache. A zero field means its default.
//
// The tier serves reads without a round trip. A Cache reads its own writes immediately. Where the
// server allows client tracking, other writes are visible within about a round trip.
type Local struct {
	// MaxBytes bounds the sum of the keys, tags and encoded sizes of the entries, plus an overhead for
	// each. The default is 64 MiB.
	MaxBytes int64
	// MaxStaleness is how long after a write a read may still return the previous value, even during
	// a network partition. The default is 1 second.
	MaxStaleness time.Duration
	// Shared returns the same value to all callers, which must not modify anything that it refers
	// to. By default each caller gets a separate copy.
	Shared bool
}

// LocalStats describes the in-process tier of one Cache.
type LocalStats struct {
	// HitCount and MissCount count the keys that were read. A miss continues to the store.
	HitCount, MissCount int64
	// EntryCount and Bytes are the current size, with Bytes measured as for [Local].MaxBytes.
	EntryCount, Bytes int64
}

// GetLocalStats returns the statistics of the in-process tier, which are zero without [Options].Local.
func (c *Cache[T]) GetLocalStats() (s LocalStats) {
	if c.local != nil {
		counts := c.local.lookups.Snapshot()
		s.HitCount, s.MissCount = int64(counts.Hits), int64(counts.Misses)
		s.EntryCount, s.Bytes = c.local.tier.GetSize()
	}
	return s
}

// localState is the in-process tier of one Cache.
type localState[T any] struct {
	tier          *local.Tier[localValue[T]]
	needsCopy     bool
	lookups       *stats.Counter
	startTracking func()
}

// localValue holds a decoded value, or the encoded data of one that cannot be copied.
type localValue[T any] struct {
	entryVersion
	decoded   T
	data      string
	isEncoded bool
}

// enableLocal validates o, which may be nil, and adds the tier to c.
func (c *Cache[T]) enableLocal(o *Local) error {
	if o == nil {
		return nil
	}
	maxStaleness, err := validate.DurationOrDefault("Local.MaxStaleness", o.MaxStaleness, defaultMaxStaleness)
	if err != nil {
		return err
	}
	if o.MaxBytes < 0 {
		return errs.Invalidf("Local.MaxBytes is %d; it must not be negative", o.MaxBytes)
	}
	tier := local.New[localValue[T]](cmp.Or(o.MaxBytes, defaultLocalMaxBytes), maxStaleness)
	c.store = invalidatingStore{c.store, tier}
	c.local = &localState[T]{tier: tier, needsCopy: !o.Shared && !deepcopy.IsFlat[T](), lookups: stats.NewCounter()}
	c.local.startTracking = sync.OnceFunc(func() {
		stop := c.store.TrackValues(bollard.TrackRequest{
			Kind: bollard.KindCache, Name: c.name, HeartbeatInterval: maxStaleness / heartbeatsPerStaleness, Listener: tier,
		})
		// A Cache has no Close, and the store refers only to its tier.
		runtime.AddCleanup(c, func(stop func()) { stop() }, stop)
	})
	return nil
}

// getLocal returns the value of key in the in-process tier, and its version. The version is nil
// if the store must be read.
func (c *Cache[T]) getLocal(ctx context.Context, key string) (value T, _ *entryVersion) {
	l := c.local
	if l == nil || ctx.Err() != nil {
		return value, nil
	}
	v := l.tier.Get(key)
	isHit := v != nil
	switch {
	case !isHit:
	case v.isEncoded:
		var err error
		value, err = codec.Decode[T](c.codec, v.data)
		isHit = err == nil
	case l.needsCopy:
		value, isHit = deepcopy.Copy(v.decoded)
	default:
		value = v.decoded
	}
	if !isHit {
		l.lookups.RecordMisses(1)
		c.reportEvent(ctx, bollard.CacheLocalMiss)
		return *new(T), nil
	}
	l.lookups.RecordHits(1)
	c.reportEvent(ctx, bollard.CacheLocalHit)
	return value, &v.entryVersion
}

// startFill must precede each read whose result is passed to putLocal.
func (c *Cache[T]) startFill() (fill local.Fill) {
	if c.local != nil {
		c.local.startTracking()
		fill = c.local.tier.StartFill()
	}
	return fill
}

// putLocal adds value, which was decoded from read, to the in-process tier.
func (c *Cache[T]) putLocal(key string, read *entryRead, value T) {
	if c.local == nil || read.Tracking == nil {
		return
	}
	v := localValue[T]{entryVersion: read.getVersion(), decoded: value}
	if c.local.needsCopy {
		var isCopied bool
		if v.decoded, isCopied = deepcopy.Copy(value); !isCopied {
			v = localValue[T]{entryVersion: v.entryVersion, data: read.Data, isEncoded: true}
		}
	}
	c.local.tier.Put(read.fill, c.newKey(key), &read.Value, v)
}

func (c *Cache[T]) reportEvent(ctx context.Context, eventType bollard.CacheEventType) {
	c.store.ReportCacheEvent(ctx, bollard.CacheEvent{Name: c.name, Type: eventType})
}

// invalidatingStore reports a Cache's own writes to its tier before they return. That includes a
// write that fails, since it may have been applied.
type invalidatingStore struct {
	bollard.Store
	listener bollard.ValueListener
}

func (s invalidatingStore) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	defer s.invalidateKey(r.Key)
	return s.Store.ValuePut(ctx, r)
}

func (s invalidatingStore) ValueDelete(ctx context.Context, r bollard.ValueDeleteRequest) ([]bollard.Outcome[bool], error) {
	outcomes, err := s.Store.ValueDelete(ctx, r)
	for _, target := range r.Targets {
		s.invalidateKey(target.Key)
	}
	return outcomes, err
}

func (s invalidatingStore) ValueInvalidate(ctx context.Context, r bollard.ValueInvalidateRequest) error {
	err := s.Store.ValueInvalidate(ctx, r)
	for _, tag := range r.Tags {
		s.listener.InvalidateTag(tag, bollard.AllPartitions)
	}
	return err
}

func (s invalidatingStore) invalidateKey(key bollard.Key) {
	if key.Scope == "" { // a refresh lock has a Scope
		s.listener.InvalidateValue(key.ID)
	}
}
