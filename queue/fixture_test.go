package queue_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

type (
	textJob = queue.Job[string]
	handler = func(context.Context, *textJob) error
)

var errInjected = errors.New("boom")

// openQueue returns the queue "q", which logs nothing unless o says so.
func openQueue(s bollard.Store, o queue.Options) *queue.Queue[string] {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return testutil.Must(queue.New[string](s, "q", o))
}

// runInBackground runs f until stop is called, or the test ends.
func runInBackground(t *testing.T, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("unexpected error: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func startWorker(t *testing.T, q *queue.Queue[string], o queue.WorkOptions, h handler) (stop func()) {
	return runInBackground(t, func(ctx context.Context) error { return q.Work(ctx, h, o) })
}

// newSleepHandler returns a handler that runs for d, unless it is canceled.
func newSleepHandler(d time.Duration) handler {
	return func(ctx context.Context, _ *textJob) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// memoryFixture is a memory engine in fake time, which starts at midnight UTC on 1 January 2000.
type memoryFixture struct {
	*testing.T
	ctx   context.Context
	store *memory.Store
}

func runInFakeTime(t *testing.T, testCases map[string]func(memoryFixture)) {
	t.Parallel()
	for name, runCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := memory.New(memory.Options{})
				t.Cleanup(func() { _ = s.Close() })
				runCase(memoryFixture{t, t.Context(), s})
			})
		})
	}
}

func (b memoryFixture) requireStats(q *queue.Queue[string], expected queue.Stats) {
	b.Helper()
	synctest.Wait()
	testutil.RequireEqual(b, testutil.Must(q.Stats(b.ctx)), expected)
}
