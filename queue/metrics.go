package queue

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// Period is the interval that a [Metric] covers. Days are in UTC.
type Period string

// The periods.
const (
	// Hourly metrics are kept for 7 days.
	Hourly Period = "hour"
	// Daily metrics are kept for 90 days.
	Daily Period = "day"
)

var periods = map[Period]struct {
	length        time.Duration
	retainedCount int
}{Hourly: {time.Hour, 7 * 24}, Daily: {24 * time.Hour, 90}}

// Metric is what one worker did for the queue in one period.
type Metric struct {
	Worker string
	Start  time.Time
	// Processed counts the attempts that finished, and Failed those of them that failed.
	// One that a shutdown or a cancellation interrupted is in neither.
	Processed, Failed int64
	// Duration is the total run time of their handlers.
	Duration time.Duration
}

// Metrics returns the metrics of the last n periods, the current one included,
// oldest first and then by worker. A worker stores its own with each heartbeat, under
// the period of that heartbeat.
func (q *Queue[T]) Metrics(ctx context.Context, p Period, n int) ([]Metric, error) {
	const op = "queue.Metrics"
	period, known := periods[p]
	if !known {
		return nil, q.wrapError(op, "", errs.Invalidf("the period is %.40q; it must be Hourly or Daily", p))
	}
	if n < 1 || n > period.retainedCount {
		return nil, q.wrapError(op, "", errs.Invalidf("n is %d; it must be from 1 to %d, the number of periods retained", n, period.retainedCount))
	}
	clock, err := q.store.WorkerList(ctx, bollard.WorkerListRequest{Keys: q.getWorkerKeys()[:1]})
	if err != nil {
		return nil, q.wrapError(op, "", err)
	}
	buckets, keys := make([]timeBucket, n), make([]bollard.Key, n)
	for i := range buckets {
		buckets[i] = newTimeBucket(p, clock.Now.Add(time.Duration(i+1-n)*period.length))
		keys[i] = buckets[i].getKey(q.key.Name)
	}
	reply, err := q.store.WorkerList(ctx, bollard.WorkerListRequest{Keys: keys})
	if err != nil {
		return nil, q.wrapError(op, "", err)
	}
	var metrics []Metric
	for i, reports := range reply.Reports {
		for _, worker := range slices.Sorted(maps.Keys(reports)) {
			var counts metricCounts
			if err := decodeReport(reports[worker], &counts); err != nil {
				return nil, q.wrapError(op, worker, err)
			}
			metrics = append(metrics, Metric{worker, time.Unix(buckets[i].start, 0).UTC(), counts.Processed, counts.Failed, counts.Duration})
		}
	}
	return metrics, nil
}

// timeBucket is one hour or one day.
type timeBucket struct {
	period Period
	start  int64 // in Unix seconds
}

func newTimeBucket(p Period, t time.Time) timeBucket {
	return timeBucket{p, t.Truncate(periods[p].length).Unix()}
}

func (s timeBucket) getKey(queue string) bollard.Key {
	return bollard.Key{Kind: bollard.KindWorkerMetrics, Name: queue, Scope: string(s.period), ID: strconv.FormatInt(s.start, 10)}
}

// metricCounts is a worker's report under KindWorkerMetrics.
type metricCounts struct {
	Processed int64         `json:"processed"`
	Failed    int64         `json:"failed"`
	Duration  time.Duration `json:"duration"`
}

func (t metricCounts) add(other metricCounts) metricCounts {
	return metricCounts{t.Processed + other.Processed, t.Failed + other.Failed, t.Duration + other.Duration}
}
