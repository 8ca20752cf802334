package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
	"github.com/bollard-go/bollard/policy"
)

const alice, bob = "192.0.2.1:1000", "192.0.2.2:1000"

func newStore(t *testing.T) *memory.Store {
	s := memory.New(memory.Options{})
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newMinuteLimiter(s bollard.Store, name string, n int64) *limiter.Limiter {
	return testutil.Must(limiter.New(s, name, limiter.IndividualFixedWindow{Limit: n, Window: time.Minute}))
}

// noContentHandler responds 204, so a status says whether a request passed.
var noContentHandler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })

func newLimitedHandler(l *limiter.Limiter, o httplimit.Options) http.Handler {
	return testutil.Must(httplimit.Middleware(l, o))(noContentHandler)
}

// newRequest takes the names and values of headers in turn.
func newRequest(peer string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = peer
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func serveRequest(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// summarizeResponse returns the status, then limit/remaining/reset, then Retry-After.
func summarizeResponse(h http.Handler, r *http.Request) string {
	w := serveRequest(h, r)
	get := w.Header().Get
	return strings.TrimSpace(fmt.Sprintf("%d %s/%s/%s %s", w.Code,
		get("X-RateLimit-Limit"), get("X-RateLimit-Remaining"), get("X-RateLimit-Reset"), get("Retry-After")))
}

func newHeaderKeyFunc(name string) func(*http.Request) string {
	return func(r *http.Request) string { return r.Header.Get(name) }
}

// runInFakeTime runs a test with a clock that moves only when it sleeps.
func runInFakeTime(t *testing.T, test func(*testing.T, *memory.Store)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newStore(t)) })
}

func TestMiddleware_RoundsRetryAfterUp(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		h := newLimitedHandler(newMinuteLimiter(s, "api", 2), httplimit.Options{})
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "204 2/1/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest("192.0.2.1:2000")), "204 2/0/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "429 2/0/60 60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(bob)), "204 2/1/60")
		time.Sleep(58*time.Second - time.Millisecond)
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "429 2/0/3 3")
		time.Sleep(2 * time.Second)
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "429 2/0/1 1")
		time.Sleep(time.Second)
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "204 2/1/60")
	})
}

func TestMiddleware_IgnoresHeadersOfUntrustedPeer(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		direct := newLimitedHandler(newMinuteLimiter(s, "direct", 1), httplimit.Options{})
		proxied := newLimitedHandler(newMinuteLimiter(s, "proxied", 1), httplimit.Options{TrustedProxies: []string{"192.0.2.2"}})
		for i, expected := range []int{204, 429, 429} {
			claim := "203.0.113." + strconv.Itoa(i)
			testutil.RequireEqual(t, serveRequest(direct, newRequest(alice, "X-Forwarded-For", claim, "X-Real-IP", claim)).Code, expected)
			testutil.RequireEqual(t, serveRequest(direct, newRequest(fmt.Sprintf("[2001:db8::%d]:1", i))).Code, expected)
			testutil.RequireEqual(t, serveRequest(proxied, newRequest(alice, "X-Forwarded-For", claim)).Code, expected)
			testutil.RequireEqual(t, serveRequest(proxied, newRequest(bob, "X-Forwarded-For", claim)).Code, 204)
		}
	})
}

func TestKey_CountsEveryKeySeparately(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		key, long := newHeaderKeyFunc("X-Key"), strings.Repeat("k", 1<<20)
		byKey := newLimitedHandler(newMinuteLimiter(s, "key", 1), httplimit.Options{Key: key})
		byCheck := newLimitedHandler(newMinuteLimiter(s, "check", 1), httplimit.Options{
			Key:    newHeaderKeyFunc("X-None"),
			Checks: func(r *http.Request, _ string) []limiter.Check { return []limiter.Check{{Key: key(r)}} },
		})
		for _, h := range []http.Handler{byKey, byCheck} {
			// The first two try to use up the limit that an empty key gets.
			for _, key := range []string{"192.0.2.1", "httplimit:addr:192.0.2.1", "", " ", "\x00{}", long[:8192], long[:8193], long, long + "2"} {
				testutil.RequireEqual(t, serveRequest(h, newRequest(bob, "X-Key", key)).Code, 204)
				testutil.RequireEqual(t, serveRequest(h, newRequest(bob, "X-Key", key)).Code, 429)
			}
			testutil.RequireEqual(t, serveRequest(h, newRequest(alice)).Code, 204)
		}
	})
}

func TestCost_IsConsumed(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		h := newLimitedHandler(newMinuteLimiter(s, "api", 10), httplimit.Options{Cost: func(r *http.Request) int64 {
			return testutil.Must(strconv.ParseInt(r.Header.Get("X-Cost"), 10, 64))
		}})
		for _, c := range []struct {
			cost     int64
			expected string
		}{
			{5, "204 10/5/60"}, {0, "204 10/4/60"}, {math.MinInt64, "204 10/3/60"}, {10, "429 10/3/60 60"},
			{11, "400 //"}, {math.MaxInt64, "400 //"}, {3, "204 10/0/60"},
		} {
			testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice, "X-Cost", fmt.Sprint(c.cost))), c.expected)
		}
	})
}

func TestChecks_SelectPlan(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		plans := map[string][]limiter.Check{"pro": {{Limiter: newMinuteLimiter(s, "pro", 100)}}}
		h := newLimitedHandler(newMinuteLimiter(s, "free", 1), httplimit.Options{
			Checks: func(r *http.Request, _ string) []limiter.Check { return plans[r.Header.Get("X-Plan")] },
		})
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice, "X-Plan", "pro")), "204 100/99/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(bob, "X-Plan", "pro")), "204 100/99/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice, "X-Plan", "unheard of")), "204 1/0/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "429 1/0/60 60")
	})
}

func TestChecks_PassOrFailTogether(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		users := newMinuteLimiter(s, "users", 2)
		h := newLimitedHandler(newMinuteLimiter(s, "tenants", 3), httplimit.Options{
			Key: newHeaderKeyFunc("X-Tenant"),
			Checks: func(r *http.Request, tenant string) []limiter.Check {
				return []limiter.Check{{}, {Limiter: users.In(tenant), Key: r.Header.Get("X-User")}}
			},
		})
		for _, tenant := range []string{"acme", "", strings.Repeat("t", 9000)} {
			as := func(user string) string {
				return summarizeResponse(h, newRequest(alice, "X-Tenant", tenant, "X-User", user))
			}
			testutil.RequireEqual(t, as("ann"), "204 2/1/60")
			testutil.RequireEqual(t, as("ann"), "204 2/0/60")
			testutil.RequireEqual(t, as("ann"), "429 2/0/60 60")
			testutil.RequireEqual(t, as(""), "204 3/0/60")
			testutil.RequireEqual(t, as("cy"), "429 3/0/60 60")
		}
	})
}

func TestChecks_InvalidRejectsRequest(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		var seen error
		l := newMinuteLimiter(testutil.Must(policy.WithFallback(s, policy.FailOpen())), "api", 1)
		h := newLimitedHandler(l, httplimit.Options{
			Checks:  func(*http.Request, string) []limiter.Check { return []limiter.Check{{Limiter: l.In("")}} },
			Observe: func(_ *http.Request, d httplimit.Decision) { seen = d.Err },
		})
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "500 //")
		testutil.RequireEqual(t, errors.Is(seen, bollard.ErrInvalid), true)
	})
}

func TestSkip_ConsumesNothing(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		h := newLimitedHandler(newMinuteLimiter(s, "api", 1), httplimit.Options{Skip: func(r *http.Request) bool { return r.Header.Get("X-Skip") != "" }})
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice, "X-Skip", "1")), "204 //")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "204 1/0/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice, "X-Skip", "1")), "204 //")
	})
}

func TestShadow_OnlyReports(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		var seen []string
		h := newLimitedHandler(newMinuteLimiter(s, "api", 1), httplimit.Options{
			Shadow:  true,
			Observe: func(_ *http.Request, d httplimit.Decision) { seen = append(seen, fmt.Sprint(d.Key, "=", d.Status)) },
		})
		for _, outage := range []error{nil, nil, errors.New("down")} {
			s.SetError(outage)
			testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "204 //")
		}
		testutil.RequireEqual(t, fmt.Sprint(seen), "[192.0.2.1=200 192.0.2.1=429 192.0.2.1=503]")
	})
}

func TestRefuse_WritesResponse(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		h := newLimitedHandler(newMinuteLimiter(s, "api", 1), httplimit.Options{Refuse: func(w http.ResponseWriter, _ *http.Request, d httplimit.Decision) {
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprint(w, d.Status, d.Result.RetryAfter)
		}})
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "204 1/0/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "418 1/0/60 60")
		testutil.RequireEqual(t, serveRequest(h, newRequest(alice)).Body.String(), "429 1m0s")
	})
}

func TestMiddleware_AppliesFallbackInOutage(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		s.SetError(errors.New("secret detail"))
		for _, c := range []struct {
			fallback      policy.Fallback
			first, second string
		}{
			{policy.Fallback{}, "503 // 1", "503 // 1"},
			{policy.FailClosed(), "503 // 1", "503 // 1"},
			{policy.FailOpen(), "204 //", "204 //"},
			{policy.FailTo(newStore(t)), "204 1/0/60", "429 1/0/60 60"},
		} {
			h := newLimitedHandler(newMinuteLimiter(testutil.Must(policy.WithFallback(s, c.fallback)), "api", 1), httplimit.Options{})
			testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), c.first)
			testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), c.second)
			testutil.RequireEqual(t, strings.Contains(serveRequest(h, newRequest(alice)).Body.String(), "secret"), false)
		}
	})
}

func TestMiddleware_StandbyDenialIs429(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		s.SetError(errors.New("down"))
		wrapped := testutil.Must(policy.WithFallback(s, policy.FailTo(newStore(t))))
		for _, rule := range []limiter.Rule{
			limiter.FixedWindow{Limit: 1, Window: time.Minute}, limiter.SlidingWindow{Limit: 1, Window: time.Minute},
			limiter.SlidingCounter{Limit: 1, Window: time.Minute}, limiter.TokenBucket{Capacity: 1, Refill: 1e9, Per: time.Millisecond},
		} {
			h := newLimitedHandler(testutil.Must(limiter.New(wrapped, "api", rule)), httplimit.Options{})
			testutil.RequireEqual(t, serveRequest(h, newRequest(alice)).Code, 204)
			testutil.RequireEqual(t, serveRequest(h, newRequest(alice)).Code, 429)
		}
	})
}

func TestMiddleware_CallerContextIsNotServerError(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		var observed error
		options := httplimit.Options{Observe: func(_ *http.Request, d httplimit.Decision) { observed = d.Err }}
		for _, store := range []bollard.Store{s, testutil.Must(policy.WithFallback(s, policy.FailOpen()))} {
			h := newLimitedHandler(newMinuteLimiter(store, "api", 1), options)
			canceled, cancel := context.WithCancel(t.Context())
			cancel()
			expired, cancel := context.WithTimeout(t.Context(), 0)
			cancel()
			for ctx, expected := range map[context.Context]string{canceled: "499 //", expired: "408 //"} {
				testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice).WithContext(ctx)), expected)
				testutil.RequireErrorIs(t, observed, ctx.Err())
				testutil.RequireEqual(t, strings.Contains(observed.Error(), "store unavailable"), false)
			}
		}
	})
}

func TestSettle_CorrectsCostAfterDisconnect(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		tokens := newMinuteLimiter(s, "tokens", 1000)
		ctx, disconnect := context.WithCancel(t.Context())
		var settleErr error
		handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			disconnect()
			settleErr = httplimit.Settle(r.Context(), 600)
		})
		options := httplimit.Options{
			Reserve: true, Cost: func(*http.Request) int64 { return 10 },
			Skip: func(r *http.Request) bool { return r.RemoteAddr == bob },
		}
		h := testutil.Must(httplimit.Middleware(tokens, options))(handler)
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice).WithContext(ctx)), "200 1000/990/60")
		testutil.RequireNoError(t, settleErr)
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "200 1000/390/60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "429 1000/0/60 60")
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(bob)), "200 //")
		testutil.RequireNoError(t, settleErr)
		serveRequest(testutil.Must(httplimit.Middleware(tokens, httplimit.Options{}))(handler), newRequest(bob))
		testutil.RequireErrorContains(t, settleErr, bollard.ErrInvalid, "Options.Reserve")
	})
}

func TestHeaderLimiter_PinsHeaders(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		requests, tokens := newMinuteLimiter(s, "requests", 100), newMinuteLimiter(s, "tokens", 50)
		h := newLimitedHandler(requests, httplimit.Options{
			HeaderLimiter: requests,
			Checks:        func(*http.Request, string) []limiter.Check { return []limiter.Check{{Limiter: tokens, Cost: 30}, {}} },
		})
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "204 100/99/60")
		time.Sleep(10 * time.Second)
		testutil.RequireEqual(t, summarizeResponse(h, newRequest(alice)), "429 100/99/50 50")
	})
}

func TestMiddleware_NestedReportsLowerRemaining(t *testing.T) {
	runInFakeTime(t, func(t *testing.T, s *memory.Store) {
		nest := func(name string, outer, inner int64) http.Handler {
			return testutil.Must(httplimit.Middleware(newMinuteLimiter(s, name, outer), httplimit.Options{}))(
				newLimitedHandler(newMinuteLimiter(s, name+" inner", inner), httplimit.Options{}))
		}
		testutil.RequireEqual(t, summarizeResponse(nest("a", 2, 9), newRequest(alice)), "204 2/1/60")
		testutil.RequireEqual(t, summarizeResponse(nest("b", 9, 2), newRequest(alice)), "204 2/1/60")
	})
}
