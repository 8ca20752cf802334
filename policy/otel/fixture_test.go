package otel_test

import (
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
)

// fixture is a wrapped store that reports to the OpenTelemetry SDK.
type fixture struct {
	*testing.T
	telemetry *otel.Telemetry
	store     bollard.Store
	tracer    trace.Tracer
	spans     *tracetest.SpanRecorder
	reader    *sdkmetric.ManualReader
}

func newFixture(t *testing.T, engine bollard.Store, o otel.Options, c policy.Config) *fixture {
	r := &fixture{T: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	o.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	o.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	r.tracer, r.telemetry = o.TracerProvider.Tracer("test"), testutil.Must(otel.New(engine, o))
	c.Observer = r.telemetry.Observer()
	r.store = testutil.Must(policy.Wrap(engine, c))
	t.Cleanup(func() { _ = r.store.Close() })
	return r
}

// point is one series. A histogram gives two, whose names end in .count and .sum.
type point struct {
	name, labels string
	value        float64
}

func (r *fixture) collectPoints() (points []point) {
	var all metricdata.ResourceMetrics
	if err := r.reader.Collect(r.Context(), &all); err != nil {
		r.Fatal(err)
	}
	add := func(name string, set attribute.Set, value float64) {
		points = append(points, point{name, set.Encoded(attribute.DefaultEncoder()) + ",", value})
	}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			var numbers []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				numbers = data.DataPoints
			case metricdata.Gauge[int64]:
				numbers = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(m.Name+".count", p.Attributes, float64(p.Count))
					add(m.Name+".sum", p.Attributes, p.Sum)
				}
			}
			for _, p := range numbers {
				add(m.Name, p.Attributes, float64(p.Value))
			}
		}
	}
	return points
}

// absent is the total of a query that matches no series.
const absent = -1

// sumMetric sums the series that match query: a metric name, then suffixes of its labels.
func (r *fixture) sumMetric(query string) float64 {
	words, total := strings.Fields(query), float64(absent)
	for _, p := range r.collectPoints() {
		matches := strings.TrimPrefix(p.name, "bollard.") == words[0]
		for _, label := range words[1:] {
			matches = matches && strings.Contains(p.labels, label+",")
		}
		if matches {
			total = max(total, 0) + p.value
		}
	}
	return total
}

func (r *fixture) assertMetrics(expected map[string]float64) {
	r.Helper()
	for query, value := range expected {
		if actual := r.sumMetric(query); actual != value {
			r.Errorf("%s: actual %v, expected %v", query, actual, value)
		}
	}
}

func (r *fixture) getSpans(name string) (spans []sdktrace.ReadOnlySpan) {
	for _, span := range r.spans.Ended() {
		if span.Name() == name {
			spans = append(spans, span)
		}
	}
	return spans
}

// getAttribute returns the value of a span's attribute as text, or "" if it is absent.
func getAttribute(span sdktrace.ReadOnlySpan, key attribute.Key) string {
	for _, a := range span.Attributes() {
		if a.Key == key {
			return fmt.Sprint(a.Value.AsInterface())
		}
	}
	return ""
}
