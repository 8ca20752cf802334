// Package memory is an in-process Store, for tests and for
// services with one replica.
//
// It reads the time from package time, so under testing/synctest a test can skip
// a month at once. Create the store inside the bubble that uses it.
package memory

import (
	"context"
	"sync/atomic"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/notify"
)

// Options configures a Store.
type Options struct {
	// MaxBytes caps the estimated memory of keys and values. At the cap the store evicts cache
	// entries, and if there are none it rejects the write with [bollard.ErrFull]. Zero means no
	// cap. If it is negative, every call fails with ErrInvalid.
	MaxBytes int64
}

// Store implements [bollard.Store]. It runs no goroutine while idle: timers delete expired keys.
type Store struct {
	clock  clock
	budget budget
	hub    notify.Hub[topic]
	tables []sweeper
	// fault holds the error that every call returns, and is nil while the store is healthy.
	fault atomic.Pointer[fault]

	limits    *table[limitRecord]
	leases    leaseState
	counters  counterState
	values    valueState
	queues    queueState
	workflows *table[workflowRecord]
}

var _ bollard.Store = (*Store)(nil)

type fault struct {
	err         error
	isPermanent bool // SetError cannot clear it
}

// topic is the equivalent of a Pub/Sub channel of the network engines.
type topic struct {
	kind bollard.Kind
	name string
}

// New returns an empty store.
func New(o Options) *Store {
	s := &Store{budget: budget{maxBytes: o.MaxBytes}}
	s.clock.start()
	s.limits = newLimitTable(s)
	s.leases.init(s)
	s.counters.init(s)
	s.values.init(s)
	s.queues.init(s)
	s.workflows = newTable[workflowRecord](s)
	if o.MaxBytes < 0 {
		s.fault.Store(&fault{errs.Invalidf("memory.Options.MaxBytes is %d; it must not be negative", o.MaxBytes), true})
	}
	return s
}

// SetError simulates an outage: until SetError(nil), calls change nothing and
// fail with an ErrUnavailable that wraps err.
func (s *Store) SetError(err error) {
	var next *fault
	if err != nil {
		next = &fault{err: errs.Unavailable(err)}
	}
	for {
		if old := s.fault.Load(); old != nil && old.isPermanent || s.fault.CompareAndSwap(old, next) {
			break
		}
	}
	s.resetListeners()
}

// checkAvailable returns the error of a store that is closed or has a simulated outage, or of a ctx
// that is done. Every operation calls it first.
func (s *Store) checkAvailable(ctx context.Context) error {
	if f := s.fault.Load(); f != nil {
		return f.err
	}
	if err := ctx.Err(); err != nil {
		return errs.Unavailable(err)
	}
	return nil
}

// Watch implements [bollard.Store].
func (s *Store) Watch(key bollard.Key, wake chan<- struct{}) (stop func()) {
	return s.hub.Watch(topic{key.Kind, key.Name}, key.ID, wake)
}

// Shard implements [bollard.Store].
func (*Store) Shard(bollard.Key) string { return "" }

// Ping implements [bollard.Store].
func (s *Store) Ping(ctx context.Context) error {
	return errs.Wrap("Ping", bollard.Key{}, s.checkAvailable(ctx))
}

// Close drops all state and stops the timers.
func (s *Store) Close() error {
	s.fault.Store(&fault{bollard.ErrClosed, true})
	s.resetListeners()
	for _, t := range s.tables {
		t.close()
	}
	s.hub.NotifyAll(s.hub.Channels()...)
	return nil
}
