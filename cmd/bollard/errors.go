package main

import (
	"errors"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
)

const (
	exitOK = iota
	exitFailed
	exitUsage
	exitNotFound
	exitConflict
	exitUnavailable
	exitUnknown
	exitNotConfirmed
)

const exitCodesHelp = `Exit codes:
  0  success
  1  doctor found a problem, or another failure
  2  a bad argument or URL
  3  no such queue, job or key
  4  the job's state does not allow it
  5  the server is unavailable
  6  the change may or may not have happened
  7  a destructive command was not confirmed`

var errNotConfirmed = errors.New("not confirmed")

func getExitCode(err error) int {
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, bollard.ErrOutcomeUnknown):
		return exitUnknown
	case errors.Is(err, bollard.ErrUnavailable):
		return exitUnavailable
	case errors.Is(err, bollard.ErrInvalid):
		return exitUsage
	case errors.Is(err, bollard.ErrConflict):
		return exitConflict
	case errors.Is(err, bollard.ErrNotFound):
		return exitNotFound
	case errors.Is(err, errNotConfirmed):
		return exitNotConfirmed
	}
	return exitFailed
}

// summaryError summarizes failures that the report already shows. It has the exit code of cause,
// the most severe of them.
type summaryError struct {
	line  string
	cause error
}

func (s summaryError) Error() string { return s.line }
func (s summaryError) Unwrap() error { return s.cause }

// selectMoreSevere returns the error with the greater exit code, or else the first.
func selectMoreSevere(first, second error) error {
	if getExitCode(second) > getExitCode(first) {
		return second
	}
	return first
}

// formatError is [display.FormatError], but keeps the line of a summaryError.
func formatError(err error) string {
	if s, ok := errors.AsType[summaryError](err); ok {
		return s.line
	}
	return display.FormatError(err)
}
