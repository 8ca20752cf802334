package queue

import (
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/notify"
)

const (
	// cancelTimeout is how long a handler that was canceled at shutdown has to return.
	// After it, the job is requeued even if the handler is still running.
	cancelTimeout = time.Second
	// reportTimeout bounds a heartbeat, and the reporting of results at shutdown.
	reportTimeout = 5 * time.Second
)

var errShutdown = errors.New("the worker is shutting down")

// shutDown waits up to grace for the handlers, cancels the remaining ones and requeues their
// jobs. It returns when the store has every result, or after reportTimeout.
func (w *worker) shutDown(grace time.Duration) {
	handlersDone := runAsync(w.runningHandlers.Wait)
	waitWithTimeout(handlersDone, grace)
	for _, a := range w.leases.listAttempts() {
		a.cancel(errShutdown)
	}
	waitWithTimeout(handlersDone, cancelTimeout)
	ctx, cancel := context.WithTimeout(w.runCtx, reportTimeout)
	defer cancel()
	for _, a := range w.leases.listAttempts() {
		if w.submitResult(ctx, a, a.newReleaseResult()) {
			w.getLogger().Warn("bollard: a handler ignored cancellation; its job is requeued while it still runs", "job", bollard.HashKey(a.ID))
		}
	}
	if unreportedCount := w.leases.waitUntilEmpty(ctx); unreportedCount > 0 {
		w.logUnreportedResults(unreportedCount, ctx.Err())
	}
}

// runAsync runs f in a goroutine, and returns a channel that is closed when f returns.
func runAsync(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

func waitWithTimeout(done <-chan struct{}, timeout time.Duration) {
	_ = notify.Sleep(context.Background(), timeout, done)
}
