// Package testutil holds the assertions and helpers that the tests and the conformance suite
// share. A Require function stops the test when it fails; an Assert function lets it
// continue, so it is also safe in a goroutine.
package testutil

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
)

// TB is the part of testing.TB that the helpers use.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Must returns value, or panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ErrorOf discards a call's result and returns its error.
func ErrorOf[T any](_ T, err error) error { return err }

// RequireNoError stops the test if err is not nil.
func RequireNoError(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// RequireEqual stops the test unless actual equals expected. The optional label names the value.
func RequireEqual[T comparable](t TB, actual, expected T, label ...string) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s", formatMismatch(actual, expected, label))
	}
}

// AssertEqual is [RequireEqual], but lets the test continue.
func AssertEqual[T comparable](t TB, actual, expected T, label ...string) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s", formatMismatch(actual, expected, label))
	}
}

func formatMismatch[T comparable](actual, expected T, label []string) string {
	return strings.Join(append(label, fmt.Sprintf("actual %+v, expected %+v", actual, expected)), ": ")
}

// RequireErrorIs stops the test unless err matches each of targets. It also fails for an error
// that matches both ErrUnavailable and ErrOutcomeUnknown, which no error may.
func RequireErrorIs(t TB, err error, targets ...error) {
	t.Helper()
	if problem := matchError(err, targets); problem != "" {
		t.Fatalf("%s", problem)
	}
}

// AssertErrorIs is [RequireErrorIs], but lets the test continue.
func AssertErrorIs(t TB, err error, targets ...error) {
	t.Helper()
	if problem := matchError(err, targets); problem != "" {
		t.Errorf("%s", problem)
	}
}

// RequireErrorContains is [RequireErrorIs], and also requires each of substrings in the text.
func RequireErrorContains(t TB, err, target error, substrings ...string) {
	t.Helper()
	RequireErrorIs(t, err, target)
	for _, substring := range substrings {
		if !strings.Contains(err.Error(), substring) {
			t.Fatalf("actual error %v, expected it to contain %q", err, substring)
		}
	}
}

// matchError describes how err fails to match targets, or returns "". No targets means nil.
func matchError(err error, targets []error) string {
	if len(targets) == 0 && err != nil {
		return fmt.Sprintf("unexpected error: %v", err)
	}
	if errors.Is(err, bollard.ErrUnavailable) && errors.Is(err, bollard.ErrOutcomeUnknown) {
		return fmt.Sprintf("error matches both ErrUnavailable and ErrOutcomeUnknown: %v", err)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			return fmt.Sprintf("actual error %v, expected %v", err, target)
		}
	}
	return ""
}

// WaitUntil polls condition until it reports true, or stops the test after 30 seconds.
func WaitUntil(t TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// RunConcurrently calls f in goroutineCount goroutines, waits for them, and stops the test if
// any returned an error.
func RunConcurrently(t TB, goroutineCount int, f func(index int) error) {
	t.Helper()
	results := make([]error, goroutineCount)
	var wg sync.WaitGroup
	for i := range goroutineCount {
		wg.Go(func() { results[i] = f(i) })
	}
	wg.Wait()
	RequireNoError(t, errors.Join(results...))
}

// CountSuccesses runs f as [RunConcurrently] does, and counts the calls that return nil. Every
// other call must fail with expectedError.
func CountSuccesses(t TB, goroutineCount int, expectedError error, f func() error) int64 {
	t.Helper()
	var successCount atomic.Int64
	RunConcurrently(t, goroutineCount, func(int) error {
		err := f()
		if err == nil {
			successCount.Add(1)
		} else if errors.Is(err, expectedError) {
			return nil
		}
		return err
	})
	return successCount.Load()
}
