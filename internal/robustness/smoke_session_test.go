package robustness

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

func init() { registerSmokeSteps(smokeTest.runSessionSteps) }

func (smoke smokeTest) runSessionSteps(ctx context.Context) {
	m, user := testutil.Must(session.New[int](smoke.store, "smoke", session.Options{})), smoke.key
	var token string
	smoke.runStep("Create", func() (err error) { token, err = m.Create(ctx, "", 1); return err })
	smoke.runStep("Rotate to a user", func() (err error) { token, err = m.Rotate(ctx, token, session.User(user)); return err })
	smoke.runStep("Rotate", func() (err error) { token, err = m.Rotate(ctx, token); return err })
	smoke.runStep("Update", func() error { return m.Update(ctx, token, func(n *int) error { *n++; return nil }) })
	smoke.runStep("Touch", func() error { return m.Touch(ctx, token, session.IdleTimeout(2*time.Hour)) })
	requireStepResult(smoke, "Get", 2, func() (int, error) { s, err := m.Get(ctx, token); return s.Data, err })
	suppliedToken := "a token that the caller chose, for " + user
	smoke.runStep("Create with a token", func() error { return testutil.ErrorOf(m.Create(ctx, user, 3, session.Token(suppliedToken))) })
	requireStepResult(smoke, "List", 2, func() (int, error) { return getLength(m.List(ctx, user)) })
	smoke.runStep("RevokeAll", func() error { return m.RevokeAll(ctx, user, token) })
	requireStepResult(smoke, "Get after RevokeAll", true, func() (bool, error) {
		return matchError(testutil.ErrorOf(m.Get(ctx, suppliedToken)), bollard.ErrNotFound)
	})
	var second session.Session[int]
	smoke.runStep("Create another", func() error {
		token, err := m.Create(ctx, user, 4)
		if err == nil {
			second, err = m.Get(ctx, token)
		}
		return err
	})
	smoke.runStep("Revoke", func() error { return m.Revoke(ctx, user, second.ID) })
	smoke.runStep("Delete", func() error { return m.Delete(ctx, token) })
	requireStepResult(smoke, "List after Delete", 0, func() (int, error) { return getLength(m.List(ctx, user)) })
}
