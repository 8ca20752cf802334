package policy_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

// newLatencyFault simulates a healthy store that replies after latency, unless ctx expires first.
func newLatencyFault(latency time.Duration) fault {
	return func(ctx context.Context, apply func()) error {
		apply()
		select {
		case <-time.After(latency):
			return nil
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", bollard.ErrOutcomeUnknown, ctx.Err())
		}
	}
}

// assertCallerTimesOut makes 20 calls with the given timeout on a store with the given latency, and
// checks that neither the breaker nor the fallback treats them as store failures.
func (s *fixture) assertCallerTimesOut(timeout, latency time.Duration) {
	s.Helper()
	for range 10 {
		s.injectFaults(newLatencyFault(latency), newLatencyFault(latency))
		s.setTimeout(timeout)
		testutil.RequireErrorIs(s, s.allowErr("k"), context.DeadlineExceeded, bollard.ErrOutcomeUnknown)
		testutil.RequireEqual(s, s.recorder.getLastEvent().Outcome, policy.OutcomeCanceled)
		s.setTimeout(timeout)
		testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[error]")
	}
	testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
	s.ctx = s.Context()
	testutil.RequireEqual(s, s.consume("k", 1), "denied")
}

func TestDeadline_AttributesExpiry(t *testing.T) {
	config := policy.Config{Breaker: &policy.Breaker{}, Fallback: policy.FailOpen()}
	runCases(t, config, map[string]func(*fixture){
		"a deadline below the minimum reply window is not a store failure": func(s *fixture) {
			s.consume("k", 10)
			s.assertCallerTimesOut(20*time.Microsecond, time.Millisecond)
		},
		"a deadline below the store's normal latency is not a store failure": func(s *fixture) {
			s.injectFaults(newLatencyFault(80 * time.Millisecond))
			s.consume("k", 10)
			s.assertCallerTimesOut(50*time.Millisecond, 80*time.Millisecond)
		},
		"a deadline that is too short for a large batch is not a store failure": func(s *fixture) {
			s.injectFaults(slices.Repeat([]fault{hangFault}, 1000)...)
			s.setTimeout(30 * time.Millisecond)
			testutil.RequireErrorIs(s, testutil.ErrorOf(s.AllowBatch(s.ctx, slices.Repeat([]string{"k"}, 1000))), context.DeadlineExceeded)
			testutil.RequireEqual(s, s.recorder.getLastEvent().Fallback, false)
		},
		"a hung store opens the breaker under 50 ms deadlines, even after a slow reply": func(s *fixture) {
			s.injectFaults(noFault, newLatencyFault(2*time.Second))
			s.consume("k", 1)
			s.consume("k", 1)
			for range 5 {
				s.injectFaults(hangFault)
				s.setTimeout(50 * time.Millisecond)
				testutil.RequireEqual(s, s.consume("k", 1), "allowed?")
			}
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open]")
		},
		"a probe with a short deadline does not reopen the breaker": func(s *fixture) {
			for range 5 {
				s.injectFaults(newErrorFault(errRefused))
				s.consume("k", 1)
			}
			time.Sleep(5 * time.Second)
			s.injectFaults(hangFault)
			s.setTimeout(20 * time.Microsecond)
			testutil.RequireEqual(s, s.consume("k", 1), "error")
			s.ctx = s.Context()
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open half-open closed]")
		},
		"Config.Timeout is a store failure, however short": func(s *fixture) {
			s.setStore(policy.Wrap(s.faultyStore, policy.Config{
				Timeout: time.Millisecond, Breaker: &policy.Breaker{FailureThreshold: 2}, Observer: s.recorder.newObserver(),
			}))
			notSent := func(ctx context.Context, _ func()) error {
				<-ctx.Done()
				return errs.Unavailable(ctx.Err())
			}
			s.injectFaults(notSent, hangFault)
			const cause = ": no reply within policy.Config.Timeout (1ms)"
			testutil.RequireErrorContains(s, s.allowErr("k"), bollard.ErrUnavailable, bollard.ErrUnavailable.Error()+cause)
			testutil.RequireEqual(s, s.recorder.getLastEvent().Outcome, policy.OutcomeError)
			err := testutil.ErrorOf(s.AllowBatch(s.ctx, []string{"k"}))
			testutil.RequireErrorContains(s, err, bollard.ErrOutcomeUnknown, bollard.ErrOutcomeUnknown.Error()+cause)
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open]")
		},
	})
}

func TestDeadline_OnServer(t *testing.T) {
	runServerCases(t, map[string]func(*serverFixture){
		"20 µs deadlines leave the breaker closed, and a hung server opens it under 50 ms deadlines": func(l *serverFixture) {
			lim := l.newLimiter(policy.Config{Breaker: &policy.Breaker{RecoveryTimeout: time.Hour}, Fallback: policy.FailOpen()})
			allowWithin := func(timeout time.Duration) string {
				ctx, cancel := context.WithTimeout(l.Context(), timeout)
				defer cancel()
				return describeResult(lim.Allow(ctx, "k"))
			}
			for range 10 {
				testutil.RequireEqual(l, allowWithin(time.Minute), "allowed")
			}
			for range 20 {
				if result := allowWithin(20 * time.Microsecond); result != "error" && result != "denied" {
					l.Fatalf("an exhausted key returned %s", result)
				}
			}
			testutil.RequireEqual(l, l.recorder.formatStates(), "[]")
			testutil.RequireEqual(l, allowWithin(time.Minute), "denied")

			l.Hang()
			testutil.WaitUntil(l, "the breaker opens", func() bool {
				allowWithin(50 * time.Millisecond)
				return l.recorder.formatStates() == "[open]"
			})
			testutil.RequireEqual(l, allowWithin(time.Minute), "allowed?")
		},
		"a server that hangs after slow replies opens the breaker under 50 ms deadlines": func(l *serverFixture) {
			lim := l.newLimiter(policy.Config{Breaker: &policy.Breaker{RecoveryTimeout: time.Hour}})
			allowBriefly := func() error {
				ctx, cancel := context.WithTimeout(l.Context(), 50*time.Millisecond)
				defer cancel()
				return testutil.ErrorOf(lim.Allow(ctx, "k"))
			}
			l.SetLatency(40 * time.Millisecond) // raises the estimates of both the engine and the wrapper
			for range 2 {
				testutil.Must(lim.Allow(l.Context(), "k"))
			}
			l.Hang()
			testutil.RequireErrorIs(l, allowBriefly(), context.DeadlineExceeded)
			testutil.WaitUntil(l, "the breaker opens", func() bool { return errors.Is(allowBriefly(), policy.ErrBreakerOpen) })
		},
		"a slow server that still replies leaves the breaker closed under 50 ms deadlines": func(l *serverFixture) {
			lim := l.newLimiter(policy.Config{Breaker: &policy.Breaker{FailureThreshold: 1}})
			l.SetLatency(100 * time.Millisecond)
			testutil.Must(lim.Allow(l.Context(), "k"))
			for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(10 * time.Millisecond) {
				ctx, cancel := context.WithTimeout(l.Context(), 50*time.Millisecond)
				testutil.RequireErrorIs(l, testutil.ErrorOf(lim.Allow(ctx, "k")), context.DeadlineExceeded)
				cancel()
			}
			testutil.RequireEqual(l, l.recorder.formatStates(), "[]")
		},
		"the error of Config.Timeout reports a store failure, and omits the key": func(l *serverFixture) {
			lim := l.newLimiter(policy.Config{Timeout: 50 * time.Millisecond, Breaker: &policy.Breaker{FailureThreshold: 1, RecoveryTimeout: time.Hour}})
			l.Hang()
			timeoutErr := testutil.ErrorOf(lim.In("secret-tenant").Peek(l.Context(), "secret-key"))
			testutil.RequireErrorContains(l, timeoutErr, context.DeadlineExceeded, "store unavailable", "policy.Config.Timeout")
			rejectionErr := testutil.ErrorOf(lim.Allow(l.Context(), "secret-key"))
			testutil.RequireErrorIs(l, rejectionErr, policy.ErrBreakerOpen)
			if text := fmt.Sprint(errors.Join(timeoutErr, rejectionErr), l.recorder.events, l.recorder.changes); strings.Contains(text, "secret") {
				l.Fatalf("a key appears in %s", text)
			}
		},
	})
}
