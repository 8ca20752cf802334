package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

var sessionCases = slices.Concat(sessionTokenCases, sessionUserCases)

var sessionTokenCases = []testCase{
	{"a session has its user, its data and the default times", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		for _, user := range append([]string{"", strings.Repeat("u", 8192)}, specialStrings[4:9]...) {
			s := e.requireSession(m, create(m, user), 0)
			requireEqual(e, "User", s.User, user)
			requireEqual(e, "IdleTimeout", s.IdleTimeout, time.Hour)
			requireEqual(e, "lifetime", s.Deadline.Sub(s.CreatedAt), 24*time.Hour)
			e.requireJustUnder("time beyond the idle timeout", s.Deadline.Sub(s.ExpiresAt), 23*time.Hour)
		}
	})},

	{"a malformed, altered or oversized token is ErrNotFound", func(e *env) {
		m := e.newSessionManager(session.Options{})
		token := e.createSession(m, "ann")
		bad := []string{"", "x", token + "A", token[1:], token[:len(token)-1] + "\n", strings.Repeat("x", 1<<20)}
		for i := 0; i < len(token); i += 6 {
			bad = append(bad, token[:i]+map[bool]string{true: "B", false: "A"}[token[i] == 'A']+token[i+1:])
		}
		e.requireNoSession(m, bad...)
		e.requireSession(m, token, 0)
	}},

	{"each session keeps its own timeout", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		for _, idle := range []time.Duration{5 * time.Minute, 30 * 24 * time.Hour} {
			token := create(m, "ann", session.IdleTimeout(idle))
			e.requireNoError(m.Touch(e.ctx, token))
			e.requireNoError(m.Update(e.ctx, token, incrementData))
			s := e.requireSession(m, token, 1)
			requireEqual(e, "IdleTimeout", s.IdleTimeout, idle)
			requireEqual(e, "lifetime", s.Deadline.Sub(s.CreatedAt), max(idle, 24*time.Hour))
			requireEqual(e, "time until expiry", s.ExpiresAt.Sub(s.CreatedAt).Truncate(time.Minute), idle)
		}
	})},

	{"Get and Touch extend a session, and with NoExtend only Touch does", func(e *env) {
		m, fixed := e.newSessionManager(session.Options{}), e.newSessionManager(session.Options{NoExtend: true})
		token := e.createSession(m, "ann")
		requireExtension := func(label string, expected bool, use func() error) {
			before := e.requireSession(fixed, token, -1).ExpiresAt
			time.Sleep(3 * time.Millisecond)
			e.requireNoError(use())
			requireEqual(e, label+" extends", e.requireSession(fixed, token, -1).ExpiresAt.After(before), expected)
		}
		requireExtension("Get", true, func() error { return testutil.ErrorOf(m.Get(e.ctx, token)) })
		requireExtension("Touch", true, func() error { return fixed.Touch(e.ctx, token) })
		requireExtension("Update with NoExtend", false, func() error { return fixed.Update(e.ctx, token, incrementData) })
		requireExtension("Update", true, func() error { return m.Update(e.ctx, token, incrementData) })
	}},

	{"Touch extends a default lifetime to a longer idle timeout", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		token := create(m, "ann")
		e.requireNoError(m.Update(e.ctx, token, incrementData))
		e.requireNoError(m.Touch(e.ctx, token, session.IdleTimeout(72*time.Hour)))
		s := e.requireSession(m, token, 1)
		requireEqual(e, "IdleTimeout", s.IdleTimeout, 72*time.Hour)
		requireEqual(e, "ExpiresAt", s.ExpiresAt, s.CreatedAt.Add(72*time.Hour))
		e.requireSessionCount(m, "ann", 1)
	})},

	{"no call extends an explicit Lifetime", func(e *env) {
		explicit, longIdle := e.newSessionManager(session.Options{Lifetime: 2 * time.Hour}), session.IdleTimeout(72*time.Hour)
		for _, m := range []*session.Manager[int]{explicit, e.newSessionManager(session.Options{})} {
			e.createSession(explicit, "ann", session.Token("supplied"))
			e.requireNoError(m.Touch(e.ctx, "supplied", longIdle))
			e.requireNoError(m.Set(e.ctx, "supplied", "ann", 1, longIdle))
			s := e.requireSession(m, e.rotateToken(m, "supplied", longIdle), 1)
			requireEqual(e, "IdleTimeout", s.IdleTimeout, 72*time.Hour)
			requireEqual(e, "ExpiresAt", s.ExpiresAt, s.CreatedAt.Add(2*time.Hour))
		}
	}},

	{"Set creates a session, replaces its data, and replaces another user's session", func(e *env) {
		m := e.newSessionManager(session.Options{})
		e.requireNoError(m.Set(e.ctx, "supplied", "ann", 1))
		created := e.requireSession(m, "supplied", 1)
		e.requireNoError(m.Set(e.ctx, "supplied", "ann", 2))
		s := e.requireSession(m, "supplied", 2)
		requireEqual(e, "user, ID and deadline", fmt.Sprint(s.User, s.ID, s.Deadline), fmt.Sprint("ann", created.ID, created.Deadline))
		e.requireNoError(m.Set(e.ctx, "supplied", "ann", 3, session.IdleTimeout(72*time.Hour)))
		requireEqual(e, "ExpiresAt", e.requireSession(m, "supplied", 3).ExpiresAt, created.CreatedAt.Add(72*time.Hour))

		e.requireNoError(m.Set(e.ctx, "supplied", "bob", 4))
		requireEqual(e, "User", e.requireSession(m, "supplied", 4).User, "bob")
		e.requireSessionCount(m, "ann", 0)
		e.requireNoError(m.RevokeAll(e.ctx, "bob"))
		e.requireNoSession(m, "supplied")
		e.requireNoError(m.Set(e.ctx, "supplied", "", 5))
		e.requireSession(m, "supplied", 5)
	}},

	{"concurrent calls of Set leave one session", func(e *env) {
		m, users := e.newSessionManager(session.Options{}), []string{"ann", "bob"}
		testutil.RunConcurrently(e, 12, func(i int) error { return m.Set(e.ctx, "supplied", users[i%2], i) })
		s := e.requireSession(m, "supplied", -1)
		requireEqual(e, "User", s.User, users[s.Data%2])
		e.requireSessionCount(m, s.User, 1)
		e.requireSessionCount(m, users[1-s.Data%2], 0)
	}},

	{"fields tagged embed or with a non-ASCII name round-trip", func(e *env) {
		m, err := session.New[taggedOrder](e.store, e.name, session.Options{})
		e.requireNoError(err)
		token, err := m.Create(e.ctx, "ann", sampleOrder)
		e.requireNoError(err)
		s, err := m.Get(e.ctx, token)
		e.requireNoError(err)
		requireEqual(e, "Data", s.Data, sampleOrder)
	}},

	{"a session expires when it is idle, and at its lifetime even if it is in use", func(e *env) {
		m := e.newSessionManager(session.Options{Lifetime: 100 * time.Millisecond})
		idle, busy := e.createSession(e.newSessionManager(session.Options{IdleTimeout: 30 * time.Millisecond}), "ann"), e.createSession(m, "ann")
		testutil.WaitUntil(e, "the busy session expires", func() bool { return errors.Is(m.Touch(e.ctx, busy), bollard.ErrNotFound) })
		e.requireNoSession(m, idle, busy)
		e.requireSessionCount(m, "ann", 0)
	}},

	{"Update loses no concurrent change, and stores none that fails", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		token, rejection := create(m, "ann"), errors.New("no")
		testutil.RunConcurrently(e, 12, func(int) error { return m.Update(e.ctx, token, incrementData) })
		e.requireErrorIs(m.Update(e.ctx, token, func(n *int) error { *n = 0; return rejection }), rejection)
		e.requireSession(m, token, 12)
	})},

	{"no call restores a deleted session", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		for _, user := range []string{"", "ann"} {
			token := create(m, user)
			e.requireErrorIs(m.Update(e.ctx, token, func(*int) error { return m.Delete(e.ctx, token) }), bollard.ErrNotFound)
			e.requireNoSession(m, token)
		}
	})},

	{"Rotate keeps the data and the lifetime, and can bind the user", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		visitor := create(m, "")
		e.requireNoError(m.Update(e.ctx, visitor, incrementData))
		before := e.requireSession(m, visitor, 1)
		first := e.rotateToken(m, visitor, session.User("ann"))
		id := e.requireSession(m, first, 1).ID
		second := e.rotateToken(m, first)
		e.requireNoSession(m, visitor, first)
		s := e.requireSession(m, second, 1)
		requireEqual(e, "user, ID and deadline", fmt.Sprint(s.User, s.ID, s.Deadline), fmt.Sprint("ann", id, before.Deadline))
		s = e.requireSession(m, e.rotateToken(m, second, session.IdleTimeout(72*time.Hour)), 1)
		requireEqual(e, "lifetime", s.Deadline.Sub(before.CreatedAt), 72*time.Hour)
		e.requireSessionCount(m, "ann", 1)
	})},

	{"one of several concurrent rotations succeeds", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		for _, from := range []string{"", "ann", "bob"} {
			token := create(m, from)
			successCount := testutil.CountSuccesses(e, 8, bollard.ErrNotFound, func() error { return testutil.ErrorOf(m.Rotate(e.ctx, token, session.User("ann"))) })
			requireEqual(e, "successful calls", successCount, 1)
			e.requireSessionCount(m, "ann", 1)
			e.requireSessionCount(m, "bob", 0)
			e.requireNoError(m.RevokeAll(e.ctx, "ann"))
		}
	})},

	{"a supplied token has one session at a time", func(e *env) {
		m := e.newSessionManager(session.Options{})
		successCount := testutil.CountSuccesses(e, 8, bollard.ErrConflict, func() error { return testutil.ErrorOf(m.Create(e.ctx, "ann", 0, session.Token("mine"))) })
		requireEqual(e, "successful calls", successCount, 1)
		e.requireSessionCount(m, "ann", 1)
		e.requireNoError(m.Delete(e.ctx, "mine"))
		requireEqual(e, "the next session's user", e.requireSession(m, e.createSession(m, "bob", session.Token("mine")), 0).User, "bob")
	}},

	{"data of another type is ErrCorrupt, and can be listed and deleted", func(e *env) {
		texts, err := session.New[string](e.store, e.name, session.Options{})
		e.requireNoError(err)
		token, err := texts.Create(e.ctx, "ann", "text")
		e.requireNoError(err)
		m := e.newSessionManager(session.Options{})
		e.requireErrorIs(testutil.ErrorOf(m.Get(e.ctx, token)), bollard.ErrCorrupt)
		list, err := m.List(e.ctx, "ann")
		e.requireErrorIs(err, bollard.ErrCorrupt)
		requireEqual(e, "sessions", len(list), 1)
		e.requireNoError(m.Delete(e.ctx, token))
		e.requireNoSession(m, token)
	}},
}

// createSessionFunc creates a session whose data is zero.
type createSessionFunc func(m *session.Manager[int], user string, opts ...session.Option) (token string)

// forEachTokenKind runs check with issued tokens, and then with caller-supplied ones.
func forEachTokenKind(check func(*env, createSessionFunc)) func(*env) {
	return func(e *env) {
		check(e, e.createSession)
		e.name += "-supplied"
		n := 0
		check(e, func(m *session.Manager[int], user string, opts ...session.Option) string {
			n++
			return e.createSession(m, user, append(opts, session.Token(fmt.Sprint("{supplied}\x00", n)))...)
		})
	}
}

func incrementData(n *int) error {
	*n++
	return nil
}

func (e *env) newSessionManager(o session.Options) *session.Manager[int] {
	e.Helper()
	m, err := session.New[int](e.store, e.name, o)
	e.requireNoError(err)
	return m
}

func (e *env) createSession(m *session.Manager[int], user string, opts ...session.Option) string {
	e.Helper()
	token, err := m.Create(e.ctx, user, 0, opts...)
	e.requireNoError(err)
	return token
}

func (e *env) rotateToken(m *session.Manager[int], token string, opts ...session.Option) string {
	e.Helper()
	token, err := m.Rotate(e.ctx, token, opts...)
	e.requireNoError(err)
	return token
}

// requireSession stops the test case unless token has a session with the given data, or with any
// data if that is negative.
func (e *env) requireSession(m *session.Manager[int], token string, data int) session.Session[int] {
	e.Helper()
	s, err := m.Get(e.ctx, token)
	if e.requireNoError(err); data >= 0 {
		requireEqual(e, "Data", s.Data, data)
	}
	return s
}

// requireNoSession stops the test case if any call finds a session for one of the tokens.
func (e *env) requireNoSession(m *session.Manager[int], tokens ...string) {
	e.Helper()
	for _, token := range tokens {
		e.requireErrorIs(m.Touch(e.ctx, token), bollard.ErrNotFound)
		e.requireErrorIs(m.Update(e.ctx, token, incrementData), bollard.ErrNotFound)
		e.requireErrorIs(testutil.ErrorOf(m.Rotate(e.ctx, token)), bollard.ErrNotFound)
		e.requireErrorIs(testutil.ErrorOf(m.Get(e.ctx, token)), bollard.ErrNotFound)
		e.requireNoError(m.Delete(e.ctx, token))
	}
}
