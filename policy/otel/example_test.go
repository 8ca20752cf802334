package otel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
	"github.com/bollard-go/bollard/queue"
)

func Example() {
	engine := memory.New(memory.Options{})
	defer engine.Close()

	// Zero Options use the global providers. This one keeps its spans in memory.
	spans := tracetest.NewSpanRecorder()
	telemetry, err := otel.New(engine, otel.Options{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	if err != nil {
		log.Fatal(err)
	}
	defer telemetry.Close()
	store, _ := policy.Wrap(engine, policy.Config{Observer: telemetry.Observer()})

	visits, _ := counter.New(store, "visits", counter.Options{})
	_, _ = visits.Add(context.Background(), "home", 1)
	fmt.Println(spans.Ended()[0].Name())
	// Output: bollard.CounterAdd
}

func ExampleTelemetry_Queue() {
	store := memory.New(memory.Options{})
	defer store.Close()
	provider := sdktrace.NewTracerProvider()
	telemetry, _ := otel.New(store, otel.Options{TracerProvider: provider, Queues: []string{"mail"}})
	defer telemetry.Close()
	mail, _ := queue.New[string](store, "mail", telemetry.Queue(queue.Options{}))

	ctx, request := provider.Tracer("shop").Start(context.Background(), "POST /signup")
	_, _ = mail.Enqueue(ctx, "ann@example.com")
	request.End()

	workerCtx, stop := context.WithCancel(context.Background())
	_ = mail.Work(workerCtx, func(ctx context.Context, _ *queue.Job[string]) error {
		defer stop()
		fmt.Println("same trace:", trace.SpanContextFromContext(ctx).TraceID() == request.SpanContext().TraceID())
		return nil
	}, queue.WorkOptions{})
	// Output: same trace: true
}
