package otel_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
	"github.com/bollard-go/bollard/queue"
)

func TestWorkflow_StepsJoinTheTraceOfStart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t, memory.New(memory.Options{}), otel.Options{}, policy.Config{})
		q, w := testutil.Must(queue.New[string](r.store, "mail", r.telemetry.Queue(queue.Options{}))), queue.NewWorkflow()
		first := w.Add(q, "first")
		steps := []queue.Step{first, w.Add(q, "second", queue.DependsOn(first))}
		ctx, request := r.tracer.Start(t.Context(), "request")
		id := testutil.Must(w.Start(ctx))
		request.End()
		runWorker(t.Context(), t, q, func(context.Context, *queue.Job[string]) error { return nil })

		spans := r.getSpans("process mail")
		testutil.RequireEqual(t, len(spans), len(steps))
		for i, span := range spans {
			testutil.AssertEqual(t, span.SpanContext().TraceID(), request.SpanContext().TraceID())
			testutil.AssertEqual(t, getAttribute(span, "bollard.workflow.id"), id)
			testutil.AssertEqual(t, getAttribute(span, "messaging.message.id"), steps[i].ID())
		}
		r.assertMetrics(map[string]float64{
			"messaging.client.sent.messages destination.name=mail":            2,
			"operation.duration.count operation=WorkflowCreate kind=workflow": 1,
			"operation.duration.count operation=WorkflowUpdate":               2,
		})
	})
}
