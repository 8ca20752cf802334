package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/internal/values"
)

// List returns the live sessions of user, oldest first. It extends none of them.
//
// A corrupt session is listed without its Data, so that it can be revoked, and the list is then
// returned with ErrCorrupt.
func (m *Manager[T]) List(ctx context.Context, user string) ([]Session[T], error) {
	sessions, err := m.listSessions(ctx, user)
	slices.SortFunc(sessions, func(a, b Session[T]) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return sessions, m.wrapError("session.List", err)
}

func (m *Manager[T]) listSessions(ctx context.Context, user string) (sessions []Session[T], corruptErr error) {
	if err := validate.Length("user", user, validate.MaxKey); err != nil {
		return nil, err
	}
	index, seen := m.getUserKey(user, ""), map[string]bool{}
	for cursor := ""; ; {
		page, err := m.store.ValueList(ctx, bollard.ValueListRequest{Key: index, Cursor: cursor})
		if err != nil {
			return nil, err
		}
		var keys []bollard.Key
		for _, id := range page.IDs {
			if key := index; !seen[id] {
				key.ID, seen[id] = id, true
				keys = append(keys, key)
			}
		}
		outcomes, err := m.store.ValueGetMany(ctx, bollard.ValueGetManyRequest{Keys: keys})
		if err != nil {
			return nil, err
		}
		for i, o := range outcomes {
			if o.Err != nil && !errors.Is(o.Err, bollard.ErrCorrupt) {
				return nil, o.Err
			}
			if o.Err == nil && (!o.Value.Found() || o.Value.Data == renewalMarker) {
				continue
			}
			rec := record{key: keys[i], value: o.Value, user: user}
			_, rec.data, err = decodeRecord(o.Value.Data)
			s, decodeErr := m.decodeSession(&rec)
			if err = cmp.Or(o.Err, err, decodeErr); err != nil {
				corruptErr = fmt.Errorf("session %q: %w", s.ID, err)
			}
			sessions = append(sessions, s)
		}
		if cursor = page.Cursor; cursor == "" {
			return sessions, corruptErr
		}
	}
}

// Revoke deletes the session of user that has the given ID. It fails with ErrNotFound if the user
// has no such session.
func (m *Manager[T]) Revoke(ctx context.Context, user, id string) error {
	deletedCount, err := 0, validate.Length("user", user, validate.MaxKey)
	if err == nil && len(id) == 2*idSize {
		deletedCount, err = values.Delete(ctx, m.store, bollard.ValueTarget{Key: m.getUserKey(user, id)})
	}
	if err == nil && deletedCount == 0 {
		err = bollard.ErrNotFound
	}
	return m.wrapError("session.Revoke", err)
}

// RevokeAll deletes every session that user had when it was called, except those of exceptTokens.
// If it fails, some may remain: call it again.
func (m *Manager[T]) RevokeAll(ctx context.Context, user string, exceptTokens ...string) error {
	return m.wrapError("session.RevokeAll", m.revokeAll(ctx, user, exceptTokens))
}

func (r *recordStore) revokeAll(ctx context.Context, user string, exceptTokens []string) error {
	if err := cmp.Or(validate.Length("user", user, validate.MaxKey), validate.ItemCount(len(exceptTokens))); err != nil {
		return err
	}
	index, exceptions := r.getUserKey(user, ""), map[string][]sessionRef{}
	for _, token := range exceptTokens {
		ref, err := r.resolveToken(ctx, token)
		if key := r.getKey(ref.storageID); err == nil && key.Scope == index.Scope {
			exceptions[key.ID] = append(exceptions[key.ID], ref)
		} else if err != nil && !isMissingOrCorrupt(err) {
			return err
		}
	}
	deletedCount, err := values.DeletePages(ctx, r.store, index, func(cursor string) (bollard.Page, error) {
		return r.store.ValueList(ctx, bollard.ValueListRequest{Key: index, Cursor: cursor})
	}, func(id string) bool { return exceptions[id] == nil })
	if errors.Is(err, bollard.ErrCorrupt) { // no session is live without the index
		_, err = values.Delete(ctx, r.store, bollard.ValueTarget{Key: index})
	}
	for _, refs := range exceptions {
		if err != nil {
			break
		}
		err = r.revokeUnlessValid(ctx, refs)
	}
	return errs.WrapPartial(deletedCount > 0, err)
}

// revokeUnlessValid deletes the session that all of refs resolve to, unless one of them has its
// current token hash. An outdated token must not exempt the session, since an attacker who stole
// and rotated that token holds the same session.
func (r *recordStore) revokeUnlessValid(ctx context.Context, refs []sessionRef) error {
	for _, ref := range refs {
		if _, err := r.readByRef(ctx, ref, bollard.ValueGetRequest{NoData: true}); !isMissingOrCorrupt(err) {
			return err
		}
	}
	_, err := values.Delete(ctx, r.store, bollard.ValueTarget{Key: r.getKey(refs[0].storageID)})
	return err
}

func isMissingOrCorrupt(err error) bool {
	return errors.Is(err, bollard.ErrNotFound) || errors.Is(err, bollard.ErrCorrupt)
}
