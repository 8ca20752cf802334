package queue

import (
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/retry"
)

// errorLogInterval is the minimum time between two log lines about store errors.
const errorLogInterval = 30 * time.Second

// errorLogger logs store errors at a limited rate, and logs the recovery.
type errorLogger struct {
	queue *untypedQueue

	mu                 sync.Mutex // guards the fields below
	isFailing          bool
	loggedAt, failedAt time.Time
}

// record receives the error of a store call, or nil. action completes "cannot ..." in the log.
func (l *errorLogger) record(action string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		if l.isFailing {
			l.queue.getLogger().Info("bollard: the store has recovered")
		}
		l.isFailing = false
		return
	}
	if l.failedAt = time.Now(); !isFatal(err) && l.failedAt.Sub(l.loggedAt) >= errorLogInterval {
		l.queue.getLogger().Warn("bollard: cannot "+action+"; retrying", "error", err)
		l.isFailing, l.loggedAt = true, l.failedAt
	}
}

func (l *errorLogger) hasFailedWithin(duration time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.failedAt) < duration
}

// isFatal reports whether a retry cannot succeed after err.
func isFatal(err error) bool {
	return errors.Is(err, bollard.ErrClosed) || errors.Is(err, bollard.ErrInvalid)
}

// newStoreBackoff returns the delays between retries of a failing store call.
func newStoreBackoff() backoff.BackOff { return retry.NewBackoff(20*time.Millisecond, time.Second) }
