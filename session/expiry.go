package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/values"
)

// Touch restarts the session's idle timeout without decoding its data.
//
// It accepts the option [IdleTimeout]. A timeout beyond the default [Options].Lifetime extends the
// lifetime to that timeout, counted from Create. A Manager with an explicit Lifetime never
// extends it.
func (m *Manager[T]) Touch(ctx context.Context, token string, opts ...Option) error {
	const op = "session.Touch"
	options, err := parseOptions(opts, idleOption)
	if err != nil {
		return m.wrapError(op, err)
	}
	rec, err := m.readByToken(ctx, token, bollard.ValueGetRequest{Touch: true, Idle: options.idle, NoData: true})
	if err == nil && m.getDeadline(&rec.value, options.idle) > rec.value.Deadline {
		err = errs.WrapPartial(true, m.extendLifetime(ctx, token, options.idle))
	}
	return m.wrapError(op, err)
}

// extendLifetime rewrites the session of token with the deadline that idle requires.
func (m *Manager[T]) extendLifetime(ctx context.Context, token string, idle time.Duration) error {
	return retryOnConflict(ctx, func() (bool, error) {
		rec, err := m.readByToken(ctx, token, bollard.ValueGetRequest{})
		if err != nil {
			return false, err
		}
		// A new version makes a concurrent Rotate retry, instead of copying the old deadline. A
		// full store accepts only a renewal, which keeps the version.
		isApplied, err := m.saveAndTouch(ctx, &rec, idle, values.NewVersion())
		if errors.Is(err, bollard.ErrFull) {
			return m.saveAndTouch(ctx, &rec, idle, rec.value.Version)
		}
		return isApplied, err
	})
}

// getDeadline returns the deadline of a session, in Unix milliseconds, once it is given the idle
// timeout idle. Only a default lifetime grows. A stored lifetime below the default was set
// explicitly, possibly by another Manager.
func (m *Manager[T]) getDeadline(v *bollard.Value, idle time.Duration) int64 {
	if m.lifetime != 0 || v.Deadline-v.Created < defaultLifetime.Milliseconds() {
		return v.Deadline
	}
	return max(v.Deadline, v.Created+idle.Milliseconds())
}

// copyTimes gives put the times of rec, with the idle timeout idle unless that is zero.
func (m *Manager[T]) copyTimes(put *bollard.ValuePutRequest, rec *record, idle time.Duration) {
	put.Created, put.Deadline, put.Idle = rec.value.Created, m.getDeadline(&rec.value, idle), cmp.Or(idle, rec.value.Idle)
}

// saveAndTouch stores rec as version and restarts its idle timeout, which becomes idle unless
// that is zero. It reports false if the session or its alias has changed since it was read.
func (m *Manager[T]) saveAndTouch(ctx context.Context, rec *record, idle time.Duration, version uint64) (isApplied bool, _ error) {
	put := rec.newReplaceRequest(rec.tokenHash, rec.data)
	put.Version = version
	m.copyTimes(&put, rec, idle)
	if rec.aliasVersion != 0 && rec.aliasDeadline < put.Deadline {
		// The alias is extended first, so that it never expires before its session.
		if isExtended, err := m.extendAlias(ctx, rec.sessionRef, put.Deadline); !isExtended {
			return false, err
		}
	}
	return m.store.ValuePut(ctx, put)
}

// extendAlias sets the deadline of the alias of ref, in Unix milliseconds, and reports false if
// the alias has changed since it was read.
func (r *recordStore) extendAlias(ctx context.Context, ref sessionRef, deadline int64) (bool, error) {
	return r.store.ValuePut(ctx, bollard.ValuePutRequest{
		Key: r.getAliasKey(ref.tokenHash), Version: ref.aliasVersion, Data: string(ref.storageID[:]),
		Conditional: true, IfVersion: ref.aliasVersion, Deadline: deadline,
	})
}
