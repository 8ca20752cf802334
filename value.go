package bollard

import (
	"context"
	"time"
)

// ValueStore is the family of operations that packages cache and session use.
//
// A value is live until it expires or is deleted, and only while none of its tags has been
// invalidated and, if its key has a Scope, the index of that scope contains it. Losing a tag or an
// index, for example to eviction, invalidates its values permanently. Every operation treats a
// value that is not live as absent.
//
// Times and durations are whole milliseconds.
type ValueStore interface {
	// ValueGet reads a value, and may extend it. It works on a full store.
	ValueGet(ctx context.Context, r ValueGetRequest) (Value, error)
	// ValueGetMany reads each value independently.
	ValueGetMany(ctx context.Context, r ValueGetManyRequest) ([]Outcome[Value], error)
	// ValuePut writes a value, and reports false if its condition did not hold. Replacing a pending
	// value with another version notifies the watchers of the key.
	ValuePut(ctx context.Context, r ValuePutRequest) (bool, error)
	// ValueDelete deletes each value independently, and reports for each whether it was live and not
	// pending. Deleting a pending value notifies the watchers of the key. It works on a full store.
	ValueDelete(ctx context.Context, r ValueDeleteRequest) ([]Outcome[bool], error)
	// ValueInvalidate invalidates every value that has one of the tags. It works on a full store.
	ValueInvalidate(ctx context.Context, r ValueInvalidateRequest) error
	// ValueList returns a page of the index of one scope.
	ValueList(ctx context.Context, r ValueListRequest) (Page, error)
	// Scan returns a page of the values of one name that have no Scope.
	Scan(ctx context.Context, r ScanRequest) (Page, error)
}

// Value is what a key holds. The zero Value is an absent one.
type Value struct {
	Version uint64
	Data    string
	// Pending marks a reservation: a loader is computing the value. Its Data is stored and returned
	// like any other.
	Pending bool
	// Degraded means that the store failed and a fallback answered with a miss.
	Degraded bool

	Idle time.Duration
	// Created, Expires and Deadline are in Unix milliseconds by the store's clock. Deadline is the end
	// of the lifetime, and Expires never exceeds it. Both are zero for a value that does not expire.
	Created, Expires, Deadline int64

	// Tracking is nil unless the request had Tracked set. Without it, the caller keeps no copy.
	Tracking *TrackingInfo
}

// Found reports whether there is a value, and not just a reservation.
func (v Value) Found() bool { return v.Version != 0 && !v.Pending }

// ValueGetRequest reads one value.
type ValueGetRequest struct {
	Key Key
	// TokenHash, unless it is empty, makes a value with another token hash read as absent.
	TokenHash string
	// Touch restarts the value's idle timeout.
	Touch bool
	// Idle, with Touch, replaces the idle timeout first. Zero keeps it.
	Idle time.Duration
	// NoData leaves Data out of the reply.
	NoData bool
	// Tracked asks for a value that the caller can keep under [TrackingStore.TrackValues]: one that
	// the primary has read, with its Tracking field. Key must have no Scope, and no other field be set.
	Tracked bool
}

// IsIdempotent reports whether the request is safe to send twice.
func (r ValueGetRequest) IsIdempotent() bool { return r.Idle == 0 }

// ValueGetManyRequest reads values without extending them.
type ValueGetManyRequest struct {
	Keys    []Key
	Tracked bool // as in ValueGetRequest
}

// IsIdempotent reports whether the request is safe to send twice.
func (ValueGetManyRequest) IsIdempotent() bool { return true }

// ValuePutRequest writes one value.
type ValuePutRequest struct {
	Key Key
	// Version is random, and not zero. A write that uses the version which it
	// replaces is a renewal: it works on a full store, and must not grow the value.
	Version   uint64
	Data      string
	Pending   bool
	TokenHash string   // at most 255 bytes
	Tags      []string // distinct, and never changed once passed

	// Conditional makes the write depend on the key's version being IfVersion,
	// which is zero for an absent value.
	Conditional bool
	IfVersion   uint64

	// Lifetime counts from now. Zero means no expiry, and is valid only without a Scope or an Idle.
	Lifetime time.Duration
	// Created and Deadline, unless they are zero, replace the current time and the end of Lifetime. A
	// value whose Deadline has passed is not written.
	Created, Deadline int64
	// Idle is the idle timeout: the value expires this long after it was last written or touched. Zero
	// means none.
	Idle time.Duration
	// KeepTimes takes all times from the value that IfVersion names instead.
	KeepTimes bool
}

// IsRenewal reports whether the request is a renewal.
func (r ValuePutRequest) IsRenewal() bool { return r.Conditional && r.IfVersion == r.Version }

// IsIdempotent reports whether the request is safe to send twice. Repeating any write but a
// renewal could undo a deletion, or report its own first success as a conflict.
func (r ValuePutRequest) IsIdempotent() bool { return r.IsRenewal() }

// ValueTarget is a value to delete. Unless IfVersion is set, a corrupt key is deleted too. A key
// with a Scope and no ID is the scope's index; deleting it invalidates all of the scope's values.
type ValueTarget struct {
	Key       Key
	TokenHash string // unless it is empty, only a value with this token hash is deleted
	IfVersion uint64 // unless it is zero, only this version is deleted
}

// ValueDeleteRequest removes values.
type ValueDeleteRequest struct {
	Targets []ValueTarget
}

// IsIdempotent reports whether the request is safe to send twice. A second run would delete values
// written since the first, and report the others as absent.
func (ValueDeleteRequest) IsIdempotent() bool { return false }

// ValueInvalidateRequest names tags of one kind and name.
type ValueInvalidateRequest struct {
	Kind Kind
	Name string
	Tags []string
}

// IsIdempotent reports whether the request is safe to send twice.
func (ValueInvalidateRequest) IsIdempotent() bool { return false }

// ValueListRequest asks for the IDs in a scope.
type ValueListRequest struct {
	Key    Key    // with no ID
	Cursor string // empty at first, and then the last page's
}

// IsIdempotent reports whether the request is safe to send twice.
func (ValueListRequest) IsIdempotent() bool { return true }

// ScanRequest asks for the IDs that start with Prefix.
type ScanRequest struct {
	Kind         Kind
	Name, Prefix string
	Cursor       string // empty at first, and then the last page's
}

// IsIdempotent reports whether the request is safe to send twice.
func (ScanRequest) IsIdempotent() bool { return true }

// Page is part of a listing. The pages together hold every value that was live
// throughout. They may repeat an ID, or hold one that is no longer live.
type Page struct {
	IDs    []string
	Cursor string // empty on the last page
}
