package robustness

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/queue"
)

// A smokeTest makes every kind of request of every feature, verifies each result, and deletes what
// it created. Smoke tests with different keys share no state.
type smokeTest struct {
	t     *testing.T
	store bollard.Store
	key   string
	// wrapStep, if it is not nil, is called to run each step.
	wrapStep func(name string, step func())
}

var smokeSteps []func(smokeTest, context.Context)

// registerSmokeSteps adds a feature's steps to every smoke test. Call it from init. The steps must
// derive their keys from smokeTest.key, and delete the state that they create.
func registerSmokeSteps(runSteps func(smokeTest, context.Context)) {
	smokeSteps = append(smokeSteps, runSteps)
}

func (smoke smokeTest) run() {
	ctx := smoke.t.Context()
	smoke.runStep("Ping", func() error { return smoke.store.Ping(ctx) })
	for _, runSteps := range smokeSteps {
		runSteps(smoke, ctx)
	}
}

func (smoke smokeTest) runStep(name string, call func() error) {
	smoke.t.Helper()
	var err error
	if step := func() { err = call() }; smoke.wrapStep != nil {
		smoke.wrapStep(name, step)
	} else {
		step()
	}
	if err != nil {
		smoke.t.Fatalf("%s: %v", name, err)
	}
}

// requireStepResult runs a step, and stops the test unless it returns expected.
func requireStepResult[T comparable](smoke smokeTest, name string, expected T, call func() (T, error)) {
	smoke.t.Helper()
	var actual T
	if smoke.runStep(name, func() (err error) { actual, err = call(); return err }); actual != expected {
		smoke.t.Fatalf("%s: actual %.100v, expected %.100v", name, actual, expected)
	}
}

// matchError returns true if err matches expected, and otherwise false and err.
func matchError(err, expected error) (bool, error) {
	if errors.Is(err, expected) {
		return true, nil
	}
	return false, err
}

func getRemaining(r limiter.Result, err error) (int64, error) { return r.Remaining, err }

func getLength[T any](items []T, err error) (int, error) { return len(items), err }

const century = 36525 * day

// allRules has one rule of each algorithm. Each allows 10, and takes decades to refill.
var allRules = []limiter.Rule{
	limiter.FixedWindow{Limit: 10, Window: century}, limiter.IndividualFixedWindow{Limit: 10, Window: century},
	limiter.SlidingWindow{Limit: 10, Window: century}, limiter.SlidingCounter{Limit: 10, Window: century},
	limiter.TokenBucket{Capacity: 10, Refill: 1, Per: century},
}

// A watchSpy is a store that closes watching when a caller first subscribes to a key.
type watchSpy struct {
	bollard.Store
	watching chan struct{}
	signal   func()
}

func newWatchSpy(s bollard.Store) watchSpy {
	watching := make(chan struct{})
	return watchSpy{s, watching, sync.OnceFunc(func() { close(watching) })}
}

func (s watchSpy) Watch(key bollard.Key, wake chan<- struct{}) func() {
	defer s.signal()
	return s.Store.Watch(key, wake)
}

var largeValue = strings.Repeat("large ", 1500)

// startWorker runs a worker with default options until stop is called.
func startWorker[T any](t *testing.T, q *queue.Queue[T], handle func(*queue.Job[T])) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		if err := q.Work(ctx, func(_ context.Context, job *queue.Job[T]) error { handle(job); return nil }, queue.WorkOptions{}); err != nil {
			t.Errorf("Work returned an error: %v", err)
		}
	})
	return func() { cancel(); worker.Wait() }
}

func receiveWithTimeout[T any](c <-chan T) (none T, _ error) {
	select {
	case v := <-c:
		return v, nil
	case <-time.After(time.Minute):
		return none, errors.New("timed out after a minute waiting on a channel")
	}
}
