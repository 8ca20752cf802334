package policy_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/policy"
)

func (s *fixture) peekErr() error {
	_, err := s.Peek(s.ctx, "k")
	return err
}

// setTimeout gives the fixture's later calls a deadline d from now.
func (s *fixture) setTimeout(d time.Duration) {
	ctx, cancel := context.WithTimeout(s.Context(), d)
	s.Cleanup(cancel)
	s.ctx = ctx
}

// cancelAfter cancels the context of the fixture's later calls after d.
func (s *fixture) cancelAfter(d time.Duration) {
	ctx, cancel := context.WithCancel(s.Context())
	s.Cleanup(cancel)
	time.AfterFunc(d, cancel)
	s.ctx = ctx
}

func TestRetry_Attempts(t *testing.T) {
	refused := newErrorFault(errRefused)
	runCases(t, policy.Config{Retry: &policy.Retry{}}, map[string]func(*fixture){
		"ErrUnavailable is tried three times": func(s *fixture) {
			s.injectFaults(refused, newErrorFault(bollard.ErrFull))
			testutil.RequireEqual(s, testutil.Must(s.Allow(s.ctx, "k")).Remaining, 9)
			s.injectFaults(refused, refused, refused)
			s.assertAttempts(3, func() { testutil.RequireErrorIs(s, s.allowErr("k"), errRefused) })
		},
		"a definitive result is not retried": func(s *fixture) {
			for _, err := range []error{bollard.ErrInvalid, bollard.ErrCorrupt, bollard.ErrNotFound, bollard.ErrConflict, bollard.ErrClosed} {
				s.injectFaults(newErrorFault(err))
				s.assertAttempts(1, func() { testutil.RequireErrorIs(s, s.peekErr(), err) })
			}
		},
		"a write whose outcome is unknown is not retried": func(s *fixture) {
			s.injectFaults(refused, lostReplyFault)
			s.assertAttempts(2, func() { testutil.RequireErrorIs(s, s.allowErr("k"), bollard.ErrOutcomeUnknown) })
		},
		"an unknown outcome persists until a definitive result": func(s *fixture) {
			for _, later := range []error{errRefused, bollard.ErrFull, bollard.ErrClosed, bollard.ErrInvalid, errReplyLost} {
				s.injectFaults(lostReplyFault, newErrorFault(later), newErrorFault(later))
				testutil.RequireErrorIs(s, s.peekErr(), bollard.ErrOutcomeUnknown)
			}
			s.injectFaults(lostReplyFault, refused)
			testutil.RequireNoError(s, s.peekErr())
			s.injectFaults(lostReplyFault, newErrorFault(bollard.ErrNotFound))
			testutil.RequireEqual(s, describeSentinels(s.peekErr()), "not found")
		},
		"an unknown outcome persists when the breaker opens": func(s *fixture) {
			s.setStore(policy.Wrap(s.faultyStore, policy.Config{Retry: &policy.Retry{}, Breaker: &policy.Breaker{FailureThreshold: 1}}))
			s.injectFaults(lostReplyFault)
			s.assertAttempts(1, func() { testutil.RequireErrorIs(s, s.peekErr(), bollard.ErrOutcomeUnknown) })
			testutil.RequireEqual(s, describeSentinels(s.peekErr()), "store unavailable")
		},
		"an unknown outcome persists when the caller cancels during backoff": func(s *fixture) {
			s.injectFaults(lostReplyFault)
			s.cancelAfter(time.Millisecond)
			s.assertAttempts(1, func() { testutil.RequireErrorIs(s, s.peekErr(), bollard.ErrOutcomeUnknown, context.Canceled) })
		},
		"a delay that would exceed the deadline stops the retries": func(s *fixture) {
			s.injectFaults(refused)
			s.setTimeout(4 * time.Millisecond)
			testutil.RequireErrorIs(s, s.allowErr("k"), errRefused)
			testutil.RequireEqual(s, s.recorder.getLastEvent().Duration, 0)
		},
		"delays double, with jitter, up to MaxDelay": func(s *fixture) {
			s.setStore(policy.WithRetry(s.faultyStore, policy.Retry{MaxAttempts: 7, BaseDelay: time.Second, MaxDelay: 8 * time.Second}))
			firsts := map[time.Duration]bool{}
			for range 20 {
				var times []time.Time
				s.injectFaults(slices.Repeat([]fault{func(context.Context, func()) error {
					times = append(times, time.Now())
					return errRefused
				}}, 8)...)
				s.assertAttempts(7, func() { s.consume("k", 1) })
				for i := range 6 {
					middle := min(time.Second<<i, 8*time.Second)
					if pause := times[i+1].Sub(times[i]); pause < middle/2 || pause > min(middle*3/2+1, 8*time.Second) {
						s.Fatalf("pause %d is %v, expected about %v", i, pause, middle)
					}
				}
				firsts[times[1].Sub(times[0])] = true
			}
			testutil.RequireEqual(s, len(firsts) > 10, true)
		},
		"a batch retries only the items that did not run": func(s *fixture) {
			keys := []string{"a", "b", "c", "d"}
			s.injectFaults(noFault, refused, lostReplyFault, refused, noFault, refused)
			s.assertAttempts(7, func() {
				testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, keys)), "[allowed allowed error allowed]")
			})
			for _, key := range keys {
				testutil.RequireEqual(s, testutil.Must(s.Peek(s.ctx, key)).Remaining, 9)
			}
		},
		"a batch that fails as a whole is retried, and has the store's error": func(s *fixture) {
			s.setStore(policy.Wrap(s.engine, policy.Config{Retry: &policy.Retry{}, Observer: s.recorder.newObserver()}))
			s.engine.SetError(errRefused)
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"a", "b"})), "error")
			testutil.RequireEqual(s, s.recorder.getLastEvent().Attempts, 3)
			time.AfterFunc(time.Millisecond, func() { s.engine.SetError(nil) })
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, []string{"a", "b"})), "[allowed allowed]")
			testutil.RequireEqual(s, describeBatch(s.AllowBatch(s.ctx, nil)), "[]")
		},
	})
}

func TestTimeout_BoundsAttempts(t *testing.T) {
	runCases(t, policy.Config{Timeout: time.Second}, map[string]func(*fixture){
		"each attempt has a separate timeout": func(s *fixture) {
			s.setStore(policy.Wrap(s.faultyStore, policy.Config{Timeout: time.Second, Retry: &policy.Retry{MaxDelay: time.Millisecond}}))
			s.injectFaults(hangFault, hangFault, hangFault)
			start := time.Now()
			testutil.RequireErrorIs(s, s.peekErr(), context.DeadlineExceeded)
			testutil.RequireEqual(s, time.Since(start).Round(10*time.Millisecond), 3*time.Second)
		},
		"a sooner deadline or a cancellation comes first": func(s *fixture) {
			s.injectFaults(hangFault, hangFault)
			for _, end := range []func(time.Duration){s.setTimeout, s.cancelAfter} {
				end(time.Millisecond)
				s.consume("k", 1)
				testutil.RequireEqual(s, s.recorder.getLastEvent().Duration, time.Millisecond)
			}
		},
		"overlapping calls each get at least 99% of it, whichever ends first": func(s *fixture) {
			s.injectFaults(append([]fault{newDelayFault(5 * time.Millisecond)}, slices.Repeat([]fault{hangFault}, 20)...)...)
			var calls sync.WaitGroup
			for range 21 {
				calls.Go(func() { s.consume("k", 1) })
				time.Sleep(3 * time.Millisecond)
			}
			calls.Wait()
			for _, e := range s.recorder.events[1:] {
				if testutil.RequireErrorIs(s, e.Err, context.DeadlineExceeded); e.Duration < 990*time.Millisecond || e.Duration > time.Second {
					s.Fatalf("a call took %v", e.Duration)
				}
			}
		},
		"one caller's cancellation does not reach another": func(s *fixture) {
			s.injectFaults(hangFault, hangFault)
			s.cancelAfter(5 * time.Millisecond)
			go s.consume("k", 1)
			time.Sleep(time.Millisecond)
			_, err := s.Allow(s.Context(), "k")
			testutil.RequireErrorIs(s, err, context.DeadlineExceeded)
		},
	})
}
