package memory

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// valueTrackers holds the subscriptions of TrackValues. A change is reported before its call
// returns, so no heartbeat is needed.
type valueTrackers struct {
	count atomic.Int64 // lets a write skip the lock when nothing is tracked

	mu      sync.RWMutex // guards byTopic
	byTopic map[topic][]*bollard.TrackRequest
}

// TrackValues implements [bollard.TrackingStore].
func (s *Store) TrackValues(r bollard.TrackRequest) (stop func()) {
	t, name := &s.values.trackers, topic{r.Kind, r.Name}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byTopic == nil {
		t.byTopic = map[topic][]*bollard.TrackRequest{}
	}
	t.byTopic[name] = append(t.byTopic[name], &r)
	t.count.Add(1)
	s.resetListener(r.Listener)
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.count.Add(-1)
		t.byTopic[name] = slices.DeleteFunc(t.byTopic[name], func(other *bollard.TrackRequest) bool { return other == &r })
		if len(t.byTopic[name]) == 0 {
			delete(t.byTopic, name)
		}
	})
}

// ReportCacheEvent implements [bollard.TrackingStore].
func (*Store) ReportCacheEvent(context.Context, bollard.CacheEvent) {}

// resetListener starts a new confirmation without an end, unless the store is unavailable.
func (s *Store) resetListener(l bollard.ValueListener) {
	if l.Reset(bollard.AllPartitions); s.fault.Load() == nil {
		l.Confirm(bollard.AllPartitions, time.Now().Add(validate.MaxDuration))
	}
}

// resetListeners is called after the store's availability has changed.
func (s *Store) resetListeners() {
	t := &s.values.trackers
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, requests := range t.byTopic {
		for _, r := range requests {
			s.resetListener(r.Listener)
		}
	}
}

// forEachListener calls f for the listeners of the kind and name of key, unless key has a Scope.
func (t *valueTrackers) forEachListener(key *bollard.Key, f func(bollard.ValueListener)) {
	if t.count.Load() == 0 || key.Scope != "" {
		return
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, r := range t.byTopic[topic{key.Kind, key.Name}] {
		f(r.Listener)
	}
}

func (t *valueTrackers) reportValueChange(key *bollard.Key) {
	t.forEachListener(key, func(l bollard.ValueListener) { l.InvalidateValue(key.ID) })
}

func (t *valueTrackers) reportTagChange(tag *bollard.Key) {
	t.forEachListener(tag, func(l bollard.ValueListener) { l.InvalidateTag(tag.ID, bollard.AllPartitions) })
}

func (rec *valueRecord) newTrackingInfo(now int64) *bollard.TrackingInfo {
	info := &bollard.TrackingInfo{ReadAt: now / 1000}
	for _, tag := range rec.tags {
		info.Tags = append(info.Tags, tag.key.ID)
	}
	return info
}
