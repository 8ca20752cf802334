package policy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/policy"
)

var (
	errRefused   = fmt.Errorf("%w: connection refused", bollard.ErrUnavailable)
	errReplyLost = fmt.Errorf("%w: connection reset", bollard.ErrOutcomeUnknown)
)

// A fault decides the result of one attempt. It calls apply to execute the attempt on the store.
type fault func(ctx context.Context, apply func()) error

func noFault(_ context.Context, apply func()) error        { apply(); return nil }
func lostReplyFault(_ context.Context, apply func()) error { apply(); return errReplyLost }

func hangFault(ctx context.Context, _ func()) error {
	<-ctx.Done()
	return fmt.Errorf("%w: %w", bollard.ErrOutcomeUnknown, ctx.Err())
}

func newErrorFault(err error) fault { return func(context.Context, func()) error { return err } }

func newDelayFault(d time.Duration) fault {
	return func(_ context.Context, apply func()) error {
		apply()
		time.Sleep(d)
		return nil
	}
}

// faultyStore is a memory engine that applies the next injected fault to each limiter attempt, and
// to each item of a batch. getShard, if set, maps keys to shards.
type faultyStore struct {
	bollard.Store
	getShard     func(bollard.Key) string
	attemptCount atomic.Int64

	mu     sync.Mutex
	faults []fault
}

func (s *faultyStore) injectFaults(faults ...fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

func (s *faultyStore) runAttempt(ctx context.Context, effect func() error) (err error) {
	s.attemptCount.Add(1)
	m := noFault
	s.mu.Lock()
	if len(s.faults) > 0 {
		m, s.faults = s.faults[0], s.faults[1:]
	}
	s.mu.Unlock()
	if failure := m(ctx, func() { err = effect() }); failure != nil {
		return failure
	}
	return err
}

func (s *faultyStore) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	return s.runLimitAttempt(ctx, func() (bollard.LimitReply, error) { return s.Store.LimitTake(ctx, c) })
}

func (s *faultyStore) LimitTakeAll(ctx context.Context, r bollard.LimitListRequest) (bollard.LimitReply, error) {
	return s.runLimitAttempt(ctx, func() (bollard.LimitReply, error) { return s.Store.LimitTakeAll(ctx, r) })
}

func (s *faultyStore) runLimitAttempt(ctx context.Context, take func() (bollard.LimitReply, error)) (reply bollard.LimitReply, err error) {
	err = s.runAttempt(ctx, func() (err error) {
		reply, err = take()
		return err
	})
	if err != nil {
		return bollard.LimitReply{}, err
	}
	return reply, nil
}

func (s *faultyStore) LimitTakeMany(ctx context.Context, r bollard.LimitListRequest) ([]bollard.Outcome[bollard.LimitReply], error) {
	outcomes := make([]bollard.Outcome[bollard.LimitReply], len(r.Checks))
	for i, c := range r.Checks {
		outcomes[i].Value, outcomes[i].Err = s.LimitTake(ctx, c)
	}
	return outcomes, nil
}

func (s *faultyStore) LimitAdjust(ctx context.Context, r bollard.LimitAdjustRequest) error {
	return s.runAttempt(ctx, func() error { return s.Store.LimitAdjust(ctx, r) })
}

func (s *faultyStore) Shard(key bollard.Key) string {
	if s.getShard == nil {
		return ""
	}
	return s.getShard(key)
}

// fixture is a limiter of 10 requests per minute on a wrapped faultyStore, in fake time.
type fixture struct {
	*testing.T
	*faultyStore
	*limiter.Limiter
	engine   *memory.Store
	wrapped  bollard.Store
	ctx      context.Context
	recorder *eventRecorder
}

func runWithFixture(t *testing.T, c policy.Config, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &fixture{T: t, ctx: t.Context(), engine: newMemory(t), recorder: new(eventRecorder)}
		s.faultyStore = &faultyStore{Store: s.engine}
		c.Observer = s.recorder.newObserver()
		s.setStore(policy.Wrap(s.faultyStore, c))
		test(s)
	})
}

func (s *fixture) setStore(wrapped bollard.Store, err error) {
	s.wrapped = testutil.Must(wrapped, err)
	s.Limiter = newPerMinuteLimiter(s.wrapped, "api", 10)
}

// consume calls AllowN and returns "allowed", "denied" or "error", followed by a question mark if
// the result is degraded.
func (s *fixture) consume(key string, cost int64) string {
	return describeResult(s.AllowN(s.ctx, key, cost))
}

func (s *fixture) allowErr(key string) error {
	_, err := s.Allow(s.ctx, key)
	return err
}

// assertAttempts checks how many attempts, or items of them, reach the store during f.
func (s *fixture) assertAttempts(expected int64, f func()) {
	s.Helper()
	before := s.attemptCount.Load()
	f()
	if actual := s.attemptCount.Load() - before; actual != expected {
		s.Fatalf("the store was tried %d times, expected %d", actual, expected)
	}
}

func describeResult(r limiter.Result, err error) string {
	if err != nil {
		return "error"
	}
	return map[bool]string{true: "allowed", false: "denied"}[r.Allowed] + map[bool]string{true: "?"}[r.Degraded]
}

func describeBatch(results []limiter.Result, err error) string {
	batch, _ := errors.AsType[*bollard.BatchError](err)
	if err != nil && batch == nil {
		return "error"
	}
	words := make([]string, len(results))
	for i, r := range results {
		if words[i] = describeResult(r, nil); batch != nil {
			words[i] = describeResult(r, batch.Errs[i])
		}
	}
	return fmt.Sprint(words)
}

// eventRecorder records the events that an Observer receives.
type eventRecorder struct {
	mu      sync.Mutex
	events  []policy.Event
	changes []policy.BreakerChange
}

func (s *eventRecorder) newObserver() policy.Observer {
	return policy.Observer{
		Done: func(_ context.Context, e policy.Event) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.events = append(s.events, e)
		},
		BreakerChanged: func(c policy.BreakerChange) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.changes = append(s.changes, c)
		},
	}
}

func (s *eventRecorder) getLastEvent() policy.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events[len(s.events)-1]
}

func (s *eventRecorder) formatStates() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var states []string
	for _, c := range s.changes {
		states = append(states, c.To.String())
	}
	return fmt.Sprint(states)
}

func newMemory(t *testing.T) *memory.Store {
	s := memory.New(memory.Options{})
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newPerMinuteLimiter(s bollard.Store, name string, n int64) *limiter.Limiter {
	return testutil.Must(limiter.New(s, name, limiter.IndividualFixedWindow{Limit: n, Window: time.Minute}))
}

// runCases runs each case as a subtest with a new fixture.
func runCases(t *testing.T, c policy.Config, cases map[string]func(*fixture)) {
	t.Parallel()
	for name, check := range cases {
		t.Run(name, func(t *testing.T) { runWithFixture(t, c, check) })
	}
}

// describeSentinels names the sentinels that err matches.
func describeSentinels(err error) string {
	var names []string
	for _, sentinel := range []error{bollard.ErrUnavailable, bollard.ErrOutcomeUnknown, bollard.ErrNotFound} {
		if errors.Is(err, sentinel) {
			names = append(names, sentinel.Error())
		}
	}
	return strings.Join(names, ", ")
}
