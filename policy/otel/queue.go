package otel

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard/queue"
)

// Queue returns o with hooks that create a producer span for each enqueue call, propagate its
// context to the handler, and report a consumer span and metrics for each run of a job. Use it
// both in the processes that enqueue and in those that run jobs. Any hooks of o run inside these.
func (t *Telemetry) Queue(o queue.Options) queue.Options {
	onEnqueue, aroundRun := o.OnEnqueue, o.AroundRun
	o.OnEnqueue = func(ctx context.Context, queueName string, metadata map[string]string) {
		spanName, attributes := t.describeMessagingOperation(semconv.MessagingOperationTypeCreate, queueName)
		ctx, span := t.tracer.Start(ctx, spanName, trace.WithSpanKind(trace.SpanKindProducer), trace.WithAttributes(attributes...))
		defer span.End()
		t.propagator.Inject(ctx, propagation.MapCarrier(metadata))
		if onEnqueue != nil {
			onEnqueue(ctx, queueName, metadata)
		}
	}
	o.AroundRun = func(ctx context.Context, run queue.Run, next func(context.Context) error) error {
		if aroundRun == nil {
			return t.traceRun(ctx, run, next)
		}
		return t.traceRun(ctx, run, func(ctx context.Context) error { return aroundRun(ctx, run, next) })
	}
	return o
}

var errAborted = errors.New("the run panicked or called runtime.Goexit")

func (t *Telemetry) traceRun(ctx context.Context, run queue.Run, next func(context.Context) error) (err error) {
	spanName, attributes := t.describeMessagingOperation(semconv.MessagingOperationTypeProcess, run.Queue)
	ctx, span := t.startRunSpan(ctx, run, spanName, attributes)
	name := newUTF8Attribute(nameKey, run.Queue)
	t.queueWait.Record(ctx, max(run.StartedAt.Sub(run.ReadyAt), 0).Seconds(), metric.WithAttributes(t.store, name))
	t.messaging.consumedMessages.AddSet(ctx, 1, attribute.NewSet(attributes...))
	startedAt := time.Now()
	defer func() {
		seconds, outcome := time.Since(startedAt).Seconds(), classifyRun(ctx, err)
		span.SetAttributes(outcomeKey.String(outcome))
		if outcome == "error" {
			errorType := semconv.ErrorType(err)
			attributes = append(attributes, errorType)
			span.SetAttributes(errorType)
			span.SetStatus(codes.Error, strings.ToValidUTF8(err.Error(), "\uFFFD"))
		}
		t.queueRun.Record(ctx, seconds, metric.WithAttributes(t.store, name, outcomeKey.String(outcome)))
		t.messaging.processDuration.RecordSet(ctx, seconds, attribute.NewSet(attributes...))
		span.End()
	}()
	err = errAborted // the deferred function sees this value if next does not return
	return next(ctx)
}

func (t *Telemetry) startRunSpan(ctx context.Context, run queue.Run, spanName string, attributes []attribute.KeyValue) (context.Context, trace.Span) {
	// Remove the span that was current when Work started: it is unrelated to this job.
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	ctx = t.propagator.Extract(ctx, propagation.MapCarrier(run.Metadata))
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(trace.LinkFromContext(ctx)), trace.WithAttributes(attributes...),
		trace.WithAttributes(newMessageIDAttribute(run.ID), attribute.Int("bollard.attempt", run.Attempt)),
	}
	if run.WorkflowID != "" { // a step's ID is generated, so it replaces the hash
		options = append(options, trace.WithAttributes(semconv.MessagingMessageID(run.ID), attribute.String("bollard.workflow.id", run.WorkflowID)))
	}
	if t.linkJobs {
		options = append(options, trace.WithNewRoot())
	}
	return t.tracer.Start(ctx, spanName, options...)
}

// classifyRun returns the bollard.outcome of a run. ctx does not include the job's timeout, so it
// is done only after a shutdown or a lost lease.
func classifyRun(ctx context.Context, err error) string {
	switch {
	case err == nil:
		return "ok"
	case queue.Snoozed(err):
		return "snoozed"
	case ctx.Err() != nil:
		return "canceled"
	}
	return "error"
}
