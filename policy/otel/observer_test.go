package otel_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
)

var twoPerHour = limiter.SlidingWindow{Limit: 2, Window: time.Hour}

func TestObserver_CountsItems(t *testing.T) {
	t.Parallel()
	r := newFixture(t, memory.New(memory.Options{}), otel.Options{Name: "main"}, policy.Config{DenyCache: &policy.DenyCache{TTL: time.Hour}})
	api := testutil.Must(limiter.New(r.store, "api", twoPerHour))
	for range 4 {
		testutil.Must(api.Allow(t.Context(), "a"))
	}
	testutil.Must(api.AllowBatch(t.Context(), []string{"b", "b", "b"}))
	pages := testutil.Must(cache.New[string](r.store, "pages", cache.Options{}))
	testutil.RequireNoError(t, pages.Set(t.Context(), "a", "text"))
	testutil.Must(pages.GetMany(t.Context(), []string{"a", "b", "c"}))
	r.assertMetrics(map[string]float64{
		"limiter.decisions store=main name=api outcome=allowed":   4,
		"limiter.decisions name=api outcome=denied":               3,
		"deny_cache.hits name=api":                                1,
		"cache.lookups name=pages outcome=hit":                    1,
		"cache.lookups name=pages outcome=miss":                   2,
		"operation.duration.count kind=limit operation=LimitTake": 4,
		"operation.errors":                                        absent,
	})
}

func TestObserver_NamesDenyingLimiter(t *testing.T) {
	t.Parallel()
	r := newFixture(t, memory.New(memory.Options{}), otel.Options{}, policy.Config{})
	requests, tokens := testutil.Must(limiter.New(r.store, "requests", twoPerHour)), testutil.Must(limiter.New(r.store, "tokens", twoPerHour))
	testutil.Must(tokens.AllowN(t.Context(), "k", 2))
	testutil.Must(limiter.AllowAll(t.Context(), limiter.Check{Limiter: requests, Key: "k"}, limiter.Check{Limiter: tokens, Key: "k"}))
	r.assertMetrics(map[string]float64{
		"limiter.decisions name=tokens outcome=denied": 1, "limiter.decisions name=requests": absent,
		"operation.duration.count name=tokens operation=LimitTakeAll": 1,
	})
	testutil.RequireEqual(t, getAttribute(r.getSpans("bollard.LimitTakeAll")[0], "bollard.name"), "tokens")
}

func TestObserver_ReportsOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New(memory.Options{})
		r := newFixture(t, store, otel.Options{Queues: []string{"mail"}}, policy.Config{
			Retry: &policy.Retry{MaxAttempts: 2}, Breaker: &policy.Breaker{FailureThreshold: 2}, Fallback: policy.FailOpen(),
		})
		api := testutil.Must(limiter.New(r.store, "api", twoPerHour))
		r.assertMetrics(map[string]float64{"breaker.state": 0, "queue.jobs": 0})

		store.SetError(errors.New("down"))
		testutil.Must(api.Allow(t.Context(), "a"))
		testutil.Must(api.Allow(t.Context(), "a"))
		r.assertMetrics(map[string]float64{
			"operation.errors error.type=unavailable": 1, "operation.errors error.type=breaker_open": 1,
			"operation.retries": 1, "fallbacks": 2, "breaker.state": 2, "queue.jobs": absent,
		})
		if totalSeconds := r.sumMetric("operation.duration.sum"); totalSeconds < .005 || totalSeconds > .015 {
			t.Errorf("the calls took %v s; expected the one delay of about 10 ms", totalSeconds)
		}
		if status := r.spans.Ended()[0].Status(); status.Code != codes.Error {
			t.Errorf("a span that the fallback answered has %+v", status)
		}

		store.SetError(nil)
		time.Sleep(time.Minute)
		testutil.Must(api.Allow(t.Context(), "a"))
		r.assertMetrics(map[string]float64{"breaker.state": 0, "breaker.changes state=open": 1, "breaker.changes state=closed": 1})
		testutil.RequireNoError(t, r.telemetry.Close())
		r.assertMetrics(map[string]float64{"breaker.state": absent, "queue.jobs": absent})
	})
}

func TestObserver_SpansAreChildrenAndOmitKeys(t *testing.T) {
	t.Parallel()
	store := memory.New(memory.Options{})
	r := newFixture(t, store, otel.Options{}, policy.Config{})
	api := testutil.Must(limiter.New(r.store, "api\xff", twoPerHour))
	ctx, parent := r.tracer.Start(t.Context(), "request")
	testutil.Must(api.In("secret-tenant").Allow(ctx, "secret-key"))
	store.SetError(errors.New("no permission to access secret-key"))
	_, _ = api.Allow(ctx, "secret-key")

	spans := r.getSpans("bollard.LimitTake")
	if len(spans) != 2 || !parent.IsRecording() {
		t.Fatalf("actual %d spans; the parent is still open: %v", len(spans), parent.IsRecording())
	}
	reported := fmt.Sprint(r.collectPoints())
	for i, span := range spans {
		if span.Parent().SpanID() != parent.SpanContext().SpanID() || (span.Status().Code == codes.Error) != (i == 1) {
			t.Errorf("span %d has parent %v and %+v", i, span.Parent().SpanID(), span.Status())
		}
		reported += fmt.Sprint(span.Status(), span.Events())
		for _, a := range span.Attributes() {
			reported += a.Value.AsString()
		}
	}
	if strings.Contains(reported, "secret") || !utf8.ValidString(reported) {
		t.Errorf("reported %q", reported)
	}
}

func TestBreakerGauge_DropsReplacedPrimary(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	old := cluster.Primaries[0]
	replica := cluster.AddReplica(old)
	testutil.WaitUntil(t, "the replica knows every slot", func() bool {
		return strings.Contains(replica.Do("CLUSTER", "INFO"), "cluster_slots_ok:16384")
	})
	r := newFixture(t, testutil.Must(engine.Open(cluster.URL("redis"))), otel.Options{},
		policy.Config{Breaker: &policy.Breaker{FailureThreshold: 1, RecoveryTimeout: 50 * time.Millisecond}})
	api, keys := testutil.Must(limiter.New(r.store, "api", twoPerHour)), strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	testutil.Must(api.AllowBatch(t.Context(), keys))

	old.Kill()
	_, _ = api.AllowBatch(t.Context(), keys)
	r.assertMetrics(map[string]float64{"breaker.state shard=" + old.Addr: 2})
	replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	testutil.WaitUntil(t, "the gauge shows the replica, and no open breaker", func() bool {
		time.Sleep(100 * time.Millisecond) // the engine may trust its old topology for some seconds
		_, _ = api.AllowBatch(t.Context(), keys)
		return r.sumMetric("breaker.state shard="+replica.Addr) == 0 && r.sumMetric("breaker.state") == 0
	})
	r.assertMetrics(map[string]float64{"breaker.state shard=" + old.Addr: absent})
}

func TestNew_RejectsInvalidArguments(t *testing.T) {
	t.Parallel()
	if _, err := otel.New(nil, otel.Options{}); !errors.Is(err, bollard.ErrNoStore) {
		t.Errorf("a nil store: %v", err)
	}
	if _, err := otel.New(memory.New(memory.Options{}), otel.Options{Queues: []string{""}}); !errors.Is(err, bollard.ErrInvalid) {
		t.Errorf("a queue with no name: %v", err)
	}
}
