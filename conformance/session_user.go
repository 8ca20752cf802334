package conformance

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

var sessionUserCases = []testCase{
	{"List shows a user's sessions without tokens, and Revoke deletes one", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		phone, laptop, other := create(m, "ann"), create(m, "ann"), create(m, "bob")
		id := e.requireSession(m, phone, 0).ID
		if listing := fmt.Sprint(e.requireSessionCount(m, "ann", 2)); !strings.Contains(listing, id) || strings.Contains(listing, phone) {
			e.Fatalf("the list is %s", listing)
		}
		e.requireNoSession(m, id)
		e.requireErrorIs(m.Revoke(e.ctx, "bob", id), bollard.ErrNotFound)
		e.requireErrorIs(m.Revoke(e.ctx, "ann", ""), bollard.ErrNotFound)
		phone = e.rotateToken(m, phone)
		e.requireNoError(m.Revoke(e.ctx, "ann", id))
		e.requireNoSession(m, phone)
		e.requireSession(m, laptop, 0)
		e.requireSession(m, other, 0)
		e.requireSessionCount(m, "ann", 1)
	})},

	{"RevokeAll deletes all of one user's sessions except those of exceptTokens", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		current, old, other, visitor := create(m, "ann"), create(m, "ann"), create(m, "bob"), create(m, "")
		e.requireNoError(m.RevokeAll(e.ctx, "ann", current, other, "junk", ""))
		e.requireNoSession(m, old)
		e.requireSession(m, current, 0)
		e.requireNoError(m.RevokeAll(e.ctx, "ann"))
		next := create(m, "ann")
		e.requireNoSession(m, current, old)
		e.requireErrorIs(m.RevokeAll(e.ctx, ""), bollard.ErrInvalid)
		for _, token := range []string{next, other, visitor} {
			e.requireSession(m, token, 0)
		}
	})},

	{"an excepted token that has been rotated does not exempt its session", forEachTokenKind(func(e *env, create createSessionFunc) {
		m := e.newSessionManager(session.Options{})
		stolen := create(m, "ann")
		rotated := e.rotateToken(m, stolen)
		e.requireNoError(m.RevokeAll(e.ctx, "ann", stolen))
		e.requireNoSession(m, rotated)
	})},

	{"no session escapes RevokeAll by rotating", func(e *env) {
		m := e.newSessionManager(session.Options{})
		tokens := make([]string, 8)
		for i := range tokens {
			tokens[i] = e.createSession(m, "ann")
		}
		rotating, revoked := make(chan struct{}, len(tokens)), make(chan struct{})
		testutil.RunConcurrently(e, len(tokens)+1, func(i int) error {
			if i == len(tokens) {
				defer close(revoked)
				<-rotating
				return m.RevokeAll(e.ctx, "ann")
			}
			for {
				next, err := m.Rotate(e.ctx, tokens[i], session.User("ann"))
				select {
				case rotating <- struct{}{}:
				default:
				}
				if errors.Is(err, bollard.ErrNotFound) {
					return nil
				} else if err != nil {
					return err
				}
				tokens[i] = next
				select {
				case <-revoked:
					return nil
				default:
				}
			}
		})
		e.requireNoSession(m, tokens...)
		e.requireSessionCount(m, "ann", 0)
	}},

	{"List and RevokeAll cover a user with hundreds of sessions", func(e *env) {
		m := e.newSessionManager(session.Options{})
		testutil.RunConcurrently(e, 600, func(i int) error { return testutil.ErrorOf(m.Create(e.ctx, "ann", i)) })
		e.requireSessionCount(m, "ann", 600)
		e.requireNoError(m.RevokeAll(e.ctx, "ann"))
		e.requireSessionCount(m, "ann", 0)
	}},
}

func (e *env) requireSessionCount(m *session.Manager[int], user string, n int) []session.Session[int] {
	e.Helper()
	list, err := m.List(e.ctx, user)
	e.requireNoError(err)
	requireEqual(e, "sessions of "+user, len(list), n)
	return list
}
