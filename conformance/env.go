package conformance

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
)

// env is the fixture of one test case.
type env struct {
	*testing.T
	ctx   context.Context
	store bollard.Store
	name  string // unique to this test case
}

// longDuration is a duration that never passes during a test case. A window of this length
// that is aligned to the epoch does not expire during one either.
const longDuration = 80 * 365 * 24 * time.Hour

// specialStrings must each be treated as plain text in a name or a key.
var specialStrings = []string{
	"a", "A", "a ", "a:b", "a%3Ab", "a/b", "}", "}a", "{", "{}", "{a}", "a{b}c", "*", "?", "[a]", `\`, "a\x00", "\x00",
	"\r\nPING\r\n", "\xff\xfe", "ключ", "鍵🔑", "') return 1 --",
}

// requireNoError stops the test case if err is not nil.
func (e *env) requireNoError(err error) {
	e.Helper()
	testutil.RequireNoError(e, err)
}

// requireErrorIs stops the test case unless err is a *bollard.Error that matches each of targets.
func (e *env) requireErrorIs(err error, targets ...error) {
	e.Helper()
	testutil.RequireErrorIs(e, err, targets...)
	if _, ok := errors.AsType[*bollard.Error](err); !ok {
		e.Fatalf("error %v is not a *bollard.Error", err)
	}
}

// requireEqual stops the test case unless actual equals expected.
func requireEqual[T comparable](e *env, label string, actual, expected T) {
	e.Helper()
	testutil.RequireEqual(e, actual, expected, label)
}

// requireJustUnder stops the test case unless actual is positive, at most maximum, and within
// a minute of it, which allows for a slow run.
func (e *env) requireJustUnder(label string, actual, maximum time.Duration) {
	e.Helper()
	if actual > maximum || actual <= max(0, maximum-time.Minute) {
		e.Fatalf("%s: actual %v, expected just under %v", label, actual, maximum)
	}
}
