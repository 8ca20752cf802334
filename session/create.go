package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/values"
)

var errTokenInUse = fmt.Errorf("%w: the token already has a session", bollard.ErrConflict)

// Create creates a session for user, which is empty for an anonymous visitor. Its token has 256
// random bits, and is safe in a cookie, a header or a URL.
//
// It accepts the options [IdleTimeout] and [Token]. A caller-supplied token that already has a
// live session is ErrConflict; [Manager.Set] replaces that session instead.
func (m *Manager[T]) Create(ctx context.Context, user string, data T, opts ...Option) (token string, err error) {
	if token, err = m.createSession(ctx, user, data, opts); err != nil {
		return "", m.wrapError("session.Create", err)
	}
	return token, nil
}

func (m *Manager[T]) createSession(ctx context.Context, user string, data T, opts []Option) (string, error) {
	options, err := parseOptions(opts, idleOption|tokenOption)
	if err = cmp.Or(validateUser(user), err); err != nil {
		return "", err
	}
	encoded, err := codec.Encode(m.codec, data)
	if err != nil {
		return "", err
	}
	ref, token := sessionRef{storageID: newStorageID(user)}, options.token
	if token == "" {
		token = ref.storageID.newToken()
	}
	ref.tokenHash = hashToken(token)
	put := m.newTimedCreateRequest(ref, user, encoded, options.idle)
	if options.token == "" {
		_, err = m.store.ValuePut(ctx, put)
		return token, err
	}

	return token, retryOnConflict(ctx, func() (bool, error) {
		existing, err := m.readByToken(ctx, token, bollard.ValueGetRequest{NoData: true})
		if !errors.Is(err, bollard.ErrNotFound) {
			return false, cmp.Or(err, errTokenInUse)
		}
		ref.aliasVersion = existing.aliasVersion
		return m.createWithAlias(ctx, ref, put, put.Lifetime, 0)
	})
}

// newTimedCreateRequest returns the request that creates a session with the given idle timeout,
// or with the manager's if idle is zero.
func (m *Manager[T]) newTimedCreateRequest(ref sessionRef, user, data string, idle time.Duration) bollard.ValuePutRequest {
	put := m.newCreateRequest(ref, user, data)
	put.Idle = cmp.Or(idle, m.idle)
	put.Lifetime = cmp.Or(m.lifetime, max(defaultLifetime, put.Idle))
	return put
}

// Set creates or replaces the session of a caller-supplied token, which must meet the
// requirements of [Token]. It accepts the option [IdleTimeout].
//
// If the token has a live session of the same user, Set replaces its data and restarts its idle
// timeout. The session keeps its ID, and its lifetime still counts from its creation. Otherwise
// Set creates a new session, and deletes any session that another user had under the token.
//
// Set also creates a session for a token that was logged out or revoked. Use [Manager.Update] to
// save data only while the session is live.
func (m *Manager[T]) Set(ctx context.Context, token, user string, data T, opts ...Option) error {
	const op = "session.Set"
	options, err := parseOptions(opts, idleOption)
	if err = cmp.Or(validateSuppliedToken(token), validateUser(user), err); err != nil {
		return m.wrapError(op, err)
	}
	encoded, err := codec.Encode(m.codec, data)
	if err != nil {
		return m.wrapError(op, err)
	}
	isContended := m.updateQueues.isContended(token)
	return m.wrapError(op, retryOnConflict(ctx, func() (bool, error) {
		if isContended && options.idle == 0 {
			isFinal, err := m.joinBatch(ctx, token).applyAndWait(ctx, func(rec *record) error {
				if rec.user != user {
					return bollard.ErrNotFound
				}
				rec.data = encoded
				return nil
			})
			if !isMissingOrCorrupt(err) {
				return isFinal, err
			}
		}
		isContended = true
		return m.trySet(ctx, token, user, encoded, options.idle)
	}))
}

// trySet makes one attempt at Set, and reports false if a concurrent write was applied first.
func (m *Manager[T]) trySet(ctx context.Context, token, user, data string, idle time.Duration) (isApplied bool, _ error) {
	existing, err := m.readByToken(ctx, token, bollard.ValueGetRequest{NoData: true})
	exists := err == nil
	if !exists && !errors.Is(err, bollard.ErrNotFound) {
		return false, err
	}
	if exists && existing.key.Scope == m.getUserKey(user, "").Scope {
		existing.user, existing.data = user, data
		if idle == 0 && !m.extend {
			return m.saveRecord(ctx, &existing)
		}
		return m.saveAndTouch(ctx, &existing, idle, values.NewVersion())
	}

	ref := sessionRef{storageID: newStorageID(user), tokenHash: hashToken(token), aliasVersion: existing.aliasVersion}
	put := m.newTimedCreateRequest(ref, user, data, idle)
	if isApplied, err = m.createWithAlias(ctx, ref, put, put.Lifetime, 0); isApplied && exists {
		_, err = values.Delete(ctx, m.store, bollard.ValueTarget{Key: existing.key, TokenHash: existing.tokenHash})
	}
	return isApplied, errs.WrapPartial(isApplied, err)
}
