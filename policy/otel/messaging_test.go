package otel_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
	"github.com/bollard-go/bollard/queue"
)

func TestMessaging_FollowsSemanticConventions(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New(memory.Options{})
		r := newFixture(t, store, otel.Options{}, policy.Config{})
		q := testutil.Must(queue.New[string](r.store, "mail", r.telemetry.Queue(queue.Options{MaxAttempts: 1})))
		testutil.Must(q.EnqueueMany(t.Context(), []string{"ok", "ok", "fail"}))
		runWorker(t.Context(), t, q, func(_ context.Context, job *queue.Job[string]) error {
			if job.Data == "fail" {
				return &fs.PathError{Op: "open", Err: fs.ErrNotExist}
			}
			return nil
		})
		store.SetError(errors.New("down"))
		testutil.RequireErrorIs(t, testutil.ErrorOf(q.Enqueue(t.Context(), "ok")), bollard.ErrUnavailable)

		for operation, kind := range map[string]trace.SpanKind{
			"create": trace.SpanKindProducer, "send": trace.SpanKindClient, "process": trace.SpanKindConsumer,
		} {
			span := r.getSpans(operation + " mail")[0]
			testutil.AssertEqual(t, span.SpanKind(), kind)
			testutil.AssertEqual(t, getAttribute(span, "messaging.system.name"), "bollard")
			testutil.AssertEqual(t, getAttribute(span, "messaging.operation.name"), operation)
			testutil.AssertEqual(t, getAttribute(span, "messaging.operation.type"), operation)
			testutil.AssertEqual(t, getAttribute(span, "messaging.destination.name"), "mail")
		}
		sends := r.getSpans("send mail")
		testutil.AssertEqual(t, getAttribute(sends[0], "messaging.batch.message_count"), "3")
		testutil.AssertEqual(t, getAttribute(sends[1], "error.type"), "unavailable")
		var errorTypes string
		for _, span := range r.getSpans("process mail") {
			errorTypes += getAttribute(span, "error.type")
		}
		testutil.AssertEqual(t, errorTypes, "*fs.PathError")
		r.assertMetrics(map[string]float64{
			"messaging.client.sent.messages destination.name=mail":          4,
			"messaging.client.sent.messages error.type=unavailable":         1,
			"messaging.client.operation.duration.count operation.name=send": 2,
			"messaging.client.consumed.messages system.name=bollard":        3,
			"messaging.process.duration.count operation.name=process":       3,
			"messaging.process.duration.count error.type=*fs.PathError":     1,
		})
	})
}

func TestMessaging_HashesUserChosenJobID(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t, memory.New(memory.Options{}), otel.Options{}, policy.Config{})
		q := testutil.Must(queue.New[string](r.store, "mail", r.telemetry.Queue(queue.Options{})))
		for i, options := range [][]queue.Option{nil, {queue.ID("ann@example.com")}} {
			expected := testutil.Must(q.Enqueue(t.Context(), "hello", options...))
			if options != nil {
				expected = bollard.HashKey(expected)
			}
			runWorker(t.Context(), t, q, func(context.Context, *queue.Job[string]) error { return nil })
			testutil.AssertEqual(t, getAttribute(r.getSpans("process mail")[i], "messaging.message.id"), expected)
		}
	})
}
