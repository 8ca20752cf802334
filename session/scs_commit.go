package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// scsCommit holds the arguments of one commit.
type scsCommit struct {
	token, tokenHash, user, data string
	ttl                          time.Duration
	isContended                  bool // other writes to the session have conflicted
}

// applyTo applies the commit to rec. It fails with ErrNotFound if rec has another user.
func (c *scsCommit) applyTo(rec *record) error {
	if rec.user != c.user {
		return bollard.ErrNotFound
	}
	rec.data, rec.lifetime = c.data, c.ttl
	return nil
}

func (s *SCSStore) commit(ctx context.Context, c *scsCommit) (done bool, _ error) {
	m := s.manager
	ref, err := m.resolveAlias(ctx, c.tokenHash, c.ttl+aliasGrace)
	if errors.Is(err, bollard.ErrNotFound) {
		return s.commitNew(ctx, c)
	} else if err != nil {
		return false, err
	}
	if c.isContended {
		if done, err := m.joinBatch(ctx, c.token).applyAndWait(ctx, c.applyTo); !errors.Is(err, bollard.ErrNotFound) {
			return done, err
		}
	}
	c.isContended = true
	rec, err := m.readByRef(ctx, ref, bollard.ValueGetRequest{})
	if errors.Is(err, bollard.ErrNotFound) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if c.applyTo(&rec) == nil {
		return m.saveRecord(ctx, &rec)
	}

	// The user changed under the same token. Once this commit has moved the alias, no concurrent
	// commit can move it from the same version, so the original is deleted regardless of its version.
	copied, done, err := s.create(ctx, c, ref.aliasVersion)
	if done {
		rec.value.Version = 0
		_, err = m.deleteOriginal(ctx, &rec, copied)
	}
	return done, errs.WrapPartial(done, err)
}

var errRenewed = fmt.Errorf("%w: another request renewed or deleted this session first", bollard.ErrConflict)

// commitNew saves under a token that has no alias.
func (s *SCSStore) commitNew(ctx context.Context, c *scsCommit) (done bool, err error) {
	if s.requests.isInUse(c.tokenHash) { // the token had an alias, which was evicted
		return true, nil
	}
	m := s.manager
	old, isRenewer, isRenewal := s.requests.popDeletedSession(ctx, c.user)
	if !isRenewal {
		_, done, err = s.create(ctx, c, 0)
		return done, err
	}
	rec, err := m.readByRef(ctx, sessionRef{storageID: old}, bollard.ValueGetRequest{NoData: true})
	if errors.Is(err, bollard.ErrNotFound) { // revoked
		return true, nil
	} else if err == nil && !isRenewer {
		return false, errRenewed
	} else if err == nil {
		rec, err = m.readByRef(ctx, sessionRef{storageID: old, tokenHash: renewalMarker}, bollard.ValueGetRequest{NoData: true})
	}
	if errors.Is(err, bollard.ErrNotFound) {
		return false, errRenewed
	} else if err != nil {
		return false, err
	}
	if _, err := m.setAlias(ctx, sessionRef{storageID: old, tokenHash: c.tokenHash}, validate.MaxDuration, c.ttl+aliasGrace); err != nil {
		return false, err
	}
	rec.user = c.user
	put := rec.newReplaceRequest(c.tokenHash, c.data)
	put.Lifetime = c.ttl
	if done, err = m.store.ValuePut(ctx, put); !done {
		return false, cmp.Or(err, errRenewed)
	}
	return true, nil
}

// create creates a session, and points the token's alias to it if the alias has aliasVersion.
func (s *SCSStore) create(ctx context.Context, c *scsCommit, aliasVersion uint64) (_ bollard.Key, done bool, err error) {
	ref := sessionRef{storageID: newStorageID(c.user), tokenHash: c.tokenHash, aliasVersion: aliasVersion}
	put := s.manager.newCreateRequest(ref, c.user, c.data)
	put.Lifetime = c.ttl
	done, err = s.manager.createWithAlias(ctx, ref, put, validate.MaxDuration, c.ttl+aliasGrace)
	return put.Key, done, err
}
