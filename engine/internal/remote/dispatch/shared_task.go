package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// sharedTask is background work of which concurrent callers share one run, such as loading the
// topology. The zero value is ready.
type sharedTask struct {
	mu     sync.Mutex // guards latest
	latest *taskRun
}

type taskRun struct {
	startedAt time.Time
	done      chan struct{}
	err       error // set before done is closed
}

// start runs work in the background under the engine's timeout, unless a run is in progress or
// started less than minInterval ago. It returns the latest run.
func (t *sharedTask) start(s *Dispatcher, minInterval time.Duration, work func(context.Context) error) *taskRun {
	t.mu.Lock()
	defer t.mu.Unlock()
	if run := t.latest; run != nil {
		select {
		case <-run.done:
			if time.Since(run.startedAt) < minInterval {
				return run
			}
		default:
			return run
		}
	}
	run := &taskRun{startedAt: time.Now(), done: make(chan struct{})}
	t.latest = run
	if !s.RunInBackground(func() {
		defer close(run.done)
		ctx, cancel := s.WithTimeout(s.lifetimeCtx)
		defer cancel()
		if run.err = work(ctx); run.err != nil && s.lifetimeCtx.Err() != nil {
			run.err = bollard.ErrClosed
		}
	}) {
		run.err = bollard.ErrClosed
		close(run.done)
	}
	return run
}

// wait returns the run's error, or ErrUnavailable if ctx is done first.
func (r *taskRun) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return errs.Unavailable(GetContextError(ctx))
	}
}
