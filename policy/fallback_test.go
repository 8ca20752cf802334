package policy_test

import (
	"context"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

func TestFallback_Decisions(t *testing.T) {
	refused := newErrorFault(errRefused)
	runCases(t, policy.Config{Fallback: policy.FailOpen()}, map[string]func(*fixture){
		"FailOpen allows after each kind of failure": func(s *fixture) {
			s.consume("k", 10)
			for _, err := range []error{errRefused, errReplyLost, bollard.ErrFull} {
				s.injectFaults(newErrorFault(err))
				testutil.RequireEqual(s, testutil.Must(s.AllowN(s.ctx, "k", 3)), limiter.Result{Allowed: true, Degraded: true, Limit: 10, Remaining: 7})
			}
			testutil.RequireEqual(s, s.consume("k", 1), "denied")
		},
		"FailClosed denies, and reports the lowest limit": func(s *fixture) {
			s.setStore(policy.WithFallback(s.faultyStore, policy.FailClosed()))
			s.injectFaults(refused, refused, refused)
			actual := testutil.Must(limiter.AllowAll(s.ctx,
				limiter.Check{Limiter: s.Limiter, Key: "k"}, limiter.Check{Limiter: newPerMinuteLimiter(s.wrapped, "small", 2), Key: "k"}))
			testutil.RequireEqual(s, actual, limiter.Result{Degraded: true, Limit: 2, RetryAfter: time.Second, Check: 1})
			start := time.Now()
			testutil.RequireNoError(s, s.Wait(s.ctx, "k"))
			testutil.RequireEqual(s, time.Since(start), 2*time.Second)
		},
		"FailTo limits on the standby, and returns the first error if that fails too": func(s *fixture) {
			standby := newMemory(s.T)
			s.setStore(policy.WithFallback(s.faultyStore, policy.FailTo(standby)))
			s.engine.SetError(errRefused)
			testutil.RequireEqual(s, s.consume("k", 10), "allowed?")
			testutil.RequireEqual(s, s.consume("k", 1), "denied?")
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k", "other"})), "[denied? allowed?]")
			standby.SetError(context.Canceled)
			testutil.RequireErrorIs(s, s.allowErr("k"), errRefused)
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[error]")
			s.engine.SetError(nil)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed")
			standby.SetError(nil)
			testutil.RequireNoError(s, s.wrapped.Close())
			testutil.RequireNoError(s, standby.Ping(s.ctx))
		},
		"the standby answers even if a hung store used up the deadline": func(s *fixture) {
			s.setStore(policy.WithFallback(s.faultyStore, policy.FailTo(newMemory(s.T))))
			s.injectFaults(hangFault)
			s.setTimeout(time.Second)
			testutil.RequireEqual(s, s.consume("k", 1), "allowed?")
		},
		"without one, the error is returned": func(s *fixture) {
			s.setStore(policy.WithFallback(s.faultyStore, policy.Fallback{}))
			s.injectFaults(refused)
			testutil.RequireErrorIs(s, s.allowErr("k"), errRefused)
		},
		"it does not hide errors other than store failures": func(s *fixture) {
			for _, err := range []error{bollard.ErrInvalid, bollard.ErrCorrupt, bollard.ErrClosed} {
				s.injectFaults(newErrorFault(err))
				testutil.RequireErrorIs(s, s.allowErr("k"), err)
			}
		},
		"it does not apply to a canceled or already expired context": func(s *fixture) {
			s.injectFaults(hangFault, hangFault)
			s.cancelAfter(time.Second)
			testutil.RequireErrorIs(s, s.allowErr("k"), context.Canceled)
			s.cancelAfter(time.Second)
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[error]")
			s.setTimeout(0)
			testutil.RequireErrorIs(s, s.allowErr("k"), context.DeadlineExceeded)
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[error]")
		},
		"it reports no Reset, Refund, Block or Ping as done": func(s *fixture) {
			s.engine.SetError(errRefused)
			for _, f := range []policy.Fallback{policy.FailOpen(), policy.FailClosed(), policy.FailTo(newMemory(s.T))} {
				s.setStore(policy.WithFallback(s.faultyStore, f))
				for _, err := range []error{s.Reset(s.ctx, "k"), s.Refund(s.ctx, "k", 1), s.Block(s.ctx, "k", time.Hour), s.wrapped.Ping(s.ctx)} {
					testutil.RequireErrorIs(s, err, errRefused)
				}
			}
		},
		"in a batch it applies only to the items that failed": func(s *fixture) {
			s.consume("a", 10)
			s.injectFaults(noFault, refused, newErrorFault(bollard.ErrCorrupt), lostReplyFault)
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"a", "b", "c", "d", "e"})), "[denied allowed? error allowed? allowed]")
		},
	})
}
