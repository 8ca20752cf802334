package policy_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

func TestWrap_RejectsInvalidConfig(t *testing.T) {
	t.Parallel()
	for field, c := range map[string]policy.Config{
		"DenyCache.MaxSize":        {DenyCache: &policy.DenyCache{MaxSize: -1}},
		"DenyCache.TTL":            {DenyCache: &policy.DenyCache{TTL: -1}},
		"Retry.MaxAttempts":        {Retry: &policy.Retry{MaxAttempts: -1}},
		"Retry.BaseDelay":          {Retry: &policy.Retry{BaseDelay: -1}},
		"Retry.MaxDelay":           {Retry: &policy.Retry{MaxDelay: -1}},
		"at most MaxDelay":         {Retry: &policy.Retry{BaseDelay: time.Minute, MaxDelay: time.Second}},
		"Breaker.FailureThreshold": {Breaker: &policy.Breaker{FailureThreshold: -1}},
		"Breaker.RecoveryTimeout":  {Breaker: &policy.Breaker{RecoveryTimeout: -1}},
		"Timeout":                  {Timeout: -1},
		"FailTo":                   {Fallback: policy.FailTo((*memory.Store)(nil))},
	} {
		s, err := policy.Wrap(newMemory(t), c)
		if testutil.RequireErrorIs(t, err, bollard.ErrInvalid); s != nil || !strings.Contains(err.Error(), field) {
			t.Errorf("actual %v, expected an error that names %s", err, field)
		}
	}
	_, err := policy.WithRetry(nil, policy.Retry{})
	testutil.RequireErrorIs(t, err, bollard.ErrNoStore)
}

func TestObserver_Events(t *testing.T) {
	refused := newErrorFault(errRefused)
	every := policy.Config{
		DenyCache: &policy.DenyCache{}, Retry: &policy.Retry{MaxAttempts: 2}, Breaker: &policy.Breaker{FailureThreshold: 2},
		Timeout: time.Minute, Fallback: policy.FailOpen(),
	}
	runCases(t, every, map[string]func(*fixture){
		"it sees every denial, cached or not": func(s *fixture) {
			s.Limiter = newPerMinuteLimiter(s.wrapped, "small", 2)
			counts := map[string]int{}
			for range 10 {
				s.consume("k", 1)
				e := s.recorder.getLastEvent()
				counts[fmt.Sprint(e.Outcome, " ", e.Cached, e.Attempts)]++
			}
			testutil.RequireEqual(s, fmt.Sprint(counts), "map[allowed false 1:2 denied false 1:1 denied true 0:7]")
		},
		"it is told the operation, the feature and the time, and never the key": func(s *fixture) {
			s.injectFaults(newDelayFault(time.Second))
			testutil.RequireNoError(s, s.In("secret").Reset(s.ctx, "secret"))
			expected := policy.Event{
				Name: "LimitAdjust", Kind: bollard.KindLimit, Feature: "api", Items: 1,
				Duration: time.Second, Attempts: 1,
			}
			expected.Tally[policy.OutcomeOK] = 1
			testutil.RequireEqual(s, s.recorder.getLastEvent(), expected)
		},
		"it receives the error that the fallback replaced": func(s *fixture) {
			s.injectFaults(refused, refused)
			for _, expected := range []struct {
				attempts int
				err      error
			}{{2, errRefused}, {0, policy.ErrBreakerOpen}} {
				testutil.RequireEqual(s, s.consume("k", 1), "allowed?")
				e := s.recorder.getLastEvent()
				testutil.RequireEqual(s, fmt.Sprint(e.Outcome, e.Fallback, e.Attempts), fmt.Sprint(policy.OutcomeAllowed, true, expected.attempts))
				testutil.RequireErrorIs(s, e.Err, expected.err)
			}
		},
		"a denial of AllowAll names the limiter that denied": func(s *fixture) {
			checks := []limiter.Check{{Limiter: s.Limiter, Key: "k"}, {Limiter: newPerMinuteLimiter(s.wrapped, "tokens", 1), Key: "k"}}
			for _, expected := range []string{"api allowed false", "tokens denied false", "tokens denied true"} {
				testutil.Must(limiter.AllowAll(s.ctx, checks...))
				e := s.recorder.getLastEvent()
				testutil.RequireEqual(s, fmt.Sprint(e.Feature, " ", e.Outcome, e.Cached), expected)
			}
		},
		"it can tell errors apart": func(s *fixture) {
			for expected, m := range map[string]fault{
				"miss": newErrorFault(bollard.ErrNotFound), "conflict": newErrorFault(bollard.ErrConflict),
				"error": newErrorFault(bollard.ErrCorrupt), "canceled": hangFault,
			} {
				s.injectFaults(m)
				s.cancelAfter(time.Second)
				testutil.RequireErrorIs(s, s.allowErr("k"), s.recorder.getLastEvent().Err)
				testutil.RequireEqual(s, s.recorder.getLastEvent().Outcome.String(), expected)
			}
		},
		"a batch is one event, with a tally": func(s *fixture) {
			s.exhaustLimit("a")
			s.injectFaults(noFault, newErrorFault(bollard.ErrCorrupt), lostReplyFault)
			_, _ = s.AllowBatch(s.ctx, []string{"a", "b", "c", "d"})
			expected := policy.Event{
				Name: "LimitTakeMany", Kind: bollard.KindLimit, Feature: "api", Items: 4,
				Outcome: policy.OutcomeError, Attempts: 1, Cached: true, Fallback: true, Err: errReplyLost,
			}
			expected.Tally[policy.OutcomeAllowed], expected.Tally[policy.OutcomeDenied], expected.Tally[policy.OutcomeError] = 2, 1, 1
			testutil.RequireEqual(s, s.recorder.getLastEvent(), expected)
		},
		"the context from Start reaches the store and Done": func(s *fixture) {
			type span struct{}
			var trail []any
			s.setStore(policy.Wrap(s.faultyStore, policy.Config{Timeout: time.Second, Observer: policy.Observer{
				Start: func(ctx context.Context, op policy.Operation) context.Context {
					return context.WithValue(ctx, span{}, op.Name)
				},
				Done: func(ctx context.Context, _ policy.Event) { trail = append(trail, ctx.Value(span{})) },
			}}))
			s.injectFaults(func(ctx context.Context, _ func()) error {
				trail = append(trail, ctx.Value(span{}))
				return errRefused
			})
			s.consume("k", 1)
			testutil.RequireEqual(s, fmt.Sprint(trail), "[LimitTake LimitTake]")
		},
		"after Close, an open breaker and its fallback are bypassed and ErrClosed is returned": func(s *fixture) {
			s.injectFaults(refused, refused)
			s.consume("k", 1)
			testutil.RequireNoError(s, s.wrapped.Close())
			testutil.RequireErrorIs(s, s.allowErr("k"), bollard.ErrClosed)
			testutil.RequireErrorIs(s, s.recorder.getLastEvent().Err, bollard.ErrClosed)
		},
	})
}
