package lock

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/renew"
	"github.com/bollard-go/bollard/internal/validate"
)

var (
	errLost     = fmt.Errorf("%w: its lease was lost", ErrNotHeld)
	errNilLock  = fmt.Errorf("%w: the *Lock is nil", ErrNotHeld)
	errReleased = fmt.Errorf("%w: it was released", ErrNotHeld)
)

// Lock is one lease on a key. It is safe for concurrent use. A nil *Lock, as returned
// by a failed acquire, is not held: its methods return [ErrNotHeld] or a zero value.
type Lock struct {
	locker   *Locker
	key      string
	token    bollard.LeaseToken
	fence    int64
	label    string
	isShared bool
	ttl      time.Duration   // as it was acquired
	parent   context.Context // of Context; set by Do before the lock is shared
	lease    renew.Lease

	// hasUnconfirmedRequest is set while an acquire with this token may be in flight and
	// the token is not revoked. It is never set on a Lock that was returned to a caller.
	hasUnconfirmedRequest bool
	// isReleasedInTime is set if Release was first called while the lease was valid.
	isReleasedInTime atomic.Bool
	// hasUnconfirmedRelease is set while the outcome of a release is unknown.
	hasUnconfirmedRelease atomic.Bool
}

func (l *Locker) newLock(key string, token bollard.LeaseToken) *Lock {
	k := &Lock{locker: l, key: key, token: token, ttl: l.options.TTL, parent: context.Background()}
	k.lease.Init(errLost)
	return k
}

// Key returns the key that is locked.
func (k *Lock) Key() string {
	if k == nil {
		return ""
	}
	return k.key
}

// Fence returns the fencing token: a number greater than that of every earlier grant on
// the key. Send it with each write, and have the resource reject one below the maximum
// that it has seen. Fencing tokens are not consecutive.
func (k *Lock) Fence() int64 {
	if k == nil {
		return 0
	}
	return k.fence
}

// Token identifies the lease to [Locker.Resume]. Whoever has it can extend or
// release the lease.
func (k *Lock) Token() string {
	if k == nil {
		return ""
	}
	return hex.EncodeToString(k.token[:])
}

// String describes the lock without its key and token, so that it is safe to log.
func (k *Lock) String() string {
	if k == nil {
		return "<nil>"
	}
	return fmt.Sprintf("lock %s, key hash %s, fence %d", k.locker.name, bollard.HashKey(k.key), k.fence)
}

// Context returns a context that is canceled shortly before the lease expires, or when
// it is released. Its cause then matches [ErrNotHeld]. Extend postpones the expiry. A
// change made by another process is detected only at the next Extend.
func (k *Lock) Context() context.Context {
	if k == nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		cancel(errNilLock)
		return ctx
	}
	return k.lease.Context((*lockContext)(k))
}

// Extend makes the lease last at least ttl from now; it never shortens one. It fails
// with [ErrNotHeld] if the lease has expired or was released.
func (k *Lock) Extend(ctx context.Context, ttl time.Duration) error {
	if k == nil {
		return errNilLock
	}
	ttl, err := validate.Duration("ttl", ttl)
	if err == nil {
		err = k.extend(ctx, ttl)
	}
	if errors.Is(err, errTooFewReplicas) { // the primary has it, and a failover may not
		err = fmt.Errorf("%w: %w", bollard.ErrOutcomeUnknown, err)
	}
	return k.locker.wrapError("lock.Extend", k.key, err)
}

var errTooFewReplicas = errors.New("too few replicas confirmed the lease")

func (k *Lock) extend(ctx context.Context, ttl time.Duration) error {
	if k.isReleasedInTime.Load() { // the release may not have reached the store yet
		return errReleased
	}
	r, sentAt := k.newRequest(), time.Now()
	r.TTL, r.Replicas, r.ReplicaTimeout = ttl, k.locker.options.Replicas, k.locker.options.ReplicaTimeout
	reply, err := k.locker.store.LeaseExtend(ctx, r)
	switch {
	case err != nil:
		return err
	case !reply.Held:
		k.lease.Cancel(errLost)
		return errLost
	case reply.MissingReplicas > 0:
		return fmt.Errorf("%w: %d of %d", errTooFewReplicas, r.Replicas-reply.MissingReplicas, r.Replicas)
	case !k.lease.Confirm(sentAt, reply.TTL):
		return errLost
	}
	return nil
}

// Release deletes the lease, and grants the key to the next waiter. If the lease has
// expired or was released, it fails with [ErrNotHeld] and affects no other holder.
//
// It is sent even if ctx is canceled, so that it can be deferred. If the store fails,
// Release returns that error and retries in the background.
func (k *Lock) Release(ctx context.Context) error {
	if k == nil {
		return errNilLock
	}
	return k.locker.wrapError("lock.Release", k.key, k.release(ctx))
}

func (k *Lock) release(ctx context.Context) error {
	remaining := k.lease.GetRemaining()
	if remaining > 0 {
		k.isReleasedInTime.Store(true)
	}
	k.lease.Cancel(errReleased)
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	reply, err := k.locker.store.LeaseRelease(ctx, k.newRequest())
	if err != nil {
		k.hasUnconfirmedRelease.Store(true)
		k.retryRelease(ctx, err, max(remaining, k.ttl))
		return err
	}
	// If no lease was found, an earlier attempt may have released it.
	isRetry := k.hasUnconfirmedRelease.Swap(false) || reply.Resent
	if reply.Held || isRetry && k.isReleasedInTime.Load() {
		return nil
	}
	return ErrNotHeld
}

func (k *Lock) newRequest() bollard.LeaseRequest {
	r := k.locker.newRequest(k.key, k.token)
	r.RevokeToken, r.Label, r.Shared = k.hasUnconfirmedRequest, k.label, k.isShared
	return r
}
