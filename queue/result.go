package queue

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// ErrLeaseLost is the ErrConflict of a claim that no longer holds: the job was
// completed, failed, canceled, cleared, or reclaimed after its lease expired. It is also the
// cause of a handler's context that is canceled for one of those reasons.
var ErrLeaseLost = fmt.Errorf("%w: the job's lease is lost", bollard.ErrConflict)

// Permanent marks a handler's error as one that a retry cannot fix, so
// the job is dead at once. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// RetryAfter is what a handler returns to fail an attempt with err, and to be retried after d
// instead of after Options.Backoff, as for an HTTP Retry-After header. Unlike [Snooze] it uses
// an attempt, even if err is nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("the handler requested a retry after %v", d)
	}
	return retryAfterError{err, clampDelay(d)}
}

type retryAfterError struct {
	error
	delay time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }

// Snooze is what a handler returns to run again after d, without using an attempt.
func Snooze(d time.Duration) error { return snoozeError(clampDelay(d)) }

// Snoozed reports whether err is from [Snooze], and so is no failure.
func Snoozed(err error) bool {
	_, ok := errors.AsType[snoozeError](err)
	return ok
}

type snoozeError time.Duration

func (e snoozeError) Error() string { return "snoozed for " + time.Duration(e).String() }

// maxErrorBytes is the maximum length of a job's LastError.
const maxErrorBytes = 2048

// newResult returns the result to report for an attempt that returned err.
func (l *lease) newResult(err error) (r bollard.JobResult) {
	r = bollard.JobResult{JobLease: l.JobLease, Outcome: bollard.JobSucceeded}
	if err == nil {
		if result := l.encodedResult.Load(); result != nil {
			r.Result = *result
		}
		return r
	}
	// Options.Backoff and the methods of err are the user's, and err may be a nil pointer.
	defer func() {
		if v := recover(); v != nil {
			r.Outcome, r.Delay = bollard.JobFailed, getDefaultBackoff(l.job.Attempt)
			r.Error = truncateError(fmt.Sprintf("panic: %v, after the error %v", v, err))
		}
	}()
	if _, ok := errors.AsType[permanentError](err); ok {
		r.Outcome = bollard.JobFailedPermanently
	} else if d, ok := errors.AsType[snoozeError](err); ok {
		r.Outcome, r.Delay = bollard.JobSnoozed, time.Duration(d)
		return r
	} else if retry, ok := errors.AsType[retryAfterError](err); ok {
		r.Outcome, r.Delay = bollard.JobFailed, retry.delay
	} else {
		r.Outcome, r.Delay = bollard.JobFailed, l.queue.getBackoff(l.job.Attempt)
	}
	r.Error = truncateError(err.Error())
	return r
}

// isFatalResult reports whether r makes the job dead, provided that the lease is held.
func (l *lease) isFatalResult(r *bollard.JobResult) bool {
	return r.Outcome == bollard.JobFailedPermanently || r.Outcome == bollard.JobFailed && l.job.Attempt >= l.job.MaxAttempts
}

func truncateError(s string) string {
	if len(s) <= maxErrorBytes {
		return s
	}
	return strings.Clone(strings.ToValidUTF8(s[:maxErrorBytes], ""))
}

func (q *untypedQueue) getBackoff(attempt int) time.Duration {
	if q.options.Backoff != nil {
		return clampDelay(q.options.Backoff(attempt))
	}
	return getDefaultBackoff(attempt)
}

func getDefaultBackoff(attempt int) time.Duration {
	d := min(time.Second<<min(attempt-1, 12), time.Hour)
	return clampDelay(d - rand.N(d/2))
}

// clampDelay rounds a delay to the range that a store accepts, where no error can be returned.
func clampDelay(d time.Duration) time.Duration {
	d, _ = validate.Duration("", min(d, validate.MaxDuration)) // zero unless it is positive
	return d
}
