package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// SCSOptions configures an SCSStore.
type SCSOptions struct {
	// User reads the user from a session's encoded data, or returns "" for an anonymous visitor.
	// Without it every session is anonymous, and List, Revoke and RevokeAll fail with ErrInvalid.
	User func(data []byte) (string, error)
}

// SCSStore is a session store for github.com/alexedwards/scs: assign it to the
// Store of a SessionManager, which then decides when sessions expire.
//
// A request that saves its session after a logout or a revocation saves nothing. If
// [SCSOptions].User gives the session a user, that holds even if the request renews
// the token. A [Manager] with the same name can list and revoke these sessions too.
type SCSStore struct {
	manager  *Manager[[]byte]
	user     func([]byte) (string, error)
	requests scsRequestTracker
}

const (
	// scs saves new and existing sessions with the same call. An alias without a session identifies a
	// token whose session was deleted, so an alias outlives its session by aliasGrace.
	aliasGrace = time.Hour

	// scs renews a token by deleting it, and saving under a new one later in the request. In between,
	// the session's renewal is pending: no token can read it, but it can be revoked. renewalMarker is
	// then both its data and its token hash, and it expires after renewalTTL.
	renewalMarker = "-"
	renewalTTL    = 10 * time.Minute
)

// NewSCSStore returns a store for scs. It does no I/O.
func NewSCSStore(s bollard.Store, name string, o SCSOptions) (*SCSStore, error) {
	m := &Manager[[]byte]{recordStore: recordStore{s, name}}
	if err := validate.StoreAndName(s, name); err != nil {
		return nil, m.wrapError("session.NewSCSStore", err)
	}
	return &SCSStore{manager: m, user: o.User}, nil
}

// FindCtx returns the data of a session. A store that fails is an error, never a
// session that was not found.
func (s *SCSStore) FindCtx(ctx context.Context, token string) (data []byte, found bool, _ error) {
	rec, err := s.manager.readByToken(ctx, token, bollard.ValueGetRequest{})
	if errors.Is(err, bollard.ErrNotFound) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, s.manager.wrapError("session.SCSStore.Find", err)
	}
	s.requests.recordFind(ctx, rec.sessionRef, rec.user)
	return []byte(rec.data), true, nil
}

// DeleteCtx deletes a session, if there is one.
func (s *SCSStore) DeleteCtx(ctx context.Context, token string) error {
	m := s.manager
	if len(token) <= validate.MaxKey && s.requests.recordDelete(hashToken(token)) {
		err := retryOnConflict(ctx, func() (bool, error) {
			rec, err := m.readByToken(ctx, token, bollard.ValueGetRequest{NoData: true})
			if err != nil {
				return false, err
			}
			put := rec.newReplaceRequest(renewalMarker, "")
			put.Data, put.Lifetime = renewalMarker, renewalTTL
			return m.store.ValuePut(ctx, put)
		})
		s.requests.recordRenewalStart(ctx, hashToken(token), err == nil)
		// A session that is corrupt, or on a full store, can still be deleted.
		if !errors.Is(err, bollard.ErrCorrupt) && !errors.Is(err, bollard.ErrFull) && !errors.Is(err, bollard.ErrNotFound) {
			return m.wrapError("session.SCSStore.Delete", err)
		}
	}
	return m.wrapError("session.SCSStore.Delete", m.deleteByToken(ctx, token))
}

// CommitCtx saves a session until expiry, unless it has been deleted or revoked.
func (s *SCSStore) CommitCtx(ctx context.Context, token string, data []byte, expiry time.Time) error {
	const op = "session.SCSStore.Commit"
	m, c := s.manager, scsCommit{token: token, ttl: min(time.Until(expiry), validate.MaxDuration)}
	var err error
	c.data, err = codec.Encode(nil, data)
	if err = cmp.Or(validateSuppliedToken(token), err); err == nil && s.user != nil {
		c.user, err = s.user(data)
	}
	if err = cmp.Or(err, validateUser(c.user)); err != nil {
		return m.wrapError(op, err)
	}
	if c.ttl < time.Millisecond {
		return m.wrapError(op, m.deleteByToken(ctx, token))
	}
	c.tokenHash, c.ttl, c.isContended = hashToken(token), c.ttl.Truncate(time.Millisecond), m.updateQueues.isContended(token)
	return m.wrapError(op, retryOnConflict(ctx, func() (bool, error) { return s.commit(ctx, &c) }))
}

// Find is FindCtx without a context.
func (s *SCSStore) Find(token string) (data []byte, found bool, err error) {
	return s.FindCtx(context.Background(), token)
}

// Commit is CommitCtx without a context.
func (s *SCSStore) Commit(token string, data []byte, expiry time.Time) error {
	return s.CommitCtx(context.Background(), token, data, expiry)
}

// Delete is DeleteCtx without a context.
func (s *SCSStore) Delete(token string) error { return s.DeleteCtx(context.Background(), token) }

// AllCtx fails with ErrInvalid, where the Iterate of scs would otherwise panic: it
// needs the tokens, which are not stored. Use List and RevokeAll.
func (s *SCSStore) AllCtx(context.Context) (map[string][]byte, error) {
	return nil, s.manager.wrapError("session.SCSStore.All", errs.Invalidf("tokens are not stored, so scs cannot iterate; use List or RevokeAll"))
}

var errNoUserOption = errs.Invalidf("SCSOptions.User is nil, so sessions have no user; set it to list or revoke them")

// List is [Manager.List]. The data is as scs encoded it.
func (s *SCSStore) List(ctx context.Context, user string) ([]Session[[]byte], error) {
	if s.user == nil {
		return nil, s.manager.wrapError("session.List", errNoUserOption)
	}
	return s.manager.List(ctx, user)
}

// Revoke is [Manager.Revoke].
func (s *SCSStore) Revoke(ctx context.Context, user, id string) error {
	if s.user == nil {
		return s.manager.wrapError("session.Revoke", errNoUserOption)
	}
	return s.manager.Revoke(ctx, user, id)
}

// RevokeAll is [Manager.RevokeAll]. The request whose context it is given stays
// logged in if it renews its token, before or after.
func (s *SCSStore) RevokeAll(ctx context.Context, user string, exceptTokens ...string) error {
	if s.user == nil {
		return s.manager.wrapError("session.RevokeAll", errNoUserOption)
	}
	s.requests.exemptFromRevocation(ctx)
	storedTokens := slices.Clone(exceptTokens)
	for _, token := range exceptTokens { // with HashTokenInStore, scs saves under this hash
		hash := sha256.Sum256([]byte(token))
		storedTokens = append(storedTokens, base64.RawURLEncoding.EncodeToString(hash[:]))
	}
	return s.manager.RevokeAll(ctx, user, storedTokens...)
}
