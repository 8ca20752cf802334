package session

import (
	"context"
	"errors"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/values"
)

// Rotate gives the session a new token, and invalidates the old one. Call it whenever a visitor's
// privileges change, to prevent session fixation. Of several concurrent calls one succeeds, and
// the others get ErrNotFound.
//
// It accepts the options [User] and [IdleTimeout]. The session keeps its data, and its lifetime
// still counts from Create.
func (m *Manager[T]) Rotate(ctx context.Context, token string, opts ...Option) (newToken string, err error) {
	options, err := parseOptions(opts, idleOption|userOption)
	if err == nil {
		err = retryOnConflict(ctx, func() (isApplied bool, _ error) {
			rec, err := m.readByToken(ctx, token, bollard.ValueGetRequest{Touch: m.extend})
			if err != nil {
				return false, err
			}
			if options.specified&userOption != 0 && options.user != rec.user {
				newToken, isApplied, err = m.moveToUser(ctx, &rec, options)
			} else {
				newToken, isApplied, err = m.rotateInPlace(ctx, &rec, options)
			}
			return isApplied, err
		})
	}
	if err != nil {
		return "", m.wrapError("session.Rotate", err)
	}
	return newToken, nil
}

// rotateInPlace replaces the session's token hash, in one write.
func (m *Manager[T]) rotateInPlace(ctx context.Context, rec *record, options callOptions) (token string, isApplied bool, err error) {
	token = rec.storageID.newToken()
	put := rec.newReplaceRequest(hashToken(token), rec.data)
	if put.KeepTimes = options.idle == 0; !put.KeepTimes {
		m.copyTimes(&put, rec, options.idle)
	}
	isApplied, err = m.store.ValuePut(ctx, put)
	// If the write was applied, the new token is the only one for the session, so it must be returned.
	if errors.Is(err, bollard.ErrOutcomeUnknown) {
		if _, readErr := m.readByToken(ctx, token, bollard.ValueGetRequest{NoData: true}); readErr == nil {
			return token, true, nil
		}
	}
	return token, isApplied, err
}

// moveToUser moves a session to another user, whose keys may be on another node. It creates the
// copy first, so that a failure loses nothing. The new token is returned only if this call is the
// one that deletes the original.
func (m *Manager[T]) moveToUser(ctx context.Context, rec *record, options callOptions) (token string, isApplied bool, _ error) {
	ref := sessionRef{storageID: newStorageID(options.user)}
	token = ref.storageID.newToken()
	ref.tokenHash = hashToken(token)
	put := m.newCreateRequest(ref, options.user, rec.data)
	m.copyTimes(&put, rec, options.idle)
	if stored, err := m.store.ValuePut(ctx, put); !stored {
		return "", false, err
	}
	isApplied, err := m.deleteOriginal(ctx, rec, put.Key)
	return token, isApplied, err
}

// deleteOriginal deletes a session that has been copied. If that session has changed or expired
// since it was read, it deletes the copy instead and reports false.
func (r *recordStore) deleteOriginal(ctx context.Context, original *record, copied bollard.Key) (bool, error) {
	target := bollard.ValueTarget{Key: original.key, TokenHash: original.tokenHash, IfVersion: original.value.Version}
	deletedCount, err := values.Delete(ctx, r.store, target)
	if deletedCount == 0 {
		r.deleteOrphan(ctx, copied)
	}
	return deletedCount > 0, err
}
