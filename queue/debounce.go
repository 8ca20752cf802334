package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// debounceSpec has the arguments of Debounce. key is empty without that option.
type debounceSpec struct {
	key             string
	delay, maxDelay time.Duration
}

// Debounce merges the enqueues with one key into one job, which runs delay after the last of them, but
// at most maxDelay after the first. The last payload, Metadata and Timeout win; the other options are
// those of the first. Once the job has started, further enqueues merge into one more job, which
// is [Blocked] until the first finishes.
//
// A key has 1 to 1,024 bytes. Debounce cannot be combined with [ID], [OrderKey], [Delay] or [At].
func Debounce(key string, delay, maxDelay time.Duration) Option {
	return optionFunc(func(s *jobSpec) error {
		var delayErr, maxDelayErr error
		s.debounce.key = key
		s.debounce.delay, delayErr = validate.DurationOrDefault("Debounce's delay", delay, 0)
		s.debounce.maxDelay, maxDelayErr = validate.DurationOrDefault("Debounce's maxDelay", maxDelay, 0)
		if maxDelay < delay {
			maxDelayErr = errs.Invalidf("Debounce's maxDelay is %v; it must be at least its delay, %v", maxDelay, delay)
		}
		return cmp.Or(validate.Length("Debounce's key", key, bollard.MaxJobKeyLength), delayErr, maxDelayErr)
	})
}

// validateDebounce rejects the options that conflict with Debounce.
func (s *jobSpec) validateDebounce() error {
	switch {
	case s.debounce.key == "":
		return nil
	case s.ID != "" || s.OrderKey != "":
		return errs.Invalidf("Debounce cannot be combined with ID or OrderKey; its key already identifies and orders the jobs")
	case s.Delay > 0 || !s.At.IsZero():
		return errs.Invalidf("Debounce cannot be combined with Delay or At; use its delay argument")
	}
	return nil
}

func (q *untypedQueue) debounceJob(ctx context.Context, r *bollard.JobAddRequest, spec debounceSpec) (id string, err error) {
	r.Job.Delay = spec.delay
	return q.store.JobDebounce(ctx, bollard.JobDebounceRequest{JobAddRequest: *r, Key: spec.key, MaxDelay: spec.maxDelay})
}
