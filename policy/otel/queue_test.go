package otel_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
	"github.com/bollard-go/bollard/queue"
)

// runWorker runs handle for a minute of fake time.
func runWorker(ctx context.Context, t *testing.T, q *queue.Queue[string], handle func(context.Context, *queue.Job[string]) error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	testutil.RequireNoError(t, q.Work(ctx, handle, queue.WorkOptions{}))
}

func TestQueue_PropagatesTraceContext(t *testing.T) {
	t.Parallel()
	for _, link := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newFixture(t, memory.New(memory.Options{}), otel.Options{LinkJobs: link}, policy.Config{})
			var inHook, inHandler trace.SpanContext
			q := testutil.Must(queue.New[string](r.store, "mail", r.telemetry.Queue(queue.Options{
				OnEnqueue: func(_ context.Context, _ string, metadata map[string]string) { metadata["tenant"] = "acme" },
				AroundRun: func(ctx context.Context, run queue.Run, next func(context.Context) error) error {
					if run.Metadata["tenant"] == "acme" {
						inHook = trace.SpanContextFromContext(ctx)
					}
					return next(ctx)
				},
			})))
			ctx, request := r.tracer.Start(t.Context(), "request")
			testutil.Must(q.Enqueue(ctx, "hello"))
			runWorker(t.Context(), t, q, func(ctx context.Context, _ *queue.Job[string]) error {
				inHandler = trace.SpanContextFromContext(ctx)
				return nil
			})

			run, origin := r.getSpans("process mail")[0], r.getSpans("create mail")[0].SpanContext()
			testutil.RequireEqual(t, r.getSpans("create mail")[0].Parent().SpanID(), request.SpanContext().SpanID())
			if !inHandler.Equal(run.SpanContext()) || !inHook.Equal(inHandler) {
				t.Errorf("the handler had %v and the user's hook %v; expected %v", inHandler, inHook, run.SpanContext())
			}
			if link && (run.Parent().IsValid() || run.Links()[0].SpanContext.SpanID() != origin.SpanID()) ||
				!link && (run.Parent().SpanID() != origin.SpanID() || inHandler.TraceID() != origin.TraceID()) {
				t.Errorf("LinkJobs %v: the run has parent %v and links %v", link, run.Parent(), run.Links())
			}
			for _, span := range r.spans.Ended() {
				if name := span.Name(); name != "create mail" && name != "send mail" && name != "process mail" {
					t.Errorf("the worker's %s is a trace of its own", name)
				}
			}
		})
	}
}

func TestQueue_ReportsBlockedJobsAndDebouncedSends(t *testing.T) {
	t.Parallel()
	r := newFixture(t, memory.New(memory.Options{}), otel.Options{Queues: []string{"mail"}}, policy.Config{})
	q := testutil.Must(queue.New[string](r.store, "mail", r.telemetry.Queue(queue.Options{})))
	testutil.Must(q.EnqueueMany(t.Context(), make([]string, 3), queue.OrderKey("k")))
	testutil.Must(q.Enqueue(t.Context(), "", queue.Debounce("k", time.Hour, time.Hour)))
	r.assertMetrics(map[string]float64{"queue.jobs state=ready": 1, "queue.jobs state=blocked": 2, "queue.jobs state=delayed": 1})
	testutil.RequireEqual(t, len(r.getSpans("send mail")), 2)
}

func TestQueue_ReportsDepthWaitAndOutcomes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(t, memory.New(memory.Options{}), otel.Options{Queues: []string{"mail", "mail"}}, policy.Config{})
		q := testutil.Must(queue.New[string](r.store, "mail", r.telemetry.Queue(queue.Options{MaxAttempts: 1})))
		testutil.Must(q.EnqueueMany(t.Context(), []string{"ok", "fail", "panic", "snooze", "hang"}))
		r.assertMetrics(map[string]float64{"queue.jobs name=mail state=ready": 5, "queue.paused": 0})

		time.Sleep(3 * time.Second)
		ctx, startup := r.tracer.Start(t.Context(), "startup")
		runWorker(ctx, t, q, func(ctx context.Context, job *queue.Job[string]) error {
			switch job.Data {
			case "fail":
				return errors.New("no such address")
			case "panic":
				panic("oops")
			case "snooze":
				return queue.Snooze(time.Hour)
			case "hang":
				<-ctx.Done()
				return ctx.Err()
			}
			time.Sleep(2 * time.Second)
			return nil
		})
		testutil.RequireNoError(t, q.Pause(t.Context()))
		synctest.Wait()
		r.assertMetrics(map[string]float64{
			"queue.wait.count": 5, "queue.wait.sum": 15, "queue.run.duration.sum outcome=ok": 2,
			"queue.run.duration.count outcome=error": 2, "queue.run.duration.count outcome=snoozed": 1,
			"queue.run.duration.count outcome=canceled": 1, "queue.paused": 1,
			"queue.jobs state=dead": 2, "queue.jobs state=delayed": 1, "queue.jobs state=completed": 1, "queue.jobs state=ready": 1,
		})
		failed := 0
		for _, span := range r.getSpans("process mail") {
			if span.Status().Code == codes.Error {
				failed++
			}
			if span.SpanContext().TraceID() == startup.SpanContext().TraceID() {
				t.Error("a job joined the trace that started its worker")
			}
		}
		if failed != 2 {
			t.Errorf("%d spans failed, expected 2", failed)
		}
	})
}
