package bollard

import (
	"context"
	"time"
)

// LeaseStore is the family of operations under package lock.
//
// A key has holders, and a FIFO wait queue. Before and after each operation, expired
// holders and waiters are removed, and each free permit is reserved for the first waiter,
// who claims it with its next LeaseAcquire. The store then publishes that waiter's
// [LeaseRequest.WatchKey].
type LeaseStore interface {
	// LeaseAcquire grants a lease if a permit is reserved for Token, or if one is free and
	// there are no waiters. If Token already holds a lease, it reports that one. Otherwise,
	// if HeartbeatInterval is set, it appends Token to the wait queue or refreshes its entry.
	LeaseAcquire(ctx context.Context, r LeaseRequest) (LeaseReply, error)
	// LeaseExtend makes Token's lease last at least TTL from now. It never shortens
	// one, so a request that arrives late does no harm.
	LeaseExtend(ctx context.Context, r LeaseRequest) (LeaseReply, error)
	// LeaseRelease deletes Token's lease, or removes it from the wait queue. The reply's
	// Held reports whether there was a lease.
	LeaseRelease(ctx context.Context, r LeaseRequest) (LeaseReply, error)
	// LeaseGet reports Token's lease, if it has one, and whether the key is busy.
	LeaseGet(ctx context.Context, r LeaseRequest) (LeaseReply, error)
	// LeaseInspect returns a key's holders and reservations in any order, followed by the
	// unexpired waiters among the first MaxWaiters of its wait queue.
	LeaseInspect(ctx context.Context, r LeaseInspectRequest) ([]LeaseEntry, error)
	// LeaseForceRelease deletes every lease on a key, and returns their count. Waiters keep
	// their positions and reservations.
	LeaseForceRelease(ctx context.Context, r LeaseForceReleaseRequest) (int, error)
	// LeaseList returns the sorted IDs of a name's keys that have a holder or a reservation.
	// It is not atomic across keys.
	LeaseList(ctx context.Context, r LeaseListRequest) ([]string, error)
}

const (
	// LeaseMissedHeartbeats is a waiter's TTL, as a multiple of its HeartbeatInterval.
	LeaseMissedHeartbeats = 4
	// LeaseRevocationTTL is how long a token stays revoked. It exceeds the time for which TCP
	// retransmits the data of a closed connection.
	LeaseRevocationTTL = 5 * time.Minute
)

// LeaseToken identifies one holder or waiter. It is random, and never all zero.
type LeaseToken [16]byte

// LeaseRequest is the argument of the operations on one token. Durations are whole
// milliseconds.
type LeaseRequest struct {
	Key   Key // of KindLock, with no Scope
	Token LeaseToken
	// Permits is how many may hold the key at once, this caller included.
	Permits int
	// Shared makes the caller a reader. Any number of readers may hold a key together, but
	// never with another holder. Permits is then ignored.
	Shared bool
	// Label describes the caller to LeaseInspect. It is the same in every request for Token,
	// or else empty in any but LeaseAcquire.
	Label string
	// TTL is the length of the lease, to acquire and to extend.
	TTL time.Duration
	// HeartbeatInterval, to acquire, is the maximum delay before the caller's next
	// request. Zero means that it does not wait.
	HeartbeatInterval time.Duration
	// RevokeToken, to extend or release, makes the store grant nothing more to this token for
	// LeaseRevocationTTL: a LeaseAcquire whose outcome is unknown may still be in flight.
	RevokeToken bool
	// Replicas, to extend, is how many replicas to wait for, up to ReplicaTimeout.
	Replicas       int
	ReplicaTimeout time.Duration
}

// IsIdempotent reports whether the request is safe to send twice. Whoever does so
// after [ErrOutcomeUnknown] sets the reply's Resent.
func (LeaseRequest) IsIdempotent() bool { return true }

// WatchKey is what the store publishes when Token, a waiter, should send its next request.
// It has only a prefix of the token, since others may receive it. It need reach only the
// Store of the waiter's latest request.
func (r LeaseRequest) WatchKey() Key {
	return Key{Kind: r.Key.Kind, Name: r.Key.Name, ID: string(r.Token[:4])}
}

// LeaseReply is the state of a key, as the request's token sees it.
type LeaseReply struct {
	// Held is set if the token holds a lease. Except from LeaseRelease, Fence and
	// TTL then give its fencing token and its remaining time.
	Held  bool
	Fence int64
	TTL   time.Duration
	// Shared is set with Fence if the lease is a reader's.
	Shared bool
	// Busy is set if a new caller would have to wait. LeaseRelease never sets it.
	Busy bool
	// RetryAfter, if Busy and not Held, is how long until the first holder expires.
	RetryAfter time.Duration
	// MissingReplicas is how many of the request's Replicas did not answer.
	MissingReplicas int
	// Resent means that an earlier attempt at this call had an unknown outcome.
	Resent bool
}

// LeaseInspectRequest is the argument of LeaseInspect.
type LeaseInspectRequest struct {
	Key        Key
	MaxWaiters int
}

// IsIdempotent reports whether the request is safe to send twice.
func (LeaseInspectRequest) IsIdempotent() bool { return true }

// LeaseEntry is one holder or waiter.
type LeaseEntry struct {
	Label  string
	Shared bool
	Fence  int64         // zero for a waiter, even if a permit is reserved for it
	TTL    time.Duration // the time until the entry expires
}

// LeaseForceReleaseRequest is the argument of LeaseForceRelease.
type LeaseForceReleaseRequest struct{ Key Key }

// IsIdempotent reports false: a second attempt could release the next holder.
func (LeaseForceReleaseRequest) IsIdempotent() bool { return false }

// LeaseListRequest is the argument of LeaseList. Key has only a Kind and a Name.
type LeaseListRequest struct{ Key Key }

// IsIdempotent reports whether the request is safe to send twice.
func (LeaseListRequest) IsIdempotent() bool { return true }
