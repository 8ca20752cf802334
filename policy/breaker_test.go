package policy_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

const recoveryTimeout = 10 * time.Second

// openBreaker opens a breaker whose threshold is 2.
func (s *fixture) openBreaker() {
	s.Helper()
	s.injectFaults(newErrorFault(errRefused), lostReplyFault)
	s.assertAttempts(2, func() { s.consume("k", 1); s.consume("k", 1) })
	s.assertRejected()
}

func (s *fixture) assertRejected() {
	s.Helper()
	s.assertAttempts(0, func() { testutil.RequireErrorIs(s, s.allowErr("k"), policy.ErrBreakerOpen, bollard.ErrUnavailable) })
}

// startCall starts a call with fault m in a goroutine, and returns a function that waits for it.
func (s *fixture) startCall(m fault) (wait func()) {
	s.Helper()
	var call sync.WaitGroup
	s.injectFaults(m)
	s.assertAttempts(1, func() {
		call.Go(func() { _, _ = s.Allow(s.Context(), "k") })
		synctest.Wait()
	})
	return call.Wait
}

func TestBreaker_Transitions(t *testing.T) {
	refused := newErrorFault(errRefused)
	two := policy.Breaker{FailureThreshold: 2, RecoveryTimeout: recoveryTimeout}
	runCases(t, policy.Config{Breaker: &two}, map[string]func(*fixture){
		"only consecutive failures open it": func(s *fixture) {
			s.injectFaults(refused, noFault, refused, noFault)
			s.assertAttempts(4, func() { s.consume("k", 1); s.consume("k", 1); s.consume("k", 1); s.consume("k", 1) })
			s.openBreaker()
			testutil.RequireErrorIs(s, s.recorder.changes[0].Err, errReplyLost)
			testutil.RequireEqual(s, strings.Contains(s.allowErr("k").Error(), "connection reset"), true)
			testutil.RequireErrorIs(s, s.wrapped.Ping(s.ctx), policy.ErrBreakerOpen)
		},
		"denials, misses, bad arguments, corrupt keys and a full server are not failures": func(s *fixture) {
			s.consume("k", 10)
			for _, m := range []fault{
				noFault, newErrorFault(bollard.ErrNotFound), newErrorFault(bollard.ErrConflict),
				newErrorFault(bollard.ErrInvalid), newErrorFault(bollard.ErrCorrupt), newErrorFault(bollard.ErrFull),
			} {
				s.injectFaults(m, m, m)
				s.assertAttempts(3, func() { s.consume("k", 1); s.consume("k", 1); s.consume("k", 1) })
			}
			testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
		},
		"cancellations and already expired deadlines are not failures": func(s *fixture) {
			for range 3 {
				s.injectFaults(hangFault)
				s.cancelAfter(time.Second)
				testutil.RequireErrorIs(s, s.allowErr("k"), context.Canceled)
				s.setTimeout(0)
				testutil.RequireErrorIs(s, s.allowErr("k"), context.DeadlineExceeded)
			}
			testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
		},
		"a cancellation does not reset the failure count": func(s *fixture) {
			s.injectFaults(refused, hangFault, refused)
			for range 3 {
				s.cancelAfter(time.Second)
				s.consume("k", 1)
			}
			s.assertRejected()
		},
		"a hung store opens it under the callers' deadlines": func(s *fixture) {
			s.injectFaults(hangFault, hangFault)
			for range 2 {
				s.setTimeout(50 * time.Millisecond)
				s.consume("k", 1)
			}
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open]")
		},
		"one probe follows the recoveryTimeout time, and closes it": func(s *fixture) {
			s.openBreaker()
			time.Sleep(recoveryTimeout - 1)
			s.assertRejected()
			time.Sleep(time.Nanosecond)
			probe := s.startCall(newDelayFault(time.Second))
			s.assertRejected()
			probe()
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open half-open closed]")
			s.openBreaker()
		},
		"a late success does not close it, and a failed probe is followed by another": func(s *fixture) {
			late := s.startCall(newDelayFault(recoveryTimeout + time.Second))
			s.openBreaker()
			time.Sleep(recoveryTimeout)
			probe := s.startCall(func(context.Context, func()) error {
				time.Sleep(2 * time.Second)
				return errRefused
			})
			late()
			s.assertRejected()
			probe()
			s.assertRejected()
			time.Sleep(recoveryTimeout)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open half-open open half-open closed]")
		},
		"a probe that is cancelled or panics lets the next call probe": func(s *fixture) {
			s.openBreaker()
			time.Sleep(recoveryTimeout)
			s.injectFaults(hangFault, func(context.Context, func()) error { panic("a bug") }, func(context.Context, func()) error { panic("a bug") })
			s.cancelAfter(time.Second)
			s.consume("k", 1)
			s.ctx = s.Context()
			for _, call := range []func(){func() { s.consume("k", 1) }, func() { _, _ = s.AllowBatch(s.ctx, []string{"k"}) }} {
				func() {
					defer func() { testutil.RequireEqual[any](s, recover(), "a bug") }()
					call()
				}()
			}
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"a probe that never returns times out": func(s *fixture) {
			s.openBreaker()
			time.Sleep(recoveryTimeout)
			s.startCall(hangFault)
			time.Sleep(time.Minute)
			s.assertRejected()
			time.Sleep(recoveryTimeout)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
		},
		"while it is open, nothing waits for a retry": func(s *fixture) {
			s.openBreaker()
			s.setStore(policy.WithRetry(s.wrapped, policy.Retry{}))
			start := time.Now()
			s.assertRejected()
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "error")
			testutil.RequireEqual(s, time.Since(start), 0)
		},
		"each shard has a breaker, and a batch is one call to each": func(s *fixture) {
			s.getShard = func(k bollard.Key) string { return "shard " + k.ID }
			keys := []string{"k", "k", "k", "other"}
			for _, states := range []string{"[]", "[open]"} {
				s.injectFaults(refused, refused, refused)
				testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, keys)), "[error error error allowed]")
				testutil.RequireEqual(s, s.recorder.formatStates(), states)
			}
			testutil.RequireEqual(s, s.recorder.changes[0].Shard, "shard k")
			s.assertRejected()
			s.assertAttempts(1, func() {
				testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, keys)), "[error error error allowed]")
			})
			testutil.RequireEqual(s, s.consume("other", 1), "allowed")
		},
		"a Cluster's failed Pings open no breaker": func(s *fixture) {
			s.getShard = func(bollard.Key) string { return "shard" }
			s.engine.SetError(errRefused)
			for range 3 {
				testutil.RequireErrorIs(s, s.wrapped.Ping(s.ctx), errRefused)
			}
			testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
		},
		"the observer of a change may use the store": func(s *fixture) {
			var during error
			s.setStore(policy.Wrap(s.faultyStore, policy.Config{Breaker: &two, Observer: policy.Observer{
				BreakerChanged: func(policy.BreakerChange) { during = s.allowErr("k") },
			}}))
			s.openBreaker()
			testutil.RequireErrorIs(s, during, policy.ErrBreakerOpen)
		},
	})
}

func TestBreaker_ReportsChangesInOrderUnderLoad(t *testing.T) {
	t.Parallel()
	runWithFixture(t, policy.Config{Breaker: &policy.Breaker{FailureThreshold: 3, RecoveryTimeout: time.Millisecond}}, func(s *fixture) {
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for i := range 200 {
					s.engine.SetError(map[bool]error{true: errRefused}[i%10 < 5])
					s.consume("k", 1)
					time.Sleep(time.Millisecond)
				}
			})
		}
		callers.Wait()
		state := policy.BreakerClosed
		for _, c := range s.recorder.changes {
			testutil.RequireEqual(s, c.From, state)
			state = c.To
		}
		testutil.RequireEqual(s, len(s.recorder.changes) >= 60, true)
		testutil.RequireEqual(s, state, policy.BreakerClosed)
	})
}
