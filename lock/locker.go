// Package lock provides distributed locks and semaphores for all the processes that
// share a store.
//
// A lock is a lease: it expires if its holder crashes. A holder that was paused may
// therefore continue after its lease was granted to another. [Lock.Context] tells it to
// stop, and [Lock.Fence] lets the resource reject its writes if it does not.
//
// Most programs need only [Locker.Do], which waits for the lock, renews the lease while
// a function runs, and releases it afterwards.
package lock

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

var (
	// ErrLocked means that others hold the key, or are ahead in its wait queue.
	ErrLocked = errors.New("locked")
	// ErrNotHeld means that the lease has expired or was released.
	ErrNotHeld = errors.New("lock is not held")
)

// Locker grants leases on keys. It is safe for concurrent use. It is not reentrant: a
// holder that acquires again waits like any other caller.
type Locker struct {
	store   bollard.Store
	name    string
	options Options // with the defaults filled in
	// contendedKey is the last key for which a caller had to wait, until one does not.
	contendedKey atomic.Pointer[string]
}

// New returns a locker. It does no I/O. Lockers with the same name share state.
func New(s bollard.Store, name string, o Options) (*Locker, error) {
	l := &Locker{store: s, name: name, options: o}
	if err := cmp.Or(validate.StoreAndName(s, name), l.options.applyDefaults()); err != nil {
		return nil, l.wrapError("lock.New", "", err)
	}
	return l, nil
}

// TryAcquire acquires a lease if that needs no waiting, and otherwise fails with
// [ErrLocked]. It never overtakes a waiter. The lease is not renewed.
func (l *Locker) TryAcquire(ctx context.Context, key string, opts ...Option) (*Lock, error) {
	return l.acquire(ctx, "lock.TryAcquire", key, opts, false)
}

// Acquire waits for a lease, which is not renewed. Waiters are served in FIFO order of
// their arrival at the store.
//
// If ctx or [MaxWait] stops the wait, the error matches both [ErrLocked] and the
// context's error, which for MaxWait is [context.DeadlineExceeded]. A waiter retries
// after a store failure for up to a minute, and then returns it.
func (l *Locker) Acquire(ctx context.Context, key string, opts ...Option) (*Lock, error) {
	return l.acquire(ctx, "lock.Acquire", key, opts, true)
}

// IsLocked reports whether TryAcquire would fail now. For a semaphore, that is
// whether every permit is taken.
func (l *Locker) IsLocked(ctx context.Context, key string) (bool, error) {
	const op = "lock.IsLocked"
	if err := validate.Key(key); err != nil {
		return false, l.wrapError(op, key, err)
	}
	reply, err := l.store.LeaseGet(ctx, l.newRequest(key, bollard.LeaseToken{}))
	return reply.Busy, l.wrapError(op, key, err)
}

// Resume returns the lock whose [Lock.Token] is token, which may come from another
// process. It fails with [ErrNotHeld] if that lease has expired or was released.
func (l *Locker) Resume(ctx context.Context, key, token string) (*Lock, error) {
	const op = "lock.Resume"
	parsed, err := parseToken(token)
	if err = cmp.Or(validate.Key(key), err); err != nil {
		return nil, l.wrapError(op, key, err)
	}
	k, sentAt := l.newLock(key, parsed), time.Now()
	reply, err := l.store.LeaseGet(ctx, k.newRequest())
	if err == nil && (!reply.Held || !k.lease.Confirm(sentAt, reply.TTL)) {
		err = ErrNotHeld
	}
	if err != nil {
		return nil, l.wrapError(op, key, err)
	}
	k.fence, k.isShared = reply.Fence, reply.Shared
	return k, nil
}

// parseToken omits text from its error, since it may be most of a real token.
func parseToken(text string) (token bollard.LeaseToken, _ error) {
	if len(text) == hex.EncodedLen(len(token)) {
		if _, err := hex.Decode(token[:], []byte(text)); err == nil {
			return token, nil
		}
	}
	return token, errs.Invalidf("token is not from Lock.Token, which gives 32 hexadecimal digits")
}

func (l *Locker) newKey(id string) bollard.Key {
	return bollard.Key{Kind: bollard.KindLock, Name: l.name, ID: id}
}

func (l *Locker) newRequest(key string, token bollard.LeaseToken) bollard.LeaseRequest {
	return bollard.LeaseRequest{Key: l.newKey(key), Token: token, Permits: l.options.Permits}
}

func (l *Locker) wrapError(op, key string, err error) error { return errs.Wrap(op, l.newKey(key), err) }
