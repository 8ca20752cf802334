// Package session stores login sessions for all the processes that share a store.
//
// A [Manager] issues a token for each session and stores only its hash. A token without a live
// session is ErrNotFound, and a store failure never is. [SCSStore] is the store for the middleware
// of github.com/alexedwards/scs.
package session

import (
	"cmp"
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Manager stores sessions whose data is a T. It is safe for concurrent use.
type Manager[T any] struct {
	recordStore
	codec        bollard.Codec
	idle         time.Duration
	lifetime     time.Duration // zero for the default, which depends on the session
	extend       bool
	updateQueues updateQueues
}

// Session is a snapshot of a session. Its times are by the store's clock.
type Session[T any] struct {
	// ID identifies the session for Revoke. It grants no access, so it is safe to display and to log.
	// It changes only when the session is bound to another user.
	ID string
	// User is empty for an anonymous visitor.
	User string
	Data T

	IdleTimeout time.Duration
	CreatedAt   time.Time
	// ExpiresAt is when the session expires unless it is extended.
	ExpiresAt time.Time
	// Deadline is the end of its lifetime.
	Deadline time.Time
}

// New returns a manager. It does no I/O. Managers with the same name share sessions.
//
// It fails with ErrInvalid if T is a struct that the default codec would always store as {}.
func New[T any](s bollard.Store, name string, o Options) (*Manager[T], error) {
	m := &Manager[T]{recordStore: recordStore{s, name}, codec: o.Codec, extend: !o.NoExtend}
	var idleErr, lifetimeErr error
	m.idle, idleErr = validate.DurationOrDefault("IdleTimeout", o.IdleTimeout, defaultIdleTimeout)
	m.lifetime, lifetimeErr = validate.DurationOrDefault("Lifetime", o.Lifetime, 0)
	if err := cmp.Or(validate.StoreAndName(s, name), idleErr, lifetimeErr, codec.ValidateType[T](o.Codec)); err != nil {
		return nil, m.wrapError("session.New", err)
	}
	return m, nil
}

// Get returns the session of token, and restarts its idle timeout. It fails with ErrNotFound if
// the token is malformed or has no live session, and with ErrCorrupt if the data does not decode
// as T.
func (m *Manager[T]) Get(ctx context.Context, token string) (Session[T], error) {
	rec, err := m.readByToken(ctx, token, bollard.ValueGetRequest{Touch: m.extend})
	if err != nil {
		return Session[T]{}, m.wrapError("session.Get", err)
	}
	s, err := m.decodeSession(&rec)
	if err != nil {
		return Session[T]{}, m.wrapError("session.Get", err)
	}
	return s, nil
}

// decodeSession returns every field but Data even if it fails.
func (m *Manager[T]) decodeSession(rec *record) (Session[T], error) {
	v := &rec.value
	data, err := codec.Decode[T](m.codec, rec.data)
	return Session[T]{
		ID: rec.key.ID, User: rec.user, Data: data, IdleTimeout: v.Idle,
		CreatedAt: time.UnixMilli(v.Created), ExpiresAt: time.UnixMilli(v.Expires), Deadline: time.UnixMilli(v.Deadline),
	}, err
}

// Update calls change on the session's data, and stores the result unless change fails. If a
// concurrent write is applied first, change is called again on the newer data, so it should have
// no side effects. Only one of its results is ever stored.
//
// Conflicting calls on one Manager run sequentially and share a write. A change that takes over 10
// ms is removed from that batch, and is called again separately.
func (m *Manager[T]) Update(ctx context.Context, token string, change func(*T) error) error {
	const op = "session.Update"
	if change == nil {
		return m.wrapError(op, errs.Invalidf("change is nil"))
	}
	isContended, isSlow := m.updateQueues.isContended(token), false
	apply := func(rec *record) error {
		start := time.Now()
		data, err := codec.Decode[T](m.codec, rec.data)
		if err == nil {
			err = change(&data)
		}
		if err == nil {
			rec.data, err = codec.Encode(m.codec, data)
		}
		isSlow = time.Since(start) >= maxCallbackDuration
		return err
	}
	return m.wrapError(op, retryOnConflict(ctx, func() (bool, error) {
		if isContended && !isSlow {
			return m.joinBatch(ctx, token).applyAndWait(ctx, apply)
		}
		isContended = true
		rec, err := m.readByToken(ctx, token, bollard.ValueGetRequest{Touch: m.extend})
		if err == nil {
			err = apply(&rec)
		}
		if err != nil {
			return false, err
		}
		return m.saveRecord(ctx, &rec)
	}))
}

// Delete deletes the session of token, even if it is corrupt. A token without a session is not an
// error.
func (m *Manager[T]) Delete(ctx context.Context, token string) error {
	return m.wrapError("session.Delete", m.deleteByToken(ctx, token))
}
