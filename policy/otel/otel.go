// Package otel reports what a store and its queues do as OpenTelemetry spans and
// metrics. No key, payload or job id is ever an attribute of a metric.
//
// The package shares its name with OpenTelemetry's, so a file that needs both
// imports one under an alias.
package otel

import (
	"cmp"
	"strings"
	"sync"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const instrumentationScope = "github.com/bollard-go/bollard/policy/otel"

// Options configures a Telemetry. A zero field means its default.
type Options struct {
	// TracerProvider and MeterProvider default to OpenTelemetry's global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Name is the value of the attribute bollard.store, which distinguishes the wrapped stores of
	// one process. The default is "default".
	Name string
	// Queues names the queues whose depth is read each time metrics are collected.
	Queues []string
	// Propagator writes the trace context into a job's metadata, and reads it back.
	// The default is W3C Trace Context, with no baggage.
	Propagator propagation.TextMapPropagator
	// LinkJobs starts a trace for each run of a job, with a link to the span that
	// enqueued it. By default the run continues that span's trace.
	LinkJobs bool
}

// Telemetry reports on one wrapped store. It is safe for concurrent use.
type Telemetry struct {
	engine     bollard.Store
	store      attribute.KeyValue
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	linkJobs   bool
	instruments
	labels        labelCache
	breakerStates sync.Map // from a shard to its policy.BreakerState
	depths        depths
	registration  metric.Registration
}

// New returns the telemetry for a wrapper around engine. It does no I/O. When
// metrics are collected, it asks engine for its primaries, its pools and the depth of
// o.Queues.
func New(engine bollard.Store, o Options) (*Telemetry, error) {
	const op = "otel.New"
	name := cmp.Or(o.Name, "default")
	if err := validate.StoreAndName(engine, name); err != nil {
		return nil, &bollard.Error{Op: op, Err: err}
	}
	if o.TracerProvider == nil {
		o.TracerProvider = global.GetTracerProvider()
	}
	if o.MeterProvider == nil {
		o.MeterProvider = global.GetMeterProvider()
	}
	if o.Propagator == nil {
		o.Propagator = propagation.TraceContext{}
	}
	t := &Telemetry{
		store: newUTF8Attribute("bollard.store", name), tracer: o.TracerProvider.Tracer(instrumentationScope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator: o.Propagator, linkJobs: o.LinkJobs, engine: engine,
	}
	var err error
	if t.depths, err = newDepths(engine, o.Queues); err != nil {
		return nil, err
	}
	meter := o.MeterProvider.Meter(instrumentationScope, metric.WithSchemaURL(semconv.SchemaURL))
	if t.instruments, err = newInstruments(meter); err == nil {
		t.registration, err = meter.RegisterCallback(t.collectGauges, t.breakerState, t.queueJobs, t.queuePaused,
			t.poolSize, t.poolInUse, t.poolConnections, t.poolWaiting, t.poolShed)
	}
	if err != nil {
		return nil, &bollard.Error{Op: op, Err: errs.Invalidf("cannot create a metric instrument: %w", err)}
	}
	return t, nil
}

// Close stops the gauges. Call it before closing the engine, which it leaves open.
func (t *Telemetry) Close() error { return t.registration.Unregister() }

// newUTF8Attribute returns a string attribute with invalid UTF-8 replaced. An OTLP exporter drops
// its whole batch if one value is invalid.
func newUTF8Attribute(key attribute.Key, value string) attribute.KeyValue {
	return key.String(strings.ToValidUTF8(value, "\uFFFD"))
}
