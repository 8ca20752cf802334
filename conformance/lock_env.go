package conformance

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/lock"
)

// newLocker has leases that outlast a test. Its waiters send no heartbeat during one, so
// only a notification gets them the lock.
func (e *env) newLocker(permits int) *lock.Locker { return e.newLockerOn(e.store, permits) }

func (e *env) newLockerOn(s bollard.Store, permits int) *lock.Locker {
	e.Helper()
	l, err := lock.New(s, e.name, lock.Options{TTL: time.Hour, CheckIn: time.Hour, Permits: permits})
	e.requireNoError(err)
	return l
}

// lockMaxWait bounds a wait that should be short.
var lockMaxWait = lock.MaxWait(20 * time.Second)

func (e *env) acquireLock(l *lock.Locker, key string) *lock.Lock {
	e.Helper()
	k, err := l.TryAcquire(e.ctx, key)
	e.requireNoError(err)
	return k
}

func (e *env) requireLocked(l *lock.Locker, key string, expected bool) {
	e.Helper()
	actual, err := l.IsLocked(e.ctx, key)
	e.requireNoError(err)
	requireEqual(e, "IsLocked", actual, expected)
}

// newLeaseRequest is a request on key "k" for calls that go straight to the store, as
// those of a process that then dies.
func (e *env) newLeaseRequest(token byte, ttl, heartbeatInterval time.Duration) bollard.LeaseRequest {
	return bollard.LeaseRequest{
		Key:   bollard.Key{Kind: bollard.KindLock, Name: e.name, ID: "k"},
		Token: bollard.LeaseToken(append([]byte{token}, e.name[len(e.name)-15:]...)), Permits: 1, TTL: ttl, HeartbeatInterval: heartbeatInterval,
	}
}

func (e *env) acquireLease(r bollard.LeaseRequest, expectedHeld bool) bollard.LeaseReply {
	e.Helper()
	reply, err := e.store.LeaseAcquire(e.ctx, r)
	e.requireNoError(err)
	requireEqual(e, "Held", reply.Held, expectedHeld)
	return reply
}

// lockWatcher is a store that reports when a waiter is queued.
type lockWatcher struct {
	bollard.Store
	joined func()
}

func (w lockWatcher) Watch(key bollard.Key, notifications chan<- struct{}) func() {
	defer w.joined()
	return w.Store.Watch(key, notifications)
}

// enqueueWaiter returns once a waiter for "k" is queued. The result waits for its grant.
func (e *env) enqueueWaiter(ctx context.Context, permits int) (waitForGrant func() (*lock.Lock, error)) {
	e.Helper()
	joined, done := make(chan struct{}), make(chan struct{})
	l := e.newLockerOn(lockWatcher{e.store, sync.OnceFunc(func() { close(joined) })}, permits)
	var k *lock.Lock
	var err error
	go func() {
		defer close(done)
		k, err = l.Acquire(ctx, "k", lockMaxWait)
	}()
	select {
	case <-joined:
	case <-done:
		e.requireNoError(errors.Join(errors.New("the waiter did not wait"), err))
	}
	return func() (*lock.Lock, error) {
		<-done
		return k, err
	}
}
