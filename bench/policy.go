package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
	"github.com/bollard-go/bollard/policy"
)

func init() { registerRows(policySection, listPolicyRows) }

func listPolicyRows() []row {
	return []row{
		{"Policy, cached denial, one hot key, 256 goroutines", 50, setUpCachedDenial},
		newWrapperRow("redis"), newWrapperRow("valkey"), newRequestContextRow("redis"), newRequestContextRow("valkey"),
		{"Middleware, 256 goroutines, 10,000 clients", 2, func(f *fixture) (bollardContenders, peers []contender) {
			s := f.startLoopback()
			return s.newBollardContenders(func(store bollard.Store) round { return f.newBollardMiddlewareRound(store, 256) }),
				s.newPeerContenders("ulule/limiter", func(c goredis.UniversalClient) round {
					return f.newUluleMiddlewareRound(testutil.Must(ululeredis.NewStore(c)), 256)
				})
		}},
		{"Middleware, memory, 2 goroutines", 1, func(f *fixture) (bollardContenders, peers []contender) {
			return []contender{{"memory", f.newBollardMiddlewareRound(f.openStore("memory://"), 2)}},
				[]contender{{"ulule/limiter", f.newUluleMiddlewareRound(ululememory.NewStore(), 2)}}
		}},
	}
}

// wrapInAllPolicies wraps s in every policy. Its observer stops the run if a call fails, which the
// fallback would otherwise hide.
func wrapInAllPolicies(s bollard.Store) bollard.Store {
	return wrapInAllPoliciesWithObserver(s, panicOnError)
}

func wrapInAllPoliciesWithObserver(s bollard.Store, observe func(error)) bollard.Store {
	return testutil.Must(policy.Wrap(s, policy.Config{
		DenyCache: &policy.DenyCache{},
		Retry:     &policy.Retry{},
		Breaker:   &policy.Breaker{},
		Timeout:   time.Second,
		Fallback:  policy.FailOpen(),
		Observer:  policy.Observer{Done: func(_ context.Context, e policy.Event) { observe(e.Err) }},
	}))
}

func setUpCachedDenial(f *fixture) (bollardContenders, peers []contender) {
	requireDenied := func(denied bool, err error) {
		if err != nil || !denied {
			log.Panicf("a call was not denied: %v", err)
		}
	}
	s := f.startLoopback()
	for _, scheme := range []string{"redis", "valkey"} {
		lim := testutil.Must(limiter.New(wrapInAllPolicies(f.openStore(s.formatURL(scheme))), scheme, limiter.IndividualFixedWindow{Limit: 1, Window: time.Hour}))
		testutil.Must(lim.Allow(f.ctx, "hot"))
		deny := func() {
			r, err := lim.Allow(f.ctx, "hot")
			requireDenied(!r.Allowed, err)
		}
		label := fmt.Sprintf("%s, %g allocations", scheme, testing.AllocsPerRun(1000, deny))
		bollardContenders = append(bollardContenders, contender{label, newThroughputRound(256, func(_, _ int) { deny() })})
	}
	return bollardContenders, s.newPeerContenders("ulule/limiter", func(c goredis.UniversalClient) round {
		lim := ulule.New(testutil.Must(ululeredis.NewStore(c)), ulule.Rate{Limit: 1, Period: time.Hour})
		testutil.Must(lim.Get(f.ctx, "hot"))
		return newThroughputRound(256, func(_, _ int) {
			r, err := lim.Get(f.ctx, "hot")
			requireDenied(r.Reached, err)
		})
	})
}

func newWrapperRow(scheme string) row {
	return row{"Policy, full wrapper on " + scheme + ", 256 goroutines, 10,000 keys", 0.85, func(f *fixture) (bollardContenders, peers []contender) {
		store, keys := f.openStore(f.startLoopback().formatURL(scheme)), generateKeys(10_000)
		return []contender{{scheme, f.newAllowRound(wrapInAllPolicies(store), fixedWindow, 256, keys)}},
			[]contender{{"the bare engine", f.newAllowRound(store, fixedWindow, 256, keys)}}
	}}
}

// newRequestContextRow creates a context for each call, as net/http does for each request.
func newRequestContextRow(scheme string) row {
	return row{"Policy, full wrapper on " + scheme + ", a context for each call", 0.85, func(f *fixture) (bollardContenders, peers []contender) {
		store, keys := f.openStore(f.startLoopback().formatURL(scheme)), generateKeys(10_000)
		newRound := func(s bollard.Store) round {
			lim := testutil.Must(limiter.New(s, "api", fixedWindow))
			return newThroughputRound(256, func(_, i int) {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				r, err := lim.Allow(ctx, keys[i%len(keys)])
				requireTrue(r.Allowed, err)
			})
		}
		return []contender{{scheme, newRound(wrapInAllPolicies(store))}}, []contender{{"the bare engine", newRound(store)}}
	}}
}

func (f *fixture) newBollardMiddlewareRound(s bollard.Store, goroutineCount int) round {
	return f.newRequestRound(testutil.Must(httplimit.Middleware(testutil.Must(limiter.New(s, "api", fixedWindow)), httplimit.Options{})), goroutineCount)
}

func (f *fixture) newUluleMiddlewareRound(s ulule.Store, goroutineCount int) round {
	return f.newRequestRound(ululehttp.NewMiddleware(ulule.New(s, ulule.Rate{Limit: unreachableLimit, Period: time.Hour})).Handler, goroutineCount)
}

// newRequestRound calls the handler directly, so that net/http's server is not timed.
func (f *fixture) newRequestRound(middleware func(http.Handler) http.Handler, goroutineCount int) round {
	handler := middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.(*responseRecorder).status = http.StatusOK }))
	requests := make([]*http.Request, 10_000)
	for i := range requests {
		requests[i] = httptest.NewRequestWithContext(f.ctx, http.MethodGet, "/", nil)
		requests[i].RemoteAddr = "10.0." + strconv.Itoa(i/256) + "." + strconv.Itoa(i%256) + ":4000"
	}
	return newThroughputRound(goroutineCount, func(_, i int) {
		w := &responseRecorder{header: http.Header{}}
		handler.ServeHTTP(w, requests[i%len(requests)])
		requireTrue(w.status == http.StatusOK && len(w.header) == 3, nil)
	})
}

// responseRecorder records the status and the headers, and discards the body.
type responseRecorder struct {
	header http.Header
	status int
}

func (r *responseRecorder) Header() http.Header       { return r.header }
func (r *responseRecorder) WriteHeader(status int)    { r.status = status }
func (*responseRecorder) Write(p []byte) (int, error) { return len(p), nil }
