package otel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
)

type instruments struct {
	duration, queueWait, queueRun metric.Float64Histogram

	errors, retries, fallbacks, cachedDenials, prefetchHits, decisions, lookups, breakerChanges metric.Int64Counter
	localLookups, refreshes                                                                     metric.Int64Counter

	breakerState, queueJobs, queuePaused              metric.Int64ObservableGauge
	poolSize, poolInUse, poolConnections, poolWaiting metric.Int64ObservableGauge

	poolShed metric.Int64ObservableCounter

	messaging messagingInstruments
}

// The SDK's default buckets are for milliseconds, and these are seconds.
var (
	operationBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
	jobBuckets       = []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}
)

func newInstruments(m metric.Meter) (instruments, error) {
	messaging, createErr := newMessagingInstruments(m)
	newHistogram := func(name, description string, buckets []float64) metric.Float64Histogram {
		i, err := m.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(buckets...))
		createErr = errors.Join(createErr, err)
		return i
	}
	newCounter := func(name, unit, description string) metric.Int64Counter {
		i, err := m.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		createErr = errors.Join(createErr, err)
		return i
	}
	newGauge := func(name, unit, description string) metric.Int64ObservableGauge {
		i, err := m.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		createErr = errors.Join(createErr, err)
		return i
	}
	poolShed, shedErr := m.Int64ObservableCounter("bollard.pool.shed", metric.WithUnit("{call}"), metric.WithDescription("Calls that the engine shed."))
	all := instruments{
		poolShed:        poolShed,
		poolSize:        newGauge("bollard.pool.size", "{request}", "Maximum number of round trips in flight to a primary."),
		poolInUse:       newGauge("bollard.pool.in_use", "{request}", "Round trips in flight to a primary."),
		poolConnections: newGauge("bollard.pool.connections", "{connection}", "Open connections to a primary."),
		poolWaiting:     newGauge("bollard.pool.waiting", "{call}", "Calls that are waiting for a connection."),
		messaging:       messaging,
		duration:        newHistogram("bollard.operation.duration", "Time that a store operation took, with its retries.", operationBuckets),
		errors:          newCounter("bollard.operation.errors", "{operation}", "Operations that failed, even if a fallback answered."),
		retries:         newCounter("bollard.operation.retries", "{attempt}", "Attempts after the first."),
		fallbacks:       newCounter("bollard.fallbacks", "{operation}", "Operations that a fallback answered."),
		prefetchHits:    newCounter("bollard.prefetch.hits", "{operation}", "Limiter calls that prefetched tokens paid for."),
		cachedDenials:   newCounter("bollard.deny_cache.hits", "{operation}", "Operations that the deny cache answered."),
		decisions:       newCounter("bollard.limiter.decisions", "{decision}", "Checks that a limiter allowed or denied."),
		lookups:         newCounter("bollard.cache.lookups", "{key}", "Cache reads that hit or missed."),
		localLookups:    newCounter("bollard.cache.local.lookups", "{key}", "Reads that hit or missed a cache's in-process tier."),
		refreshes:       newCounter("bollard.cache.refreshes", "{key}", "Background refreshes that succeeded or failed."),
		breakerChanges:  newCounter("bollard.breaker.changes", "{change}", "Changes of a breaker's state."),
		breakerState:    newGauge("bollard.breaker.state", "{state}", "A primary's breaker: 0 closed, 1 half-open, 2 open."),
		queueJobs:       newGauge("bollard.queue.jobs", "{job}", "Jobs in a queue, by state."),
		queuePaused:     newGauge("bollard.queue.paused", "{state}", "1 if a queue is paused, and otherwise 0."),
		queueWait:       newHistogram("bollard.queue.wait", "Time that a job was ready before a worker claimed it.", jobBuckets),
		queueRun:        newHistogram("bollard.queue.run.duration", "Time that a job's handler took.", jobBuckets),
	}
	return all, errors.Join(createErr, shedErr)
}

// collectGauges never returns an error, because a reader would then export no metrics during the
// outage that they describe.
func (t *Telemetry) collectGauges(ctx context.Context, o metric.Observer) error {
	t.collectBreakers(o)
	t.collectPools(o)
	t.collectDepths(ctx, o)
	return nil
}
