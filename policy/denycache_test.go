package policy_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

// exhaustLimit consumes the whole limit of key, and triggers its first denial.
func (s *fixture) exhaustLimit(key string) {
	s.Helper()
	testutil.RequireEqual(s, s.consume(key, 10), "allowed")
	testutil.RequireEqual(s, s.consume(key, 1), "denied")
}

func TestDenyCache_Entries(t *testing.T) {
	runCases(t, policy.Config{DenyCache: &policy.DenyCache{MaxSize: 3, TTL: 40 * time.Second}}, map[string]func(*fixture){
		"an entry counts down, and expires with its TTL or its RetryAfter": func(s *fixture) {
			s.exhaustLimit("k")
			for _, step := range []struct {
				sleep, left time.Duration
				sends       int64
			}{{0, time.Minute, 0}, {39 * time.Second, 21 * time.Second, 0}, {time.Second, 20 * time.Second, 1}, {20*time.Second - 1, 1, 0}} {
				time.Sleep(step.sleep)
				s.assertAttempts(step.sends, func() {
					testutil.RequireEqual(s, testutil.Must(s.Allow(s.ctx, "k")), limiter.Result{Limit: 10, RetryAfter: step.left, ResetAfter: step.left})
				})
			}
			time.Sleep(time.Nanosecond)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"a slow reply does not make a denial last longer": func(s *fixture) {
			s.consume("k", 10)
			time.Sleep(50 * time.Second)
			s.injectFaults(newDelayFault(4 * time.Second))
			testutil.RequireEqual(s, s.consume("k", 1), "denied")
			time.Sleep(6 * time.Second)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"a denial does not match a smaller cost, whose success invalidates it": func(s *fixture) {
			s.consume("k", 7)
			testutil.RequireEqual(s, testutil.Must(s.AllowN(s.ctx, "k", 5)).Remaining, 3)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
			testutil.RequireEqual(s, testutil.Must(s.AllowN(s.ctx, "k", 5)).Remaining, 2)
		},
		"a denial does not match another key, name, scope or limit": func(s *fixture) {
			s.exhaustLimit("k")
			testutil.RequireEqual(s, s.consume("other", 1), "allowed")
			for _, l := range []*limiter.Limiter{newPerMinuteLimiter(s.wrapped, "other", 10), s.In("scope"), newPerMinuteLimiter(s.wrapped, "api", 11)} {
				testutil.RequireEqual(s, describeResult(l.Allow(s.ctx, "k")), "allowed")
			}
		},
		"Peek bypasses the cache": func(s *fixture) {
			s.consume("k", 10)
			s.assertAttempts(3, func() {
				testutil.RequireEqual(s, describeResult(s.Peek(s.ctx, "k")), "denied")
				testutil.RequireEqual(s, s.consume("k", 1), "denied")
				testutil.RequireEqual(s, describeResult(s.Peek(s.ctx, "k")), "denied")
			})
		},
		"the least recently used entry is evicted": func(s *fixture) {
			for _, key := range []string{"a", "b", "c"} {
				s.exhaustLimit(key)
			}
			s.consume("a", 1)
			s.exhaustLimit("d")
			s.assertAttempts(0, func() {
				testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"a", "c", "d"})), "[denied denied denied]")
			})
			s.assertAttempts(1, func() { s.consume("b", 1) })
		},
		"Reset, Refund and Block clear it": func(s *fixture) {
			s.exhaustLimit("k")
			testutil.RequireNoError(s, s.Reset(s.ctx, "k"))
			s.exhaustLimit("k")
			testutil.RequireNoError(s, s.Refund(s.ctx, "k", 1))
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
			testutil.RequireEqual(s, s.consume("k", 1), "denied")
			testutil.RequireNoError(s, s.Block(s.ctx, "k", time.Hour))
			testutil.RequireEqual(s, testutil.Must(s.Allow(s.ctx, "k")).RetryAfter, time.Hour)
		},
		"a Reset that may have happened clears it, and one that did not leaves it": func(s *fixture) {
			s.exhaustLimit("k")
			s.injectFaults(newErrorFault(errRefused), lostReplyFault)
			testutil.RequireErrorIs(s, s.Reset(s.ctx, "k"), bollard.ErrUnavailable)
			s.assertAttempts(0, func() { testutil.RequireEqual(s, s.consume("k", 1), "denied") })
			testutil.RequireErrorIs(s, s.Reset(s.ctx, "k"), bollard.ErrOutcomeUnknown)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"a denial in flight during a Reset is not cached": func(s *fixture) {
			s.consume("k", 10)
			s.injectFaults(newDelayFault(time.Second))
			var late sync.WaitGroup
			late.Go(func() { s.consume("k", 1) })
			synctest.Wait()
			testutil.RequireNoError(s, s.Reset(s.ctx, "k"))
			late.Wait()
			testutil.RequireEqual(s, s.recorder.getLastEvent().Outcome, policy.OutcomeDenied)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"a denial received during a Refund is invalidated": func(s *fixture) {
			s.consume("k", 10)
			s.injectFaults(func(_ context.Context, apply func()) error {
				testutil.RequireEqual(s, s.consume("k", 1), "denied")
				apply()
				return nil
			})
			testutil.RequireNoError(s, s.Refund(s.ctx, "k", 1))
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"a joint denial holds for those checks only, until any of their keys is reset": func(s *fixture) {
			users := newPerMinuteLimiter(s.wrapped, "users", 1).In("acme")
			as := func(user string) string {
				return describeResult(limiter.AllowAll(s.ctx, limiter.Check{Limiter: s.Limiter, Key: "acme"}, limiter.Check{Limiter: users, Key: user}))
			}
			s.assertAttempts(2, func() { testutil.RequireEqual(s, as("ann")+as("ann")+as("ann"), "alloweddenieddenied") })
			testutil.RequireEqual(s, as("bo"), "allowed")
			testutil.RequireEqual(s, s.consume("acme", 1), "allowed")
			testutil.RequireNoError(s, users.Reset(s.ctx, "ann"))
			testutil.RequireEqual(s, as("ann"), "allowed")
		},
		"a batch sends only uncached items, and adds its denials": func(s *fixture) {
			s.exhaustLimit("a")
			s.consume("c", 10)
			for _, sent := range []int64{2, 1} {
				s.assertAttempts(sent, func() {
					testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"a", "b", "c"})), "[denied allowed denied]")
				})
			}
		},
		"a degraded denial is not cached": func(s *fixture) {
			s.setStore(policy.WithDenyCache(testutil.Must(policy.WithFallback(s.faultyStore, policy.FailClosed())), policy.DenyCache{}))
			s.injectFaults(newErrorFault(errRefused), newErrorFault(errRefused))
			testutil.RequireEqual(s, s.consume("k", 1), "denied?")
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[denied?]")
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"it answers neither a cancelled call nor one after Close": func(s *fixture) {
			s.exhaustLimit("k")
			ctx, cancel := context.WithCancel(s.ctx)
			cancel()
			testutil.RequireEqual(s, describeResult(s.Allow(ctx, "k")), "error")
			testutil.RequireNoError(s, s.wrapped.Close())
			testutil.RequireErrorIs(s, s.allowErr("k"), bollard.ErrClosed)
		},
	})
}

func TestBreaker_IgnoresCachedDenials(t *testing.T) {
	check := func(s *fixture) {
		s.exhaustLimit("k")
		s.engine.SetError(errRefused)
		for range 5 {
			testutil.RequireEqual(s, s.consume("k", 1), "denied")
			s.assertAttempts(1, func() { s.consume("other", 1) })
		}
		testutil.RequireErrorIs(s, s.allowErr("other"), policy.ErrBreakerOpen)
		testutil.RequireEqual(s, s.consume("k", 1), "denied")
	}
	runCases(t, policy.Config{DenyCache: &policy.DenyCache{}, Breaker: &policy.Breaker{}}, map[string]func(*fixture){
		"in one wrapper": check,
		"with the cache outside": func(s *fixture) {
			s.setStore(policy.WithDenyCache(testutil.Must(policy.WithBreaker(s.faultyStore, policy.Breaker{})), policy.DenyCache{}))
			check(s)
		},
		"with the cache inside": func(s *fixture) {
			s.setStore(policy.WithBreaker(testutil.Must(policy.WithDenyCache(s.faultyStore, policy.DenyCache{})), policy.Breaker{}))
			check(s)
		},
	})
}

func TestDenyCache_HitDoesNotAllocate(t *testing.T) {
	runWithFixture(t, policy.Config{}, func(s *fixture) {
		s.setStore(policy.Wrap(s.faultyStore, policy.Config{
			DenyCache: &policy.DenyCache{}, Retry: &policy.Retry{}, Breaker: &policy.Breaker{}, Timeout: time.Second,
			Fallback: policy.FailOpen(), Observer: policy.Observer{Done: func(context.Context, policy.Event) {}},
		}))
		s.exhaustLimit("k")
		s.assertAttempts(0, func() { testutil.RequireEqual(s, testing.AllocsPerRun(100, func() { _, _ = s.Allow(s.ctx, "k") }), 0) })
	})
}

func TestDenyCache_RespectsMaxSize(t *testing.T) {
	t.Parallel()
	const size, keys = 2050, 3000
	runWithFixture(t, policy.Config{DenyCache: &policy.DenyCache{MaxSize: size}}, func(s *fixture) {
		for i := range keys {
			s.exhaustLimit(strconv.Itoa(i))
		}
		s.engine.SetError(errRefused)
		kept := 0
		for i := range keys {
			if s.consume(strconv.Itoa(i), 1) == "denied" {
				kept++
			}
		}
		if kept > size || kept < size*9/10 {
			s.Fatalf("%d entries, expected nearly %d", kept, size)
		}
	})
}

func TestDenyCache_ResetInvalidatesUnderConcurrency(t *testing.T) {
	t.Parallel()
	l := newPerMinuteLimiter(testutil.Must(policy.WithDenyCache(newMemory(t), policy.DenyCache{TTL: time.Hour})), "api", 1_000_000)
	var others sync.WaitGroup
	for range 3 {
		others.Go(func() {
			for range 2000 {
				_, _ = l.Allow(t.Context(), "k")
			}
		})
	}
	defer others.Wait()
	for range 1000 {
		testutil.RequireNoError(t, l.Block(t.Context(), "k", time.Hour))
		testutil.RequireEqual(t, describeResult(l.Allow(t.Context(), "k")), "denied")
		testutil.RequireNoError(t, l.Reset(t.Context(), "k"))
		testutil.RequireEqual(t, describeResult(l.Allow(t.Context(), "k")), "allowed")
	}
}
