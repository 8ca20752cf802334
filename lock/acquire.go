package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/retry"
	"github.com/bollard-go/bollard/internal/validate"
)

var errLateGrant = errors.New("the lease expired before its grant arrived")

// maxLateGrants is how many expired grants Acquire receives before it fails.
const maxLateGrants = 3

func (l *Locker) acquire(ctx context.Context, op, key string, opts []Option, shouldWait bool) (*Lock, error) {
	options, err := l.options.resolve(opts, shouldWait)
	if err = cmp.Or(validate.Key(key), err); err != nil {
		return nil, l.wrapError(op, key, err)
	}
	return l.acquireValidated(ctx, op, key, options)
}

func (l *Locker) acquireValidated(ctx context.Context, op, key string, options callOptions) (*Lock, error) {
	var heartbeatInterval time.Duration
	isNestedReader := false
	if options.shouldWait {
		switch held := l.findEnclosingLock(ctx, key); {
		case held == nil:
			heartbeatInterval = l.options.CheckIn
		case !held.isShared || !options.isShared:
			return nil, l.wrapError(op, key, errSelfDeadlock)
		default:
			isNestedReader = true // it must not queue behind a writer, which waits for held
		}
	}
	for attempt := 1; ; attempt++ {
		var token bollard.LeaseToken
		_, _ = rand.Read(token[:]) // it never fails
		a := acquisition{Lock: l.newLock(key, token), heartbeatInterval: heartbeatInterval}
		a.ttl, a.label, a.isShared = options.ttl, options.label, options.isShared
		err := a.run(ctx, options.deadline)
		if err == nil {
			return a.Lock, nil
		}
		if a.isStored || a.hasUnconfirmedRequest {
			a.cleanUp(ctx)
		}
		if isNestedReader && errors.Is(err, ErrLocked) {
			err = errNestedReaderBlocked
		}
		if !options.shouldWait || !errors.Is(err, errLateGrant) || attempt == maxLateGrants {
			return nil, l.wrapError(op, key, err)
		}
	}
}

// acquisition is the state of one token between its first request and its grant.
type acquisition struct {
	*Lock
	heartbeatInterval time.Duration // zero if it does not wait
	isStored          bool          // the store has queued or granted it

	reply  bollard.LeaseReply // the latest
	sentAt time.Time          // before the request for reply was sent

	notifications chan struct{} // nil until startWatch
	cancelWatch   func()
}

func (a *acquisition) startWatch() {
	a.notifications = make(chan struct{}, 1)
	a.cancelWatch = a.locker.store.Watch(a.newRequest().WatchKey(), a.notifications)
}

func (a *acquisition) stopWatch() {
	if a.notifications != nil {
		a.cancelWatch()
	}
}

// getPollDelay returns the maximum delay between the latest reply and the next request.
func (a *acquisition) getPollDelay() time.Duration {
	return max(min(a.heartbeatInterval, a.reply.RetryAfter), time.Millisecond)
}

// run returns nil once the lease is granted and valid. A nonzero deadline bounds the
// time in the wait queue.
func (a *acquisition) run(ctx context.Context, deadline time.Time) error {
	defer a.stopWatch()
	// Watching first saves a request if the key is contended, and is overhead otherwise.
	contendedKey := a.locker.contendedKey.Load()
	if a.heartbeatInterval > 0 && contendedKey != nil && *contendedKey == a.key {
		a.startWatch()
	}
	err := a.sendAcquire(ctx)
	if a.reply.Held && a.notifications != nil {
		a.locker.contendedKey.CompareAndSwap(contendedKey, nil)
	}
	if err == nil && !a.reply.Held {
		if a.heartbeatInterval == 0 {
			return ErrLocked
		}
		err = a.waitForGrant(ctx, deadline)
	}
	if err != nil {
		return err
	}
	a.fence = a.reply.Fence

	// Replication is ordered, so a replica that has this extension has the grant. The
	// extension also revokes the token: a delayed acquire could otherwise lock the key
	// again after the lease has expired or another process has released it.
	if a.locker.options.Replicas > 0 || a.hasUnconfirmedRequest {
		err := a.extend(ctx, a.ttl)
		a.hasUnconfirmedRequest = a.hasUnconfirmedRequest && err != nil
		return a.mapExtendError(err)
	}
	if !a.lease.Confirm(a.sentAt, a.reply.TTL) {
		return a.newLateGrantError()
	}
	return nil
}

// mapExtendError converts the error of the extension that confirms a grant.
func (a *acquisition) mapExtendError(err error) error {
	switch {
	case errors.Is(err, ErrNotHeld):
		return a.newLateGrantError()
	case errors.Is(err, errTooFewReplicas):
		return errs.Unavailable(err)
	}
	return err
}

func (a *acquisition) newLateGrantError() error {
	elapsed := time.Since(a.sentAt).Round(time.Millisecond)
	return errs.Unavailable(fmt.Errorf("%w: the request took %v and TTL is %v; increase TTL", errLateGrant, elapsed, a.ttl))
}

// sendAcquire requests the lease, or else a position in the wait queue.
func (a *acquisition) sendAcquire(ctx context.Context) error {
	r, sentAt := a.newRequest(), time.Now()
	r.TTL, r.HeartbeatInterval = a.ttl, a.heartbeatInterval
	reply, err := a.locker.store.LeaseAcquire(ctx, r)
	if err != nil {
		a.hasUnconfirmedRequest = a.hasUnconfirmedRequest || errors.Is(err, bollard.ErrOutcomeUnknown)
		return err
	}
	a.reply, a.sentAt = reply, sentAt
	a.isStored, a.hasUnconfirmedRequest = a.isStored || reply.Held || a.heartbeatInterval > 0, a.hasUnconfirmedRequest || reply.Resent
	return nil
}

// outageTimeout is how long a waiter retries against a failing store. It exceeds the
// duration of a failover under the default settings of Sentinel and Cluster.
const outageTimeout = time.Minute

// waitForGrant sends heartbeats until the lease is granted.
func (a *acquisition) waitForGrant(ctx context.Context, deadline time.Time) error {
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if a.notifications == nil {
		a.locker.contendedKey.Store(new(a.key))
		a.startWatch()
		notify.Signal(a.notifications) // a notification may have preceded startWatch
	}

	var outageBackoff *backoff.ExponentialBackOff
	for delay := a.getPollDelay(); ; {
		var err error
		if notify.Sleep(ctx, delay, a.notifications) == nil {
			err = a.sendAcquire(ctx)
		}
		switch {
		case a.reply.Held:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ErrLocked, ctx.Err())
		case err == nil:
			outageBackoff, delay = nil, a.getPollDelay()
		case !isTransient(err):
			return err
		default:
			if outageBackoff == nil {
				outageBackoff = retry.NewBoundedBackoff(initialRetryDelay, min(a.heartbeatInterval, time.Second)/2, outageTimeout)
			}
			if delay = outageBackoff.NextBackOff(); delay == backoff.Stop {
				return err
			}
		}
	}
}
