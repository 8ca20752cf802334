package policy_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

func TestShed_Policies(t *testing.T) {
	overloaded := newErrorFault(bollard.ErrShed)
	shedForDeadline := newErrorFault(fmt.Errorf("%w: %w", bollard.ErrShed, context.DeadlineExceeded))
	config := policy.Config{
		Retry: &policy.Retry{MaxAttempts: 2}, Breaker: &policy.Breaker{FailureThreshold: 2}, Fallback: policy.FailOpen(), Timeout: time.Second,
	}
	runCases(t, config, map[string]func(*fixture){
		"an overload is retried and gets the fallback, but does not open the breaker": func(s *fixture) {
			s.injectFaults(slices.Repeat([]fault{overloaded}, 4)...)
			s.assertAttempts(4, func() {
				testutil.RequireEqual(s, s.consume("k", 1), "allowed?")
				testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[allowed?]")
			})
			testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
		},
		"a shed call does not reset the failure count": func(s *fixture) {
			s.injectFaults(lostReplyFault, overloaded, lostReplyFault)
			s.consume("k", 1)
			s.consume("k", 1)
			testutil.RequireEqual(s, s.recorder.formatStates(), "[open]")
		},
		"a call shed for the caller's deadline gets no retry and no fallback": func(s *fixture) {
			s.injectFaults(shedForDeadline, shedForDeadline)
			s.setTimeout(500 * time.Millisecond)
			s.assertAttempts(2, func() {
				testutil.RequireErrorIs(s, s.allowErr("k"), bollard.ErrShed, context.DeadlineExceeded)
				testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"k"})), "[error]")
			})
			testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
		},
		"a call shed for Config.Timeout gets the fallback": func(s *fixture) {
			s.injectFaults(shedForDeadline, shedForDeadline)
			s.assertAttempts(2, func() {
				testutil.RequireEqual(s, s.consume("k", 1), "allowed?")
				s.setTimeout(time.Minute)
				testutil.RequireEqual(s, s.consume("k", 1), "allowed?")
			})
			testutil.RequireErrorContains(s, s.recorder.getLastEvent().Err, bollard.ErrShed, "policy.Config.Timeout")
			testutil.RequireEqual(s, s.recorder.formatStates(), "[]")
		},
	})
}
