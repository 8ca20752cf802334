package otel

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/policy"
)

const (
	nameKey    attribute.Key = "bollard.name"
	outcomeKey attribute.Key = "bollard.outcome"
	stateKey   attribute.Key = "bollard.state"
)

// errorClasses lists each error before the more general errors that it also matches.
var errorClasses = []struct {
	err  error
	name string
}{
	{bollard.ErrOutcomeUnknown, "outcome_unknown"},
	{policy.ErrBreakerOpen, "breaker_open"},
	{bollard.ErrFull, "full"},
	{bollard.ErrShed, "shed"},
	{bollard.ErrUnavailable, "unavailable"},
	{bollard.ErrCorrupt, "corrupt"},
	{bollard.ErrInvalid, "invalid"},
	{bollard.ErrClosed, "closed"},
}

// classifyError returns the error.type of a store's error. The error text is never reported,
// because a server's error reply can quote a key.
func classifyError(err error) string {
	for _, class := range errorClasses {
		if errors.Is(err, class.err) {
			return class.name
		}
	}
	return "other"
}

// backgroundOperations are those that workers and schedules repeat continuously. They get a span
// only inside an existing trace; otherwise every poll would start a trace.
var backgroundOperations = map[string]bool{"JobClaim": true, "JobExtend": true, "JobSettle": true, "QueueSchedule": true, "WorkerPut": true}

// Observer returns the hooks for one wrapper's policy.Config.
func (t *Telemetry) Observer() policy.Observer {
	return policy.Observer{Start: t.handleStart, Done: t.handleDone, BreakerChanged: t.handleBreakerChange, CacheEvent: t.handleCacheEvent}
}

func (t *Telemetry) handleStart(ctx context.Context, op policy.Operation) context.Context {
	if backgroundOperations[op.Name] && !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	l := t.getLabels(series{operation: op.Name, kind: op.Kind, feature: op.Feature})
	ctx, _ = t.tracer.Start(ctx, l.spanName, l.span...)
	return ctx
}

func (t *Telemetry) handleDone(ctx context.Context, e policy.Event) {
	s := series{operation: e.Name, kind: e.Kind, feature: e.Feature, outcome: e.Outcome}
	if e.Outcome == policy.OutcomeError || e.Fallback {
		s.errorType = classifyError(e.Err)
	}
	l := t.getLabels(s)
	t.duration.Record(ctx, e.Duration.Seconds(), l.record...)
	if s.errorType != "" {
		t.errors.Add(ctx, 1, l.add...)
	}
	if e.Attempts > 1 {
		t.retries.Add(ctx, int64(e.Attempts-1), l.add...)
	}
	if e.Fallback {
		t.fallbacks.Add(ctx, 1, l.add...)
	}
	if e.Prefetched {
		t.prefetchHits.Add(ctx, 1, l.add...)
	}
	if e.Cached {
		t.cachedDenials.Add(ctx, 1, l.add...)
	}
	switch e.Kind {
	case bollard.KindLimit:
		t.countItems(ctx, t.decisions, &e, policy.OutcomeAllowed, policy.OutcomeDenied)
	case bollard.KindCache:
		t.countItems(ctx, t.lookups, &e, policy.OutcomeHit, policy.OutcomeMiss)
	case bollard.KindQueue:
		t.recordMessagingOperation(ctx, &e, s)
	}

	span := trace.SpanFromContext(ctx)
	if span.IsRecording() {
		if e.Name == "JobAddMany" {
			span.SetAttributes(semconv.MessagingBatchMessageCount(e.Items))
		}
		if e.Outcome == policy.OutcomeDenied {
			span.SetAttributes(newUTF8Attribute(nameKey, e.Feature)) // for AllowAll, it may differ from the name at Start
		}
		span.SetAttributes(outcomeKey.String(e.Outcome.String()), attribute.Int("bollard.items", e.Items),
			attribute.Int("bollard.attempts", e.Attempts), attribute.Bool("bollard.cached", e.Cached), attribute.Bool("bollard.fallback", e.Fallback))
		if s.errorType != "" {
			span.SetAttributes(semconv.ErrorTypeKey.String(s.errorType))
			span.SetStatus(codes.Error, s.errorType)
		}
	}
	span.End()
}

// countItems adds to c the number of items of e with each of outcomes.
func (t *Telemetry) countItems(ctx context.Context, c metric.Int64Counter, e *policy.Event, outcomes ...policy.Outcome) {
	for _, outcome := range outcomes {
		if n := e.Tally[outcome]; n > 0 {
			c.Add(ctx, int64(n), t.getLabels(series{feature: e.Feature, outcome: outcome}).add...)
		}
	}
}

// series identifies a time series. operation and kind are zero for per-item counters.
type series struct {
	operation, feature, errorType string
	kind                          bollard.Kind
	outcome                       policy.Outcome
}

// labels holds the attributes of a series as SDK options, which are expensive to construct.
type labels struct {
	spanName  string
	span      []trace.SpanStartOption
	record    []metric.RecordOption
	add       []metric.AddOption
	messaging attribute.Set // for the messaging metrics; empty unless the operation is in messagingOperations
}

type labelCache struct {
	mu       sync.RWMutex // guards bySeries
	bySeries map[series]*labels
}

// maxSeries bounds labelCache in a program that creates an unbounded number of feature names.
const maxSeries = 4096

func (t *Telemetry) getLabels(s series) *labels {
	c := &t.labels
	c.mu.RLock()
	l := c.bySeries[s]
	c.mu.RUnlock()
	if l != nil {
		return l
	}
	l = t.newLabels(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySeries == nil || len(c.bySeries) >= maxSeries {
		c.bySeries = map[series]*labels{}
	}
	c.bySeries[s] = l
	return l
}

func (t *Telemetry) newLabels(s series) *labels {
	omitEmpty := func(all ...attribute.KeyValue) (nonEmpty []attribute.KeyValue) {
		for _, a := range all {
			if a.Value.AsString() != "" {
				nonEmpty = append(nonEmpty, a)
			}
		}
		return nonEmpty
	}
	operationAttributes := omitEmpty(t.store, newUTF8Attribute("bollard.operation", s.operation), newUTF8Attribute("bollard.kind", s.kind.String()), newUTF8Attribute(nameKey, s.feature))
	resultAttributes := omitEmpty(outcomeKey.String(s.outcome.String()), semconv.ErrorTypeKey.String(s.errorType))
	set := metric.WithAttributeSet(attribute.NewSet(append(resultAttributes, operationAttributes...)...))
	l := &labels{
		spanName: "bollard." + s.operation,
		span:     []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(operationAttributes...)},
		record:   []metric.RecordOption{set},
		add:      []metric.AddOption{set},
	}
	if operationType, ok := messagingOperations[s.operation]; ok {
		spanName, attributes := t.describeMessagingOperation(operationType, s.feature)
		l.spanName, l.span = spanName, append(l.span, trace.WithAttributes(attributes...))
		l.messaging = attribute.NewSet(append(omitEmpty(semconv.ErrorTypeKey.String(s.errorType)), attributes...)...)
	}
	return l
}
