package bollard_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func TestBatchError_IsUnavailableOnlyIfNothingRan(t *testing.T) {
	down, unknown, corrupt := bollard.ErrUnavailable, bollard.ErrOutcomeUnknown, bollard.ErrCorrupt
	for name, c := range map[string]struct {
		errs     []error
		expected [3]bool // matches down, unknown, corrupt
	}{
		"none was sent":        {[]error{down, down}, [3]bool{true, false, false}},
		"one was applied":      {[]error{nil, down}, [3]bool{false, true, false}},
		"one may have been":    {[]error{unknown, down}, [3]bool{false, true, false}},
		"one key is corrupt":   {[]error{nil, corrupt}, [3]bool{false, false, true}},
		"corrupt and not sent": {[]error{corrupt, down}, [3]bool{true, false, true}},
	} {
		err := &bollard.Error{Op: "op", Err: &bollard.BatchError{Errs: c.errs}}
		if actual := [3]bool{errors.Is(err, down), errors.Is(err, unknown), errors.Is(err, corrupt)}; actual != c.expected {
			t.Errorf("%s: actual %v, expected %v", name, actual, c.expected)
		}
	}
}

func TestError_EscapesAndShortensKey(t *testing.T) {
	text := (&bollard.Error{Op: "op", Key: "\x1b[2J\n" + strings.Repeat("k", 8000), Err: bollard.ErrCorrupt}).Error()
	if strings.ContainsAny(text, "\x1b\n") || len(text) > 300 {
		t.Errorf("actual %q", text)
	}
}

func TestError_PrintsHashOfKey(t *testing.T) {
	s := memory.New(memory.Options{})
	l := testutil.Must(limiter.New(s, "api", limiter.FixedWindow{Limit: 1, Window: time.Hour}))
	testutil.RequireNoError(t, s.Close())
	_, err := l.Allow(t.Context(), "abc")
	// The SHA-256 of "abc" starts with ba7816bf.
	testutil.RequireEqual(t, err.Error(), `bollard: limiter.Allow "limit:api:#ba7816bf": store is closed`)
	e, _ := errors.AsType[*bollard.Error](err)
	testutil.RequireEqual(t, e.Key, "limit:api:abc")
}

func TestDefault(t *testing.T) {
	if _, err := limiter.New(bollard.Default(), "n", limiter.FixedWindow{Limit: 1, Window: 1}); !errors.Is(err, bollard.ErrNoStore) {
		t.Errorf("before SetDefault: actual %v, expected ErrNoStore", err)
	}
	s := memory.New(memory.Options{})
	bollard.SetDefault(s)
	defer bollard.SetDefault(nil)
	if bollard.Default() != s {
		t.Error("Default is not the store that was set")
	}
}
