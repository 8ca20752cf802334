package session

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/values"
)

// recordStore is the part of a Manager that does not depend on the data type.
type recordStore struct {
	store bollard.Store
	name  string
}

// record is a live session as it is stored. The value's data is the length of the user in two
// bytes, the user, and the encoded session data.
type record struct {
	sessionRef
	key        bollard.Key
	value      bollard.Value
	user, data string
	lifetime   time.Duration // from now, for saveRecord; zero keeps the session's times
}

func encodeRecord(user, data string) string {
	return string(binary.LittleEndian.AppendUint16(nil, uint16(len(user)))) + user + data
}

func decodeRecord(stored string) (user, data string, _ error) {
	if len(stored) >= 2 {
		if end := 2 + int(binary.LittleEndian.Uint16([]byte(stored[:2]))); end <= len(stored) {
			return stored[2:end], stored[end:], nil
		}
	}
	return "", "", fmt.Errorf("%w: the session is shorter than its user field", bollard.ErrCorrupt)
}

// readByToken returns the session of token, or ErrNotFound. It sets the Key and the TokenHash of
// get.
func (r *recordStore) readByToken(ctx context.Context, token string, get bollard.ValueGetRequest) (record, error) {
	ref, err := r.resolveToken(ctx, token)
	if err != nil {
		return record{}, err
	}
	rec, err := r.readByRef(ctx, ref, get)
	if ref.aliasVersion != 0 && errors.Is(err, bollard.ErrNotFound) {
		// The session may just have moved to another user.
		moved, err := r.resolveToken(ctx, token)
		if err != nil {
			return rec, err
		} else if moved.aliasVersion != ref.aliasVersion {
			return r.readByRef(ctx, moved, get)
		}
	}
	return rec, err
}

func (r *recordStore) readByRef(ctx context.Context, ref sessionRef, get bollard.ValueGetRequest) (rec record, err error) {
	rec.sessionRef, rec.key = ref, r.getKey(ref.storageID)
	get.Key, get.TokenHash = rec.key, ref.tokenHash
	if rec.value, err = r.store.ValueGet(ctx, get); err != nil {
		return rec, err
	} else if !rec.value.Found() {
		return rec, bollard.ErrNotFound
	} else if !get.NoData {
		rec.user, rec.data, err = decodeRecord(rec.value.Data)
	}
	return rec, err
}

// newCreateRequest returns the request that creates a session, without its times.
func (r *recordStore) newCreateRequest(ref sessionRef, user, data string) bollard.ValuePutRequest {
	return bollard.ValuePutRequest{Key: r.getKey(ref.storageID), Version: values.NewVersion(), TokenHash: ref.tokenHash, Data: encodeRecord(user, data)}
}

// newReplaceRequest returns the request that replaces the session if its version is unchanged,
// without its times.
func (rec *record) newReplaceRequest(tokenHash, data string) bollard.ValuePutRequest {
	return bollard.ValuePutRequest{
		Key: rec.key, Version: values.NewVersion(), TokenHash: tokenHash, Data: encodeRecord(rec.user, data),
		Conditional: true, IfVersion: rec.value.Version, Created: rec.value.Created,
	}
}

// saveRecord stores rec. It reports false if the session has changed since it was read.
func (r *recordStore) saveRecord(ctx context.Context, rec *record) (isApplied bool, _ error) {
	put := rec.newReplaceRequest(rec.tokenHash, rec.data)
	put.Lifetime, put.KeepTimes = rec.lifetime, rec.lifetime == 0
	return r.store.ValuePut(ctx, put)
}

// createWithAlias creates a session, and then points the alias of ref to it. If the alias has
// changed since ref was read, it deletes the new session and reports false.
func (r *recordStore) createWithAlias(ctx context.Context, ref sessionRef, put bollard.ValuePutRequest, aliasLifetime, aliasIdle time.Duration) (bool, error) {
	if stored, err := r.store.ValuePut(ctx, put); !stored {
		return false, err
	}
	isAliased, err := r.setAlias(ctx, ref, aliasLifetime, aliasIdle)
	if !isAliased && !errors.Is(err, bollard.ErrOutcomeUnknown) {
		r.deleteOrphan(ctx, put.Key)
	}
	return isAliased, err
}

// deleteOrphan deletes a session that no token resolves to. If that fails, the session appears in
// List until it expires.
func (r *recordStore) deleteOrphan(ctx context.Context, key bollard.Key) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = values.Delete(ctx, r.store, bollard.ValueTarget{Key: key})
}

// deleteByToken deletes the session of token, if there is one.
func (r *recordStore) deleteByToken(ctx context.Context, token string) error {
	for triedVersion := uint64(0); ; {
		ref, err := r.resolveToken(ctx, token)
		switch {
		case errors.Is(err, bollard.ErrCorrupt):
			_, err = values.Delete(ctx, r.store, bollard.ValueTarget{Key: r.getAliasKey(ref.tokenHash)})
			return err
		case errors.Is(err, bollard.ErrNotFound), err == nil && triedVersion != 0 && ref.aliasVersion == triedVersion:
			return nil
		case err != nil:
			return err
		}
		deletedCount, err := values.Delete(ctx, r.store, bollard.ValueTarget{Key: r.getKey(ref.storageID), TokenHash: ref.tokenHash})
		if triedVersion = ref.aliasVersion; deletedCount > 0 || err != nil || triedVersion == 0 {
			return err
		}
		// The session may just have moved to another user.
	}
}

// retryOnConflict calls attempt until it is applied or fails, with exponential backoff and jitter.
// An attempt conflicts only because another caller's write was applied, so some caller always
// makes progress.
func retryOnConflict(ctx context.Context, attempt func() (isApplied bool, _ error)) error {
	for maxDelay := 250 * time.Microsecond; ; maxDelay = min(2*maxDelay, 100*time.Millisecond) {
		if isApplied, err := attempt(); isApplied || err != nil {
			return err
		}
		if err := notify.Sleep(ctx, rand.N(maxDelay), nil); err != nil {
			return errs.Unavailable(err)
		}
	}
}

// wrapError adds the operation and the name of the manager to err. It never adds the token or the
// user.
func (r *recordStore) wrapError(op string, err error) error {
	return errs.Wrap(op, bollard.Key{Kind: bollard.KindSession, Name: r.name}, err)
}
