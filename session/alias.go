package session

import (
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/internal/values"
)

// sessionRef is what a token resolves to. It grants access to the session at storageID if that
// session is live and has the same tokenHash.
type sessionRef struct {
	storageID     storageID
	tokenHash     string
	aliasVersion  uint64 // of the alias that the token was resolved through, or zero
	aliasDeadline int64  // of that alias, in Unix milliseconds
}

func (r *recordStore) getKey(id storageID) bollard.Key {
	text := hex.EncodeToString(id[:])
	key := bollard.Key{Kind: bollard.KindSession, Name: r.name, ID: text[:2*idSize]}
	if [idSize]byte(id[idSize:]) != [idSize]byte{} {
		key.Scope = text[2*idSize:]
	}
	return key
}

// getUserKey returns the key of one of a user's sessions, or of the user's index if sessionID is
// empty.
func (r *recordStore) getUserKey(user, sessionID string) bollard.Key {
	key := r.getKey(getUserStorageID(user))
	key.ID = sessionID
	return key
}

func (r *recordStore) getAliasKey(tokenHash string) bollard.Key {
	return bollard.Key{Kind: bollard.KindSession, Name: r.name, ID: "alias-" + hex.EncodeToString([]byte(tokenHash))}
}

// resolveToken returns the reference for token. An issued token needs no I/O. A caller-supplied
// token is resolved through its alias, and is ErrNotFound without one.
func (r *recordStore) resolveToken(ctx context.Context, token string) (sessionRef, error) {
	if token == "" || len(token) > validate.MaxKey {
		return sessionRef{}, bollard.ErrNotFound
	}
	if id, isIssued := parseToken(token); isIssued {
		return sessionRef{storageID: id, tokenHash: hashToken(token)}, nil
	}
	return r.resolveAlias(ctx, hashToken(token), 0)
}

// resolveAlias reads the alias of tokenHash. Unless idle is zero, it also restarts the alias's
// idle timeout with that duration.
func (r *recordStore) resolveAlias(ctx context.Context, tokenHash string, idle time.Duration) (sessionRef, error) {
	ref := sessionRef{tokenHash: tokenHash}
	v, err := r.store.ValueGet(ctx, bollard.ValueGetRequest{Key: r.getAliasKey(tokenHash), Touch: idle != 0, Idle: idle})
	switch {
	case err != nil:
		return ref, err
	case !v.Found():
		return ref, bollard.ErrNotFound
	case len(v.Data) != len(ref.storageID):
		return ref, fmt.Errorf("%w: the token's alias has %d bytes, expected %d", bollard.ErrCorrupt, len(v.Data), len(ref.storageID))
	}
	ref.storageID, ref.aliasVersion, ref.aliasDeadline = storageID([]byte(v.Data)), v.Version, v.Deadline
	return ref, nil
}

// setAlias points the alias of ref.tokenHash to ref.storageID. It reports false if the version of
// the alias is no longer ref.aliasVersion.
func (r *recordStore) setAlias(ctx context.Context, ref sessionRef, lifetime, idle time.Duration) (bool, error) {
	return r.store.ValuePut(ctx, bollard.ValuePutRequest{
		Key: r.getAliasKey(ref.tokenHash), Version: values.NewVersion(), Data: string(ref.storageID[:]),
		Conditional: true, IfVersion: ref.aliasVersion, Lifetime: lifetime, Idle: idle,
	})
}
