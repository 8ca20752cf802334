package policy_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

// serverFixture is a network engine that reaches a real server through a fault-injecting proxy.
type serverFixture struct {
	*testing.T
	*testserver.Proxy
	server   *testserver.Server
	store    bollard.Store
	recorder eventRecorder
}

// runServerCases runs each case on both network engines.
func runServerCases(t *testing.T, cases map[string]func(*serverFixture)) {
	t.Parallel()
	for _, scheme := range []string{"redis", "valkey"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Any)
			for name, check := range cases {
				t.Run(name, func(t *testing.T) {
					server.Do("FLUSHALL")
					l := &serverFixture{T: t, Proxy: testserver.StartProxy(t, server.Addr), server: server}
					l.store = connect(t, l.URL(scheme)+"?timeout=20s")
					defer l.RefuseConnections() // or Close would wait for a hung call
					check(l)
				})
			}
		})
	}
}

func connect(t *testing.T, url string) bollard.Store {
	s := testutil.Must(engine.Open(url))
	t.Cleanup(func() { _ = s.Close() })
	testutil.RequireNoError(t, s.Ping(t.Context()))
	return s
}

// newLimiter returns a limiter of 10 requests per hour with the policies of c. It is named after
// the test, because a request that the proxy delayed may reach the server during a later test.
func (l *serverFixture) newLimiter(c policy.Config) *limiter.Limiter {
	c.Observer = l.recorder.newObserver()
	return testutil.Must(limiter.New(testutil.Must(policy.Wrap(l.store, c)), l.Name(), limiter.IndividualFixedWindow{Limit: 10, Window: time.Hour}))
}

func TestLimiter_OnServer(t *testing.T) {
	persistentRetry := &policy.Retry{MaxAttempts: 1000, MaxDelay: 20 * time.Millisecond}
	runServerCases(t, map[string]func(*serverFixture){
		"a lost reply neither spends nor refunds twice, and a read is retried": func(l *serverFixture) {
			lim, ctx := l.newLimiter(policy.Config{Retry: persistentRetry}), l.Context()
			l.DropReplies(1)
			_, err := lim.AllowN(ctx, "k", 4)
			testutil.RequireErrorIs(l, err, bollard.ErrOutcomeUnknown)
			testutil.RequireEqual(l, testutil.Must(lim.Peek(ctx, "k")).Remaining, 6)
			l.DropReplies(1)
			testutil.RequireErrorIs(l, lim.Refund(ctx, "k", 1), bollard.ErrOutcomeUnknown)
			testutil.RequireEqual(l, testutil.Must(lim.Peek(ctx, "k")).Remaining, 7)
			l.DropReplies(1)
			testutil.RequireEqual(l, describeBatch(lim.AllowBatch(ctx, []string{"k", "k"})), "[error error]")
			testutil.RequireEqual(l, testutil.Must(lim.Peek(ctx, "k")).Remaining, 5)
			l.DropReplies(3) // more than the engine's own resend of a read absorbs
			testutil.RequireEqual(l, testutil.Must(lim.Peek(ctx, "k")).Remaining, 5)
			testutil.RequireEqual(l, l.recorder.getLastEvent().Attempts > 1, true)
		},
		"retries carry a call over refused connections": func(l *serverFixture) {
			l.RefuseConnections()
			testutil.WaitUntil(l, "the engine has noticed", func() bool {
				_, err := l.newLimiter(policy.Config{}).Allow(l.Context(), "other")
				return errors.Is(err, bollard.ErrUnavailable)
			})
			result := make(chan limiter.Result)
			go func() {
				r, _ := l.newLimiter(policy.Config{Retry: persistentRetry}).Allow(l.Context(), "k")
				result <- r
			}()
			time.Sleep(30 * time.Millisecond)
			l.Restore()
			testutil.RequireEqual(l, (<-result).Remaining, 9)
		},
		"a hung server gets degraded results and opens the breaker, while cached denials still apply": func(l *serverFixture) {
			lim := l.newLimiter(policy.Config{
				DenyCache: &policy.DenyCache{TTL: time.Hour}, Fallback: policy.FailOpen(),
				Breaker: &policy.Breaker{FailureThreshold: 2, RecoveryTimeout: time.Hour},
			})
			testutil.RequireEqual(l, describeResult(lim.AllowN(l.Context(), "spent", 10))+describeResult(lim.Allow(l.Context(), "spent")), "alloweddenied")
			l.Hang()
			testutil.WaitUntil(l, "the breaker opens", func() bool {
				ctx, cancel := context.WithTimeout(l.Context(), 20*time.Millisecond)
				defer cancel()
				_, _ = lim.Allow(ctx, "k")
				return l.recorder.formatStates() == "[open]"
			})
			testutil.RequireEqual(l, describeResult(lim.Allow(l.Context(), "k")), "allowed?")
			testutil.RequireEqual(l, l.recorder.getLastEvent().Attempts, 0)
			testutil.RequireEqual(l, describeResult(lim.Allow(l.Context(), "spent")), "denied")
		},
		"Timeout ends the wait for a slow server, whose request still counts once": func(l *serverFixture) {
			testutil.RequireEqual(l, describeResult(l.newLimiter(policy.Config{}).Allow(l.Context(), "k")), "allowed")
			l.SetLatency(300 * time.Millisecond)
			lim := l.newLimiter(policy.Config{Timeout: 200 * time.Millisecond, Retry: persistentRetry, Fallback: policy.FailClosed()})
			testutil.RequireEqual(l, describeResult(lim.Allow(l.Context(), "k")), "denied?")
			testutil.RequireErrorIs(l, l.recorder.getLastEvent().Err, bollard.ErrOutcomeUnknown, context.DeadlineExceeded)
			l.SetLatency(0)
			testutil.WaitUntil(l, "the take arrives", func() bool { return testutil.Must(lim.Peek(l.Context(), "k")).Remaining == 8 })
		},
		"an API fails open beside a login that fails closed, and both recover": func(l *serverFixture) {
			breaker := &policy.Breaker{FailureThreshold: 2, RecoveryTimeout: 20 * time.Millisecond}
			api := l.newLimiter(policy.Config{Breaker: breaker, Fallback: policy.FailOpen()})
			login := l.newLimiter(policy.Config{Breaker: breaker, Fallback: policy.FailClosed()})
			both := func() string {
				return describeResult(api.Peek(l.Context(), "k")) + " " + describeResult(login.Peek(l.Context(), "k"))
			}
			l.RefuseConnections()
			for range 5 {
				testutil.RequireEqual(l, both(), "allowed? denied?")
			}
			l.Restore()
			testutil.WaitUntil(l, "both recover", func() bool { return both() == "allowed allowed" })
			testutil.RequireEqual(l, strings.Count(l.recorder.formatStates(), "closed"), 2)
		},
		"a full server and a corrupt key leave the breaker closed": func(l *serverFixture) {
			lim := l.newLimiter(policy.Config{Breaker: &policy.Breaker{FailureThreshold: 1}, Fallback: policy.FailOpen()})
			testutil.RequireEqual(l, describeResult(lim.Allow(l.Context(), "k")), "allowed")
			for _, key := range l.server.ListKeys() {
				l.server.Do("SET", key, "corrupt")
			}
			_, err := lim.Allow(l.Context(), "k")
			testutil.RequireErrorIs(l, err, bollard.ErrCorrupt)
			l.server.Do("CONFIG", "SET", "maxmemory", "1")
			defer l.server.Do("CONFIG", "SET", "maxmemory", "0")
			testutil.RequireEqual(l, describeResult(lim.Allow(l.Context(), "other")), "allowed?")
			testutil.RequireErrorIs(l, l.recorder.getLastEvent().Err, bollard.ErrFull)
			testutil.RequireEqual(l, l.recorder.formatStates(), "[]")
		},
	})
}

func TestBreaker_IsolatesFailedShard(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	dead := cluster.Primaries[1]
	stores := []bollard.Store{connect(t, cluster.URL("redis")+"&timeout=20s"), connect(t, cluster.URL("valkey")+"&timeout=20s")}
	dead.Kill()
	keys := make([]string, 40)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	for _, store := range stores {
		var recorder eventRecorder
		wrapped := testutil.Must(policy.Wrap(store, policy.Config{
			Retry: &policy.Retry{}, Breaker: &policy.Breaker{FailureThreshold: 2, RecoveryTimeout: time.Hour},
			Fallback: policy.FailClosed(), Observer: recorder.newObserver(),
		}))
		lim := newPerMinuteLimiter(wrapped, "api", 100)
		for range 2 {
			for i, inBatch := range testutil.Must(lim.AllowBatch(t.Context(), keys)) {
				expected := "allowed"
				if wrapped.Shard(bollard.Key{Kind: bollard.KindLimit, Name: "api", ID: keys[i]}) == dead.Addr {
					expected = "denied?"
				}
				if actual := describeResult(inBatch, nil) + " " + describeResult(lim.Allow(t.Context(), keys[i])); actual != expected+" "+expected {
					t.Fatalf("key %d, in a batch and alone: actual %s, expected %s; %+v; %v", i, actual, expected, recorder.changes, recorder.getLastEvent().Err)
				}
			}
		}
		testutil.RequireEqual(t, recorder.formatStates(), "[open]")
		testutil.RequireEqual(t, recorder.changes[0].Shard, dead.Addr)
	}
}
