package bollard

import "context"

// Store is what an engine implements and a policy wraps. It is safe for
// concurrent use.
//
// An operation is atomic per key and reads the store's clock, never the
// caller's. It trusts its request: the feature packages validate. It fails with
// an error that matches one of this package's sentinels, and the feature adds
// the operation and the key. A request's IsIdempotent method reports whether it may
// be retried after [ErrOutcomeUnknown].
//
// Store may gain operations before v1. The feature packages are the stable API.
type Store interface {
	LimitStore
	LeaseStore
	CounterStore
	ValueStore
	TrackingStore
	QueueStore
	StepStore
	WorkflowStore
	InspectStore

	// Watch sends on notifications, without blocking, when an operation publishes a
	// change of key. A notification is a hint that may be lost or spurious, so a caller
	// watches, then checks, and also polls. Give notifications a buffer of one.
	Watch(key Key, notifications chan<- struct{}) (stop func())

	// Shard names the primary that serves key, as far as the store knows. It is
	// empty when one primary serves every key. It does no I/O.
	Shard(key Key) string

	// GetPoolStats describes the connection pool to each primary. It does no I/O.
	GetPoolStats() []PoolStats

	// Ping reports whether every primary responds.
	Ping(ctx context.Context) error

	// Close waits for the calls in flight and releases the store. Later calls
	// fail with [ErrClosed]. Closing again does nothing.
	Close() error
}

// Outcome is the result of one item of a batch.
type Outcome[T any] struct {
	Value T
	Err   error
}
