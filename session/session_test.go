package session_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

// assertAllMatch checks that each of errs matches target, which may be nil.
func assertAllMatch(t *testing.T, target error, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if !errors.Is(err, target) {
			t.Errorf("call %d: actual error %v, expected %v", i, err, target)
		}
	}
}

func newWebManager(s bollard.Store) *session.Manager[string] {
	return testutil.Must(session.New[string](s, "web", session.Options{}))
}

func openStore(t *testing.T, url string) bollard.Store {
	s := testutil.Must(engine.Open(url))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func findKeysContaining(server *testserver.Server, part string) []string {
	return slices.DeleteFunc(server.ListKeys(), func(key string) bool { return !strings.Contains(key, part) })
}

func TestSession_Expires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := memory.New(memory.Options{})
		defer s.Close()
		ctx, m := t.Context(), newWebManager(s)
		idle, busy := testutil.Must(m.Create(ctx, "ann", "")), testutil.Must(m.Create(ctx, "ann", "", session.Token("supplied")))
		month := testutil.Must(m.Create(ctx, "ann", "", session.IdleTimeout(30*24*time.Hour)))
		for range 24 {
			time.Sleep(time.Hour - time.Millisecond)
			assertAllMatch(t, nil, testutil.ErrorOf(m.Get(ctx, busy)))
		}
		time.Sleep(24 * time.Millisecond)
		assertAllMatch(t, bollard.ErrNotFound, m.Touch(ctx, idle), m.Touch(ctx, busy))
		time.Sleep(28 * 24 * time.Hour)
		assertAllMatch(t, nil, m.Touch(ctx, month))
	})
}

func TestTouch_ExtendsDefaultLifetime(t *testing.T) {
	t.Parallel()
	for _, opts := range [][]session.Option{nil, {session.Token("supplied")}} {
		synctest.Test(t, func(t *testing.T) {
			s := memory.New(memory.Options{})
			defer s.Close()
			ctx, m := t.Context(), newWebManager(s)
			token := testutil.Must(m.Create(ctx, "ann", "data", opts...))
			time.Sleep(time.Minute)
			testutil.RequireNoError(t, m.Touch(ctx, token, session.IdleTimeout(72*time.Hour)))
			time.Sleep(72*time.Hour - time.Minute - time.Millisecond)
			testutil.AssertEqual(t, testutil.Must(m.Get(ctx, token)).Data, "data")
			testutil.AssertEqual(t, len(testutil.Must(m.List(ctx, "ann"))), 1, "listed sessions")
			time.Sleep(time.Millisecond)
			testutil.AssertErrorIs(t, m.Touch(ctx, token), bollard.ErrNotFound)
		})
	}
}

func TestManager_RejectsInvalidInput(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), openStore(t, "memory://")
	m, long := newWebManager(s), strings.Repeat("x", 8193)
	token := testutil.Must(m.Create(ctx, "ann", ""))
	assertAllMatch(t, bollard.ErrInvalid,
		testutil.ErrorOf(session.New[int](s, "", session.Options{})), testutil.ErrorOf(session.New[int](s, "n", session.Options{Lifetime: -1})),
		testutil.ErrorOf(session.New[int](s, "n", session.Options{IdleTimeout: -1})), testutil.ErrorOf(m.Create(ctx, long, "")),
		testutil.ErrorOf(m.Create(ctx, "", "", session.Token(""))), testutil.ErrorOf(m.Create(ctx, "", "", session.Token(long))),
		testutil.ErrorOf(m.Create(ctx, "", "", session.Token(token))), testutil.ErrorOf(m.Create(ctx, "", "", session.User("ann"))),
		m.Touch(ctx, token, session.IdleTimeout(0)), testutil.ErrorOf(m.Rotate(ctx, token, session.Token("t"))),
		m.Set(ctx, token, "ann", ""), m.Set(ctx, "", "ann", ""), m.Set(ctx, "t", long, ""), m.Set(ctx, "t", "", "", session.User("ann")),
		testutil.ErrorOf(session.New[struct{ recipient string }](s, "n", session.Options{})),
		m.Update(ctx, token, nil), testutil.ErrorOf(m.List(ctx, "")), m.Revoke(ctx, "", "id"))
	assertAllMatch(t, bollard.ErrNoStore, testutil.ErrorOf(session.NewSCSStore(nil, "n", session.SCSOptions{})))
}

func TestManager_OutageErrorHasNoTokenOrUser(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), memory.New(memory.Options{})
	defer s.Close()
	m := newWebManager(s)
	tokens := []string{testutil.Must(m.Create(ctx, "ann", "")), testutil.Must(m.Create(ctx, "ann", "", session.Token("supplied-secret")))}
	s.SetError(errors.New("down"))
	for _, token := range tokens {
		for _, err := range []error{
			testutil.ErrorOf(m.Get(ctx, token)), m.Touch(ctx, token), m.Update(ctx, token, func(*string) error { return nil }),
			testutil.ErrorOf(m.Rotate(ctx, token)), m.Delete(ctx, token), m.Set(ctx, tokens[1], "ann", ""), m.RevokeAll(ctx, "ann", token), testutil.ErrorOf(m.List(ctx, "ann")),
		} {
			if assertAllMatch(t, bollard.ErrUnavailable, err); errors.Is(err, bollard.ErrNotFound) || strings.Contains(err.Error(), token) || strings.Contains(err.Error(), "ann") {
				t.Errorf("actual %v", err)
			}
		}
	}
}

func TestMemoryStore_NeverEvictsSessions(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), memory.New(memory.Options{MaxBytes: 32 << 10})
	defer s.Close()
	m, n := newWebManager(s), 0
	for n < 1000 && testutil.ErrorOf(m.Create(ctx, "ann", "")) == nil {
		n++
	}
	assertAllMatch(t, bollard.ErrFull, testutil.ErrorOf(m.Create(ctx, "ann", "")))
	if actual := len(testutil.Must(m.List(ctx, "ann"))); actual != n || n == 0 {
		t.Errorf("%d of %d sessions remain", actual, n)
	}
	assertAllMatch(t, nil, m.RevokeAll(ctx, "ann"))
	for range n {
		assertAllMatch(t, nil, testutil.ErrorOf(m.Create(ctx, "ann", "")))
	}
}
