package queue

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
)

// metricRecorder counts the attempts that finish between two heartbeats.
type metricRecorder struct {
	runningCount atomic.Int64

	mu     sync.Mutex // guards recent
	recent metricCounts
}

func (m *metricRecorder) recordAttempt(failed bool, duration time.Duration) {
	increment := metricCounts{Processed: 1, Duration: duration}
	if failed {
		increment.Failed = 1
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent = m.recent.add(increment)
}

func (m *metricRecorder) drainCounts() (recent metricCounts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	recent, m.recent = m.recent, metricCounts{}
	return recent
}

// metricTotals has a worker's totals per time bucket. The store receives totals, not
// increments, so a lost or duplicated heartbeat does not change the counts.
type metricTotals struct {
	clockOffset    time.Duration // the store's clock minus the local clock
	byBucket       map[timeBucket]metricCounts
	pendingBuckets []timeBucket // changed since the last successful heartbeat
}

func (t *metricTotals) add(counts metricCounts) {
	if counts == (metricCounts{}) {
		return
	}
	if t.byBucket == nil {
		t.byBucket = map[timeBucket]metricCounts{}
	}
	for period := range periods {
		bucket := newTimeBucket(period, time.Now().Add(t.clockOffset))
		if t.byBucket[bucket] = t.byBucket[bucket].add(counts); !slices.Contains(t.pendingBuckets, bucket) {
			t.pendingBuckets = append(t.pendingBuckets, bucket)
		}
	}
}

func (t *metricTotals) getPendingEntries(queueName string) (entries []bollard.WorkerEntry) {
	for _, bucket := range t.pendingBuckets {
		period := periods[bucket.period]
		entries = append(entries, bollard.WorkerEntry{
			Key: bucket.getKey(queueName), Data: encodeReport(t.byBucket[bucket]), TTL: time.Duration(period.retainedCount) * period.length,
		})
	}
	return entries
}

// markStored records that the store accepted the pending entries at storeTime. The previous
// bucket is retained, in case a clock moves backward.
func (t *metricTotals) markStored(storeTime time.Time) {
	t.clockOffset, t.pendingBuckets = time.Until(storeTime), nil
	maps.DeleteFunc(t.byBucket, func(bucket timeBucket, _ metricCounts) bool {
		return storeTime.Sub(time.Unix(bucket.start, 0)) > 2*periods[bucket.period].length
	})
}
