package queue

import (
	"maps"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Option configures the jobs of one call. If an option is given twice, the later one
// applies, except that Metadata maps are merged.
type Option interface {
	apply(*jobSpec) error
}

// jobSpec is the result of applying options.
type jobSpec struct {
	bollard.NewJob
	timeout  time.Duration
	metadata map[string]string
	debounce debounceSpec
}

type optionFunc func(*jobSpec) error

func (o optionFunc) apply(s *jobSpec) error { return o(s) }

// Priority is an [Option]. No job starts while one of a higher priority is ready, unless
// the limits of that job's group hold it back.
type Priority int8

// The priorities. Normal is the default.
const (
	Low Priority = iota - 1
	Normal
	High
	Critical
)

var priorityNames = map[Priority]string{Low: "low", Normal: "normal", High: "high", Critical: "critical"}

// String returns the priority's name in lower case.
func (p Priority) String() string { return getEnumName(priorityNames, p) }

func (p Priority) encode() int { return int(p-Low) + 1 }

func decodePriority(stored int) Priority { return Priority(stored-1) + Low }

func (p Priority) apply(s *jobSpec) error {
	if p < Low || p > Critical {
		return errs.Invalidf("priority is %d; it must be Low, Normal, High or Critical", p)
	}
	s.Priority = p.encode()
	return nil
}

// Delay makes a job wait for d, by the store's clock. A zero or negative d means now.
func Delay(d time.Duration) Option {
	return optionFunc(func(s *jobSpec) (err error) {
		s.At = time.Time{}
		s.Delay, err = validate.DurationOrDefault("Delay", max(d, 0), 0)
		return err
	})
}

// At makes a job wait until t, by the store's clock. A time in the past means now.
func At(t time.Time) Option {
	return optionFunc(func(s *jobSpec) error {
		if time.Until(t) > validate.MaxDuration {
			return errs.Invalidf("At is %v; it must be within 100 years", t)
		}
		s.Delay, s.At = 0, time.Time{}
		if t.Unix() > 0 {
			s.At = t.Add(time.Microsecond - 1).Truncate(time.Microsecond)
		}
		return nil
	})
}

// ID names a job. While it is unfinished, another job with that id is rejected with
// ErrConflict. After that the id can be reused: a completed job is replaced, and a
// dead job is kept under a derived id.
func ID(id string) Option {
	return optionFunc(func(s *jobSpec) error {
		s.ID = id
		return validateCustomID(id)
	})
}

func validateID(id string) error { return validate.Length("id", id, validate.MaxKey) }

// UniqueFor keeps a job's [ID] reserved for d from now, even if the job finishes
// sooner. Cancel, Delete and Clear free the id.
func UniqueFor(d time.Duration) Option {
	return optionFunc(func(s *jobSpec) (err error) {
		s.UniqueFor, err = validate.Duration("UniqueFor", d)
		return err
	})
}

// Retain keeps a job for at least d after it finishes, whatever Options.KeepCompleted and
// Options.KeepDead say. After d those apply to it. A new job with its [ID] still replaces it.
func Retain(d time.Duration) Option {
	return optionFunc(func(s *jobSpec) (err error) {
		s.Retain, err = validate.Duration("Retain", d)
		return err
	})
}

// MaxAttempts overrides Options.MaxAttempts for a job.
func MaxAttempts(n int) Option {
	return optionFunc(func(s *jobSpec) error {
		s.MaxAttempts = n
		return validateCount("MaxAttempts", n)
	})
}

// Timeout overrides WorkOptions.Timeout for a job.
func Timeout(d time.Duration) Option {
	return optionFunc(func(s *jobSpec) (err error) {
		s.timeout, err = validate.Duration("Timeout", d)
		return err
	})
}

// Metadata stores strings beside a job's payload, up to 64 KiB in total.
func Metadata(m map[string]string) Option {
	return optionFunc(func(s *jobSpec) error {
		if s.metadata == nil {
			s.metadata = make(map[string]string, len(m))
		}
		maps.Copy(s.metadata, m)
		return nil
	})
}
